/* Shape rules and costs of the primitives of quantized networks. */
#include "engine/graph/primitives/integer.h"

#include "engine/graph/op.h"

static tc_status infer_quantize(const tc_call *call) {
    tc_set_output(call, 0, ((const tc_levels *)call->params)->type, call->inputs[0]->shape);
    return TERCEL_OK;
}

static tc_status infer_dequantize(const tc_call *call) {
    tc_set_output(call, 0, TERCEL_FLOAT32, call->inputs[0]->shape);
    return TERCEL_OK;
}

static tc_status infer_found_levels(const tc_call *call) {
    tc_set_output(call, 0, TERCEL_FLOAT32, (tc_shape){0});
    tc_set_output(call, 1, TERCEL_UINT8, (tc_shape){0});
    return TERCEL_OK;
}

static tc_status infer_quantize_by(const tc_call *call) {
    tc_set_output(call, 0, TERCEL_UINT8, call->inputs[0]->shape);
    return TERCEL_OK;
}

static tc_status infer_conv(const tc_call *call) {
    const tc_integer_conv_params *params = call->params;
    const int64_t *size = params->conv.window.output;
    tc_set_output(call, 0, params->y.type,
                  TC_SHAPE(call->inputs[TC_IN_X]->shape.dims[0], size[0], size[1],
                           tc_filters_of(params, call->inputs[TC_IN_W]).outputs));
    return TERCEL_OK;
}

static double conv_flops(const tc_call *call) {
    return 2.0 * tc_shape_span(&call->outputs[0]->shape, 0, 3) * tc_count(call->inputs[TC_IN_W]);
}

#define CONVERSION(name, rule)                                                                     \
    TC_OPERATOR(PRIM, name, .inputs = {1, 1}, .outputs = {1, 1}, .params_size = sizeof(tc_levels), \
                .infer = (rule))

CONVERSION(Quantize, infer_quantize);
CONVERSION(Dequantize, infer_dequantize);
TC_OPERATOR(PRIM, FindLevels, .inputs = {1, 1}, .outputs = {2, 2}, .infer = infer_found_levels);
TC_OPERATOR(PRIM, QuantizeBy, .inputs = {3, 3}, .outputs = {1, 1}, .infer = infer_quantize_by);
TC_OPERATOR(PRIM, IntegerConv, .inputs = {2, TC_INTEGER_INPUTS}, .outputs = {1, 1},
            .params_size = sizeof(tc_integer_conv_params), .infer = infer_conv,
            .flops = conv_flops);
