/* The shape rule and the cost of TC_PRIM_DeformableAttention. */
#include "plugins/deformable_attention/deformable_attention.h"

#include "engine/graph/op.h"

static tc_status infer(const tc_call *call) {
    const tc_deformable_params *p = call->params;
    tc_set_output(call, 0, p->output_type, p->output_shape);
    return TERCEL_OK;
}

static double flops(const tc_call *call) {
    enum { CORNERS = 4 };
    return 2.0 * CORNERS * ((const tc_deformable_params *)call->params)->points *
           (double)tc_count(call->outputs[0]);
}

TC_OPERATOR(PRIM, DeformableAttention, .inputs = {TC_IN_LOCATION_TERMS + 1, TC_DEFORMABLE_INPUTS},
            .outputs = {1, 1}, .params_size = sizeof(tc_deformable_params), .infer = infer,
            .flops = flops);
