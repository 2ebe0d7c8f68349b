/* Which convolutions and matrix products are a network's layers, and which are geometry. */
#pragma once

#include "engine/graph/graph.h"
#include "engine/graph/primitives/primitives.h"

/* A product with so few weights gains nothing from tensor cores, and is most likely part of box
 * decoding: a change of corners to centres, or the mean of a distribution. It stays in float32. */
static inline bool tc_is_light_product(const tc_node *node) {
    enum { MOST_WEIGHTS = 64 };
    const tc_shape *w = &node->inputs[TC_IN_W]->tensor.shape;
    const int first = tc_node_is(node, TC_PRIM_MatMul) ? w->rank - 2 : 0;
    return tc_shape_span(w, first, w->rank) <= MOST_WEIGHTS;
}
