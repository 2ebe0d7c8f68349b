/* Multi-scale deformable attention as one node, TensorRT's or MMDeploy's. It is written out as
 * PyTorch's exporter would, and fuse.c then makes one step of that. */
#include "engine/graph/lowering.h"
#include "plugins/common/fields.h"

/* [N,S,M,D], [L,2], [L], [N,Q,M,L,P,2] and [N,Q,M,L,P], for M heads and P points on L levels. */
enum { VALUE, SHAPES, STARTS, LOCATIONS, WEIGHTS, INPUTS };
enum { MOST_LEVELS = 64, GRID_SAMPLE_OPSET = 16 };

static tc_status parse_tensorrt(tc_parse *p, void *params TC_UNUSED) {
    return tc_check_plugin_version(p, 2);
}

static tc_status parse_mmdeploy(tc_parse *p, void *params TC_UNUSED) {
    TC_IGNORE_ATTRIBUTES(p, "im2col_step");
    return TERCEL_OK;
}

static tc_status check_inputs(const tc_lowering *l) {
    TC_TRY(tc_expect_floats(l, VALUE, "value", 4));
    TC_TRY(tc_expect_floats(l, LOCATIONS, "sampling_locations", 6));
    TC_TRY(tc_expect_floats(l, WEIGHTS, "attention_weights", 5));
    const int64_t *value = l->given[VALUE].shape.dims, *at = l->given[LOCATIONS].shape.dims;
    TC_REQUIRE(at[3] >= 1 && at[3] <= MOST_LEVELS, "it must have from 1 to %d levels", MOST_LEVELS);
    TC_TRY(tc_expect_shape(&l->given[LOCATIONS], "sampling_locations",
                           TC_SHAPE(value[0], at[1], value[2], at[3], at[4], 2)));
    TC_TRY(tc_expect_shape(&l->given[WEIGHTS], "attention_weights",
                           TC_SHAPE(at[0], at[1], at[2], at[3], at[4])));
    TC_TRY(tc_expect_shape(&l->given[SHAPES], "spatial_shapes", TC_SHAPE(at[3], 2)));
    return tc_expect_shape(&l->given[STARTS], "level_start_index", TC_SHAPE(at[3]));
}

/* [N*M,D,H,W] */
static tc_value *map_of(tc_builder *b, const tc_lowering *l, int64_t level) {
    tc_value *value = l->inputs[VALUE];
    tc_value *sides =
        tc_emit_onnx_cast(b, tc_emit_onnx_item(b, l->inputs[SHAPES], 0, level), TERCEL_INT64);
    tc_value *start = tc_emit_onnx_cast(
        b, tc_emit_onnx_slice(b, l->inputs[STARTS], 0, level, level + 1), TERCEL_INT64);
    tc_value *end = TC_SUM(
        start, TC_PRODUCT(tc_emit_onnx_item(b, sides, 0, 0), tc_emit_onnx_item(b, sides, 0, 1)));
    tc_value *pixels = TC_OP(b, TC_ONNX_Slice, value, start, end, TC_EMIT_LIST(b, 1));
    tc_value *heads = TC_PRODUCT(tc_emit_onnx_size(b, value, 0), tc_emit_onnx_size(b, value, 2));
    return TC_EMIT_ONNX_RESHAPE(b, tc_emit_onnx_transpose(b, pixels, TC_SHAPE(0, 2, 3, 1)), heads,
                                tc_emit_onnx_size(b, value, 3), sides);
}

/* [N,Q,M,D] */
static tc_status attend(tc_builder *b, const tc_lowering *l, tc_value **result) {
    TC_TRY(check_inputs(l));
    const int64_t levels = l->given[LOCATIONS].shape.dims[3];
    tc_value *queries = tc_emit_onnx_size(b, l->inputs[WEIGHTS], 1), *samples[MOST_LEVELS];
    tc_value *grids = TC_DIFFERENCE(TC_PRODUCT(l->inputs[LOCATIONS], TC_NUMBER(2)), TC_NUMBER(1));
    tc_value *heads = NULL;
    for (int64_t level = 0; level < levels; level++) {
        tc_value *map = map_of(b, l, level);
        tc_value *grid = tc_emit_onnx_transpose(b, tc_emit_onnx_item(b, grids, 3, level),
                                                TC_SHAPE(0, 2, 1, 3, 4));
        heads = tc_emit_onnx_size(b, map, 0);
        samples[level] =
            TC_OP(b, TC_ONNX_GridSample, map,
                  TC_EMIT_ONNX_RESHAPE(b, grid, heads, queries, TC_EMIT_LIST(b, -1, 2)));
    }
    tc_value *all =
        tc_emit_onnx(b, TC_ONNX_Concat, TC_ATTRIBUTES(TC_INT("axis", 3)), samples, (size_t)levels);
    tc_value *weights = tc_emit_onnx_transpose(b, l->inputs[WEIGHTS], TC_SHAPE(0, 2, 1, 3, 4));
    weights =
        TC_EMIT_ONNX_RESHAPE(b, weights, heads, TC_EMIT_LIST(b, 1), queries, TC_EMIT_LIST(b, -1));
    tc_value *sums = TC_EMIT_ONNX_RESHAPE(
        b, tc_emit_onnx_sum(b, TC_PRODUCT(all, weights), 3, false),
        tc_emit_onnx_size(b, l->inputs[VALUE], 0),
        tc_emit_onnx_slice(b, TC_OP(b, TC_ONNX_Shape, l->inputs[VALUE]), 0, 2, 4), queries);
    *result = tc_emit_result(b, l, tc_emit_onnx_transpose(b, sums, TC_SHAPE(0, 3, 1, 2)));
    return TERCEL_OK;
}

static tc_status lower_tensorrt(tc_builder *b, tc_lowering *l) {
    return attend(b, l, &l->outputs[0]);
}

static tc_status lower_mmdeploy(tc_builder *b, tc_lowering *l) {
    TC_TRY(attend(b, l, &l->outputs[0]));
    l->outputs[0] = tc_emit_onnx_reshape(b, l->outputs[0], TC_SHAPE(0, 0, -1));
    return TERCEL_OK;
}

#define ATTENTION(domain, type, maker)                                                             \
    TC_OPERATOR(domain, type, .inputs = {INPUTS, INPUTS}, .outputs = {1, 1},                       \
                .shape_inputs = TC_BIT(SHAPES) | TC_BIT(STARTS), .parse = parse_##maker,           \
                .expand = tc_expand_as_lowered, .lower = lower_##maker,                            \
                .lowered_opset = GRID_SAMPLE_OPSET)

ATTENTION(TRT, MultiscaleDeformableAttnPlugin_TRT, tensorrt);
ATTENTION(MM, MMCVMultiScaleDeformableAttention, mmdeploy);
