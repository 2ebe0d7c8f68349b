/* What the kernel tables share for saying which nodes they take. */
#pragma once

#include "cuda/device.h"
#include "cuda/kernels/kernels.h"

enum { TC_PITCHED = TC_PITCHED_INPUTS | TC_PITCHED_OUTPUT };

/* Of the part of a workspace that a library is given. */
enum { TC_WORKSPACE_ALIGNMENT = 256 };

/* Whether `accepts` the type of every input and output. */
static inline bool tc_all_types(const tc_node *node, bool (*accepts)(tercel_type)) {
    for (size_t i = 0; i < node->input_count; i++)
        if (node->inputs[i] && !accepts(node->inputs[i]->tensor.type)) return false;
    for (size_t i = 0; i < node->output_count; i++)
        if (!accepts(node->outputs[i]->tensor.type)) return false;
    return true;
}

/* Anything that is plain bytes; strings point into host memory. */
static inline bool tc_cuda_is_movable(tercel_type type) {
    return tc_type_is(type, TC_SCALARS | TC_COMPLEX);
}

static inline bool tc_supports_floats(const tc_device *device TC_UNUSED, const tc_node *node) {
    return tc_cuda_is_float(node->inputs[0]->tensor.type);
}

static inline bool tc_supports_scalars(const tc_device *device TC_UNUSED, const tc_node *node) {
    return tc_all_types(node, tc_is_scalar_operand);
}
