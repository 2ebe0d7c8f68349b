/* CausalConvWithState: a depthwise convolution over a sequence and the end of the one before. */
#include "engine/graph/attributes.h"
#include "engine/ops/math/formula.h"

#include <inttypes.h>

enum { IN_X, IN_WEIGHT, IN_BIAS, IN_STATE };

typedef struct causal_conv_params {
    bool has_activation;
    int64_t dilation;
} causal_conv_params;

static tc_status parse_causal_conv(tc_parse *p, void *params) {
    causal_conv_params *conv = params;
    *conv = (causal_conv_params){
        .has_activation =
            tc_attribute_choice(p, "activation", TC_CHOICES("none", "silu", "swish")) != 0,
        .dilation = tc_attribute_int(p, "dilation", 1),
    };
    TC_REQUIRE(conv->dilation >= 1, "dilation must be positive, but is %" PRId64, conv->dilation);
    return TERCEL_OK;
}

static tc_status expand_causal_conv(tc_builder *b, const tc_site *site) {
    const causal_conv_params *conv = site->params;
    const tc_tensor *x = &site->inputs[IN_X]->tensor, *weight = &site->inputs[IN_WEIGHT]->tensor;
    TC_TRY(tc_expect_type(x, "the input", TC_FLOATS));
    TC_TRY(tc_expect_rank(x, "the input", 3, 3));
    const int64_t channels = x->shape.dims[1], length = x->shape.dims[2];
    const int64_t taps = TC_MAX(tc_shape_last(&weight->shape), 1);
    const int64_t dilation = taps > 1 ? conv->dilation : 1;
    TC_REQUIRE(dilation <= INT32_MAX / taps, "%" PRId64 " taps cannot have dilation %" PRId64, taps,
               dilation);
    const tc_shape state = TC_SHAPE(x->shape.dims[0], channels, (taps - 1) * dilation);
    TC_TRY(tc_expect_same_type(weight, "the weight", x->type));
    TC_TRY(tc_expect_shape(weight, "the weight", TC_SHAPE(channels, 1, taps)));
    TC_TRY(tc_expect_same_type(tc_site_tensor(site, IN_BIAS), "the bias", x->type));
    TC_TRY(tc_expect_shape(tc_site_tensor(site, IN_STATE), "past_state", state));

    tc_value *past = tc_site_input(site, IN_STATE), *y = site->inputs[IN_X];
    tc_value *whole = TC_EMIT(b, TC_ONNX_Concat, &(tc_axis_params){2},
                              past ? past : tc_emit_constant(b, x->type, state, NULL), y);
    if (tc_count(x) > 0)
        y = TC_OP_WITH(b, TC_ONNX_Conv,
                       TC_ATTRIBUTES(TC_INT("group", channels), TC_INTS("dilations", &dilation, 1)),
                       tc_emit_widened(b, whole), tc_emit_widened(b, site->inputs[IN_WEIGHT]),
                       tc_emit_widened(b, tc_site_input(site, IN_BIAS)));
    site->outputs[0] =
        tc_emit_cast(b, conv->has_activation ? TC_OP(b, TC_ONNX_Swish, y) : y, x->type);
    tc_site_set_output(site, 1, tc_emit_slice(b, whole, 2, length, state.dims[2]));
    return TERCEL_OK;
}

TC_OPERATOR(ONNX, CausalConvWithState, .since = 27, .inputs = {2, 4}, .outputs = {1, 2},
            .params_size = sizeof(causal_conv_params), .parse = parse_causal_conv,
            .expand = expand_causal_conv);
