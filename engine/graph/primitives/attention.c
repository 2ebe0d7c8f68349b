/* The shape rule and the cost of TC_PRIM_Attention. */
#include "engine/graph/primitives/attention.h"

#include "engine/graph/op.h"

static tc_status infer(const tc_call *call) {
    const tc_fused_attention_params *p = call->params;
    const tc_attention_sizes *n = &p->sizes;
    tc_set_output(call, TC_OUT_ATTENDED, p->output_type, p->output_shape);
    tc_set_output(call, TC_OUT_VALUES, p->value_type,
                  TC_SHAPE(n->batch, n->keys, n->heads, n->value_size));
    return TERCEL_OK;
}

static double flops(const tc_call *call) {
    const tc_attention_sizes *n = &((const tc_fused_attention_params *)call->params)->sizes;
    return 2.0 * n->batch * n->heads * n->queries * n->keys * ((double)n->key_size + n->value_size);
}

TC_OPERATOR(PRIM, Attention, .inputs = {1, TC_ATTENTION_INPUTS},
            .outputs = {1, TC_ATTENTION_OUTPUTS}, .params_size = sizeof(tc_fused_attention_params),
            .infer = infer, .flops = flops);
