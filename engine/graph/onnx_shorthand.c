/* Each is one or a few of ONNX's operators, in the form that the builder's opset has. */
#include "engine/graph/onnx_shorthand.h"

static bool has_opset(const tc_builder *b, int64_t least) {
    return b->graph->form != TC_AS_WRITTEN || b->opset == 0 || b->opset >= least;
}

tc_value *tc_emit_float(tc_builder *b, float value) {
    return tc_emit_constant(b, TERCEL_FLOAT32, (tc_shape){0}, &value);
}

tc_value *tc_emit_integer(tc_builder *b, int64_t value) {
    return tc_emit_constant(b, TERCEL_INT64, (tc_shape){0}, &value);
}

tc_value *tc_emit_list(tc_builder *b, tc_shape list) {
    return tc_emit_constant(b, TERCEL_INT64, TC_SHAPE(list.rank), list.dims);
}

tc_value *tc_emit_onnx_cast(tc_builder *b, tc_value *x, tercel_type type) {
    return tc_emit_onnx(b, TC_ONNX_Cast, TC_ATTRIBUTES(TC_INT("to", type)), TC_VALUES(x));
}

tc_value *tc_emit_onnx_convert(tc_builder *b, tc_value *x, tercel_type from, tercel_type to) {
    return from == to ? x : tc_emit_onnx_cast(b, x, to);
}

tc_value *tc_emit_onnx_transpose(tc_builder *b, tc_value *x, tc_shape order) {
    return tc_emit_onnx(b, TC_ONNX_Transpose,
                        TC_ATTRIBUTES(TC_INTS("perm", order.dims, order.rank)), TC_VALUES(x));
}

tc_value *tc_emit_onnx_reshape(tc_builder *b, tc_value *x, tc_shape shape) {
    return TC_OP(b, TC_ONNX_Reshape, x, tc_emit_list(b, shape));
}

tc_value *tc_emit_onnx_unsqueeze(tc_builder *b, tc_value *x, tc_shape axes) {
    if (has_opset(b, 13)) return TC_OP(b, TC_ONNX_Unsqueeze, x, tc_emit_list(b, axes));
    return tc_emit_onnx(b, TC_ONNX_Unsqueeze, TC_ATTRIBUTES(TC_INTS("axes", axes.dims, axes.rank)),
                        TC_VALUES(x));
}

tc_value *tc_emit_onnx_slice(tc_builder *b, tc_value *x, int axis, int64_t start, int64_t end) {
    if (!has_opset(b, 10))
        return TC_OP_WITH(b, TC_ONNX_Slice,
                          TC_ATTRIBUTES(TC_INTS("starts", &start, 1), TC_INTS("ends", &end, 1),
                                        TC_INTS("axes", &(int64_t){axis}, 1)),
                          x);
    return TC_OP(b, TC_ONNX_Slice, x, TC_EMIT_LIST(b, start), TC_EMIT_LIST(b, end),
                 TC_EMIT_LIST(b, axis));
}

tc_value *tc_emit_onnx_prefix(tc_builder *b, tc_value *x, int axis, tc_value *count) {
    return TC_OP(b, TC_ONNX_Slice, x, TC_EMIT_LIST(b, 0), count, TC_EMIT_LIST(b, axis));
}

tc_value *tc_emit_onnx_item(tc_builder *b, tc_value *x, int axis, int64_t index) {
    return TC_OP_WITH(b, TC_ONNX_Gather, TC_ATTRIBUTES(TC_INT("axis", axis)), x,
                      tc_emit_integer(b, index));
}

tc_value *tc_emit_onnx_size(tc_builder *b, tc_value *x, int axis) {
    return TC_OP(b, TC_ONNX_Gather, TC_OP(b, TC_ONNX_Shape, x), TC_EMIT_LIST(b, axis));
}

tc_value *tc_emit_onnx_confine(tc_builder *b, tc_value *x, tc_value *least, tc_value *most) {
    return TC_OP(b, TC_ONNX_Min, TC_OP(b, TC_ONNX_Max, x, least), most);
}

tc_value *tc_emit_onnx_positions(tc_builder *b, tc_value *x, int axis) {
    tc_value *count =
        TC_OP(b, TC_ONNX_Gather, TC_OP(b, TC_ONNX_Shape, x), tc_emit_integer(b, axis));
    return TC_OP(b, TC_ONNX_Range, tc_emit_integer(b, 0), count, tc_emit_integer(b, 1));
}

tc_value *tc_emit_onnx_sum(tc_builder *b, tc_value *x, int64_t axis, bool keep_axis) {
    if (has_opset(b, 13))
        return TC_OP_WITH(b, TC_ONNX_ReduceSum, TC_ATTRIBUTES(TC_INT("keepdims", keep_axis)), x,
                          TC_EMIT_LIST(b, axis));
    return TC_OP_WITH(b, TC_ONNX_ReduceSum,
                      TC_ATTRIBUTES(TC_INT("keepdims", keep_axis), TC_INTS("axes", &axis, 1)), x);
}

tc_value *tc_emit_onnx_rows(tc_builder *b, tc_value *x, tc_value *rows) {
    rows = tc_emit_onnx_unsqueeze(b, tc_emit_onnx_cast(b, rows, TERCEL_INT64), TC_SHAPE(2));
    return TC_OP_WITH(b, TC_ONNX_GatherND, TC_ATTRIBUTES(TC_INT("batch_dims", 1)), x, rows);
}
