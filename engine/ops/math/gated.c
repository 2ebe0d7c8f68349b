/* SwiGLU and GeGLU: an activation of one operand, times the other. */
#include "engine/graph/attributes.h"
#include "engine/ops/math/formula.h"

typedef struct gated_params {
    float alpha;               /* SwiGLU */
    const char *approximation; /* GeGLU; NULL for SwiGLU */
} gated_params;

static tc_status parse_swish(tc_parse *p, void *params) {
    ((gated_params *)params)->alpha = tc_attribute_float(p, "alpha", 1);
    return TERCEL_OK;
}

static tc_status parse_gelu(tc_parse *p, void *params) {
    static const char *const choices[] = {"none", "tanh", NULL};
    ((gated_params *)params)->approximation =
        choices[tc_attribute_choice(p, "approximate", choices)];
    return TERCEL_OK;
}

static tc_status expand_gated(tc_builder *b, const tc_site *site) {
    const gated_params *gated = site->params;
    const tc_tensor *a = &site->inputs[0]->tensor;
    TC_TRY(tc_expect_type(a, "A", TC_FLOATS));
    TC_TRY(tc_expect_same_type(&site->inputs[1]->tensor, "B", a->type));
    TC_TRY(tc_expect_shape(&site->inputs[1]->tensor, "B", a->shape));
    tc_value *gate = tc_emit_widened(b, site->inputs[0]);
    if (gated->approximation)
        gate = TC_OP_WITH(b, TC_ONNX_Gelu,
                          TC_ATTRIBUTES(TC_STRING("approximate", gated->approximation)), gate);
    else
        gate = TC_OP_WITH(b, TC_ONNX_Swish, TC_ATTRIBUTES(TC_FLOAT("alpha", gated->alpha)), gate);
    site->outputs[0] =
        tc_emit_cast(b, TC_OP(b, TC_ONNX_Mul, gate, tc_emit_widened(b, site->inputs[1])), a->type);
    return TERCEL_OK;
}

TC_OPERATOR(ONNX, SwiGLU, .since = 28, .inputs = {2, 2}, .outputs = {1, 1},
            .params_size = sizeof(gated_params), .parse = parse_swish, .expand = expand_gated);
TC_OPERATOR(ONNX, GeGLU, .since = 29, .inputs = {2, 2}, .outputs = {1, 1},
            .params_size = sizeof(gated_params), .parse = parse_gelu, .expand = expand_gated);
