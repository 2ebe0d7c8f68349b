/* Activations that another operator names in an attribute: recurrent cells and FusedGemm. */
#pragma once

#include "engine/graph/op.h"

typedef struct tc_named_activation {
    const tc_op *op;
    float alpha, beta;        /* start as the operator's defaults */
    bool has_alpha, has_beta; /* whether it takes them */
} tc_named_activation;

/* Any of ONNX's operators from one float to another, in any letter case. */
tc_status tc_find_activation(const tc_settings *settings, const char *name,
                             tc_named_activation *activation);

double tc_activate(const tc_named_activation *activation, double x);
tc_value *tc_emit_activation(tc_builder *b, const tc_named_activation *activation, tc_value *x);
