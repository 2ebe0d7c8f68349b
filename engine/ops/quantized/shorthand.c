/* Quantizing and dequantizing inside an expansion. */
#include "engine/ops/quantized/linear.h"

static int64_t count_of(const tc_value *value) {
    return tc_count(&value->tensor);
}

static bool is_matrix(const tc_value *value) {
    return value->tensor.shape.rank > 1 && count_of(value) != 1;
}

/* Files may pair one number with a vector, where the operators want two of a kind. */
static void match_shapes(tc_builder *b, tc_value **scale, tc_value **zero) {
    if (!*zero || count_of(*scale) == count_of(*zero)) return;
    if (count_of(*scale) == 1)
        *scale = tc_emit_broadcast(b, *scale, (*zero)->tensor.shape);
    else
        *zero = tc_emit_broadcast(b, *zero, (*scale)->tensor.shape);
}

static tc_value *dequantize(tc_builder *b, tc_op_id op, tc_value *levels, tc_value *scale,
                            tc_value *zero, int axis) {
    if (!scale) scale = tc_emit_scalar(b, TERCEL_FLOAT32, 1);
    if (is_matrix(scale) || (zero && is_matrix(zero))) {
        tc_value *x = tc_emit_cast(b, levels, TERCEL_FLOAT32);
        if (zero) x = TC_OP(b, TC_ONNX_Sub, x, tc_emit_cast(b, zero, TERCEL_FLOAT32));
        return tc_emit_reshape(b, TC_OP(b, TC_ONNX_Mul, x, tc_emit_cast(b, scale, TERCEL_FLOAT32)),
                               levels->tensor.shape);
    }
    const tc_quantization_params params = {axis, .output_type = TERCEL_FLOAT32};
    match_shapes(b, &scale, &zero);
    return TC_EMIT(b, op, &params, levels, scale, zero);
}

tc_value *tc_emit_dequantize(tc_builder *b, tc_value *levels, tc_value *scale, tc_value *zero,
                             int axis) {
    return dequantize(b, TC_ONNX_DequantizeLinear, levels, scale, zero, axis);
}

tc_value *tc_emit_weights(tc_builder *b, tc_value *levels, tc_value *scale, tc_value *zero,
                          int axis) {
    const bool keeps = tc_keeps_integers(b->graph) && levels->constant && scale->constant &&
                       (!zero || zero->constant);
    return dequantize(b, keeps ? TC_PRIM_Weights : TC_ONNX_DequantizeLinear, levels, scale, zero,
                      axis);
}

tc_value *tc_emit_quantize(tc_builder *b, tc_value *x, tc_value *scale, tc_value *zero, int axis,
                           tercel_type type) {
    tc_quantization_params params = {axis, .output_type = zero ? zero->tensor.type : type,
                                     .precision = TERCEL_FLOAT32, .saturate = true};
    if (is_matrix(scale)) {
        /* Blocks of one element take a scale of any form. */
        params.block_size = 1;
        scale = tc_emit_broadcast(b, scale, x->tensor.shape);
    }
    match_shapes(b, &scale, &zero);
    return TC_EMIT(b, TC_ONNX_QuantizeLinear, &params, x, scale, zero);
}
