/* Tells a node by what bears on its speed, so that like layers read alike in any model. */
#pragma once

#include "engine/graph/excerpt.h"

/* As in "Conv 3x3 stride 1 dilation 1 groups 1 from float16[1,8,8,16] to float16[1,8,8,16] with
 * bias SiLU". */
typedef struct tc_description {
    char text[4 * sizeof(tc_label)];
} tc_description;

tc_description tc_describe_node(const tc_node *node);

/* Mixes in the nodes, their parameters and their operands' shapes, but no weight or address. */
void tc_digest_add_excerpt(tc_digest *digest, const tc_excerpt *excerpt);
