/* Resampling at any positions in standard operators: gather each position's taps, and sum them. */
#include "tools/detect/pipeline.h"

tc_value *tc_emit_cell_centres(tc_builder *b, tc_value *count) {
    return TC_OP(b, TC_ONNX_Range, tc_emit_float(b, 0.5F),
                 tc_emit_onnx_cast(b, count, TERCEL_FLOAT32), tc_emit_float(b, 1));
}

tc_value *tc_emit_resampled(tc_builder *b, tc_value *x, int axis, tc_value *centres,
                            tc_value *radius) {
    tc_value *zero = tc_emit_float(b, 0), *one = tc_emit_float(b, 1);
    tc_value *length = tc_emit_onnx_cast(b, tc_emit_onnx_size(b, x, axis), TERCEL_FLOAT32);
    centres = tc_emit_onnx_unsqueeze(b, centres, TC_SHAPE(1));
    /* Tables of [positions,taps]. */
    tc_value *before = TC_OP(b, TC_ONNX_Floor, TC_OP(b, TC_ONNX_Sub, centres, radius));
    tc_value *steps = TC_OP(b, TC_ONNX_Range, zero, TC_OP(b, TC_ONNX_Add, radius, radius), one);
    tc_value *taps = TC_OP(b, TC_ONNX_Add, before, TC_OP(b, TC_ONNX_Add, steps, one));
    tc_value *inside = TC_OP(b, TC_ONNX_Min, TC_OP(b, TC_ONNX_Max, taps, zero),
                             TC_OP(b, TC_ONNX_Sub, length, one));
    tc_value *distances = TC_OP(b, TC_ONNX_Abs, TC_OP(b, TC_ONNX_Sub, taps, centres));
    tc_value *weights =
        TC_OP(b, TC_ONNX_Where, TC_OP(b, TC_ONNX_Equal, taps, inside),
              TC_OP(b, TC_ONNX_Relu, TC_OP(b, TC_ONNX_Sub, radius, distances)), zero);
    weights = TC_OP(b, TC_ONNX_Div, weights, tc_emit_onnx_sum(b, weights, 1, true));
    if (axis == 2) weights = tc_emit_onnx_unsqueeze(b, weights, TC_SHAPE(2));
    tc_value *taken = TC_OP_WITH(b, TC_ONNX_Gather, TC_ATTRIBUTES(TC_INT("axis", axis)), x,
                                 tc_emit_onnx_cast(b, inside, TERCEL_INT64));
    return tc_emit_onnx_sum(b, TC_OP(b, TC_ONNX_Mul, taken, weights), axis + 1, false);
}
