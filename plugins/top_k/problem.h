/* Describes the operands of TopK, for the CPU and for the CUDA library. */
#pragma once

#include "engine/backend/backend.h"
#include "engine/ops/math/params.h"
#include "plugins/top_k/top_k.h"

/* Whether lanes and their elements can be counted in 32 bits, with room to step past the last. */
static inline bool tc_top_k_fits(const tc_node *node) {
    return tc_count(&node->inputs[0]->tensor) <= 1 << 30;
}

static inline tc_top_k_problem tc_top_k_describe(const tc_operands *operands) {
    const tc_topk_params *params = operands->params;
    const tc_tensor *x = operands->inputs[0], *values = operands->outputs[0];
    const int axis = (int)params->axis + (params->axis < 0 ? x->shape.rank : 0);
    tc_top_k_problem p;
    memset(&p, 0, sizeof p);
    p.x = x->data;
    p.values = values->data;
    p.indices = operands->output_count > 1 ? operands->outputs[1]->data : NULL;
    p.type = x->type;
    p.largest = params->largest;
    p.length = (int32_t)x->shape.dims[axis];
    p.lanes = (int32_t)(tc_count(x) / p.length);
    p.k = (int32_t)values->shape.dims[axis];
    p.stride = (int32_t)tc_shape_span(&x->shape, axis + 1, x->shape.rank);
    return p;
}
