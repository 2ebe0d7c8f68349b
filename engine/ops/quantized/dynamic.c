/* Quantization by a tensor's own range, and the products that turn it back into floats. */
#include "engine/graph/op.h"
#include "engine/ops/quantized/linear.h"

#include <math.h>

enum { LEVELS, SCALE, ZERO, PARTS };

static tc_status infer_dynamic(const tc_call *call) {
    tc_set_output(call, LEVELS, TERCEL_UINT8, call->inputs[0]->shape);
    if (call->output_count > SCALE) tc_set_output(call, SCALE, TERCEL_FLOAT32, (tc_shape){0});
    if (call->output_count > ZERO) tc_set_output(call, ZERO, TERCEL_UINT8, (tc_shape){0});
    return tc_expect_type(call->inputs[0], "x", TC_FLOATS);
}

/* NaN goes to 0, as in a Cast. */
static float nearest_level(float steps, float zero) {
    return fminf(fmaxf(rintf(steps) + zero, 0), UINT8_MAX);
}

static tc_status run_dynamic(const tc_call *call) {
    const tc_tensor *x = call->inputs[0];
    float below = 0, above = 0;
    for (int64_t i = 0; i < tc_count(x) && !isnan(above); i++) {
        const float value = (float)tc_real_at(x, i);
        below = fmaxf(below, -value);
        above = isnan(value) ? value : fmaxf(above, value);
    }
    const float step = (above + below) / UINT8_MAX, scale = step == 0 ? 1 : step,
                zero = nearest_level(below / scale, 0);
    for (int64_t i = 0; i < tc_count(x); i++)
        tc_set_real(call->outputs[LEVELS], i, nearest_level((float)tc_real_at(x, i) / scale, zero));
    if (call->output_count > SCALE) tc_set_real(call->outputs[SCALE], 0, scale);
    if (call->output_count > ZERO) tc_set_real(call->outputs[ZERO], 0, zero);
    return TERCEL_OK;
}

static void emit_dynamic(tc_builder *b, tc_value *x, tc_value **parts) {
    const tc_attribute *to_scalar = TC_ATTRIBUTES(TC_INT("keepdims", 0));
    tc_value *nothing = tc_emit_scalar(b, TERCEL_FLOAT32, 0);
    x = tc_emit_cast(b, x, TERCEL_FLOAT32);
    tc_value *below =
        TC_OP(b, TC_ONNX_Neg,
              TC_OP(b, TC_ONNX_Min, TC_OP_WITH(b, TC_ONNX_ReduceMin, to_scalar, x), nothing));
    tc_value *above =
        TC_OP(b, TC_ONNX_Max, TC_OP_WITH(b, TC_ONNX_ReduceMax, to_scalar, x), nothing);
    tc_value *step = TC_OP(b, TC_ONNX_Div, TC_OP(b, TC_ONNX_Add, above, below),
                           tc_emit_scalar(b, TERCEL_FLOAT32, UINT8_MAX));
    /* A tensor of zeros has no range, and any scale but 0 will do. */
    parts[SCALE] = TC_OP(b, TC_ONNX_Where, TC_OP(b, TC_ONNX_Equal, step, nothing),
                         tc_emit_scalar(b, TERCEL_FLOAT32, 1), step);
    parts[ZERO] = tc_emit_quantize(b, below, parts[SCALE], NULL, 0, TERCEL_UINT8);
    parts[LEVELS] = tc_emit_quantize(b, x, parts[SCALE], parts[ZERO], 0, TERCEL_UINT8);
}

static tc_status expand_dynamic(tc_builder *b, const tc_site *site) {
    tc_value *parts[PARTS];
    emit_dynamic(b, site->inputs[0], parts);
    for (size_t i = 0; i < site->output_count && i < PARTS; i++) site->outputs[i] = parts[i];
    return TERCEL_OK;
}

static tc_value *emit_product(tc_builder *b, tc_value *const *x, tc_value *const *w,
                              tc_value *bias) {
    tc_value *left = tc_emit_dequantize(b, x[LEVELS], x[SCALE], x[ZERO], -2);
    tc_value *y =
        TC_OP(b, TC_ONNX_MatMul, left, tc_emit_dequantize(b, w[LEVELS], w[SCALE], w[ZERO], -1));
    if (bias) y = TC_OP(b, TC_ONNX_Add, y, tc_emit_cast(b, bias, TERCEL_FLOAT32));
    return tc_emit_cast(b, y, w[SCALE]->tensor.type);
}

static tc_status expand_dynamic_product(tc_builder *b, const tc_site *site) {
    tc_value *x[PARTS], *w[PARTS] = {site->inputs[1], site->inputs[2], tc_site_input(site, 3)};
    emit_dynamic(b, site->inputs[0], x);
    site->outputs[0] = emit_product(b, x, w, tc_site_input(site, 4));
    return TERCEL_OK;
}

static tc_status expand_product_to_float(tc_builder *b, const tc_site *site) {
    tc_value *x[PARTS] = {site->inputs[0], site->inputs[2], tc_site_input(site, 4)};
    tc_value *w[PARTS] = {site->inputs[1], site->inputs[3], tc_site_input(site, 5)};
    site->outputs[0] = emit_product(b, x, w, tc_site_input(site, 6));
    return TERCEL_OK;
}

TC_OPERATOR(ONNX, DynamicQuantizeLinear, .since = 11, .inputs = {1, 1}, .outputs = {1, PARTS},
            .infer = infer_dynamic, .run = run_dynamic, .expand = expand_dynamic);
TC_OPERATOR(MS, DynamicQuantizeMatMul, .since = 1, .inputs = {3, 5}, .outputs = {1, 1},
            .expand = expand_dynamic_product);
TC_OPERATOR(MS, MatMulIntegerToFloat, .since = 1, .inputs = {4, 7}, .outputs = {1, 1},
            .expand = expand_product_to_float);
