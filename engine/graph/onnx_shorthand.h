/* The builder's shorthands for a graph whose shapes are not known, in ONNX's own operators. */
#pragma once

#include "engine/graph/builder.h"

/* Constants. */
tc_value *tc_emit_float(tc_builder *b, float value);
tc_value *tc_emit_integer(tc_builder *b, int64_t value);
tc_value *tc_emit_list(tc_builder *b, tc_shape list);
#define TC_EMIT_LIST(b, ...) tc_emit_list((b), TC_SHAPE(__VA_ARGS__))

tc_value *tc_emit_onnx_cast(tc_builder *b, tc_value *x, tercel_type type);
/* Nothing if the types are the same. */
tc_value *tc_emit_onnx_convert(tc_builder *b, tc_value *x, tercel_type from, tercel_type to);
tc_value *tc_emit_onnx_transpose(tc_builder *b, tc_value *x, tc_shape order);
/* With Reshape's 0 and -1. */
tc_value *tc_emit_onnx_reshape(tc_builder *b, tc_value *x, tc_shape shape);
tc_value *tc_emit_onnx_unsqueeze(tc_builder *b, tc_value *x, tc_shape axes);
/* Keeps the axis. */
tc_value *tc_emit_onnx_slice(tc_builder *b, tc_value *x, int axis, int64_t start, int64_t end);
/* Drops the axis. */
tc_value *tc_emit_onnx_item(tc_builder *b, tc_value *x, int axis, int64_t index);
/* The size of an axis, as a list of one. */
tc_value *tc_emit_onnx_size(tc_builder *b, tc_value *x, int axis);
/* A Reshape to sizes that are joined from int64 lists. */
#define TC_EMIT_ONNX_RESHAPE(b, x, ...)                                                            \
    TC_OP((b), TC_ONNX_Reshape, (x), TC_EMIT_ONNX_CONCAT((b), 0, __VA_ARGS__))
/* Between two float32 tensors, which Clip does not take. */
tc_value *tc_emit_onnx_confine(tc_builder *b, tc_value *x, tc_value *least, tc_value *most);
/* 0, 1, ... for each position along an axis. */
tc_value *tc_emit_onnx_positions(tc_builder *b, tc_value *x, int axis);

tc_value *tc_emit_onnx_sum(tc_builder *b, tc_value *x, int64_t axis, bool keep_axis);
/* From each item of `x`, [B,N,...], the rows that the integers [B,M] name. Needs opset 12. */
tc_value *tc_emit_onnx_rows(tc_builder *b, tc_value *x, tc_value *rows);

/* The first `count` entries along an axis, where `count` is int64 [1] and computed in the run. */
tc_value *tc_emit_onnx_prefix(tc_builder *b, tc_value *x, int axis, tc_value *count);

#define TC_EMIT_ONNX_CONCAT(b, axis, ...)                                                          \
    tc_emit_onnx((b), TC_ONNX_Concat, TC_ATTRIBUTES(TC_INT("axis", axis)), TC_VALUES(__VA_ARGS__))
