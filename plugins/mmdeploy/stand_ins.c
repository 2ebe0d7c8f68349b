/* The nodes with which MMDeploy works around what TensorRT once lacked. Each is a few of ONNX's. */
#include "engine/graph/lowering.h"
#include "plugins/common/fields.h"

typedef struct grid_sampler_params {
    int mode, padding;
    bool align_corners;
} grid_sampler_params;

static tc_status parse_grid_sampler(tc_parse *p, void *params) {
    *(grid_sampler_params *)params =
        (grid_sampler_params){.mode = tc_field_int(p, "interpolation_mode", 0, 0, 2),
                              .padding = tc_field_int(p, "padding_mode", 0, 0, 2),
                              .align_corners = tc_field_flag(p, "align_corners", false)};
    return TERCEL_OK;
}

static tc_status lower_grid_sampler(tc_builder *b, tc_lowering *l) {
    enum { RENAMING_OPSET = 20 };
    static const char *const modes[2][3] = {{"bilinear", "nearest", "bicubic"},
                                            {"linear", "nearest", "cubic"}};
    static const char *const paddings[] = {"zeros", "border", "reflection"};
    const grid_sampler_params *g = l->params;
    const char *mode = modes[b->opset >= RENAMING_OPSET][g->mode], *padding = paddings[g->padding];
    tc_value *y =
        TC_OP_WITH(b, TC_ONNX_GridSample,
                   TC_ATTRIBUTES(TC_STRING("mode", mode), TC_STRING("padding_mode", padding),
                                 TC_INT("align_corners", g->align_corners)),
                   l->inputs[0], l->inputs[1]);
    l->outputs[0] = tc_emit_result(b, l, y);
    return TERCEL_OK;
}

static tc_status parse_instance_norm(tc_parse *p, void *epsilon) {
    *(float *)epsilon = tc_field_float(p, "epsilon", 1e-5F);
    return TERCEL_OK;
}

static tc_status lower_instance_norm(tc_builder *b, tc_lowering *l) {
    tc_value *y = tc_emit_onnx(b, TC_ONNX_InstanceNormalization,
                               TC_ATTRIBUTES(TC_FLOAT("epsilon", *(const float *)l->params)),
                               l->inputs, l->input_count);
    l->outputs[0] = tc_emit_result(b, l, y);
    return TERCEL_OK;
}

typedef struct bicubic_params {
    float scales[4];
    bool align_corners;
} bicubic_params;

static tc_status parse_bicubic(tc_parse *p, void *params) {
    const tc_attribute *scale = tc_read_attribute(p, "scale_factor");
    TC_REQUIRE(scale && scale->floats && (scale->count == 1 || scale->count == 2),
               "scale_factor must be one or two floats");
    *(bicubic_params *)params =
        (bicubic_params){.scales = {1, 1, scale->floats[0], scale->floats[scale->count - 1]},
                         .align_corners = tc_field_flag(p, "align_corners", false)};
    return TERCEL_OK;
}

/* The scale gives only the size. Positions follow from the two sizes. */
static tc_status lower_bicubic(tc_builder *b, tc_lowering *l) {
    const bicubic_params *cubic = l->params;
    TC_TRY(tc_expect_floats(l, 0, "input", 4));
    tc_value *sizes = tc_emit_onnx_cast(b, TC_OP(b, TC_ONNX_Shape, l->inputs[0]), TERCEL_FLOAT32);
    sizes = TC_PRODUCT(sizes, tc_emit_constant(b, TERCEL_FLOAT32, TC_SHAPE(4), cubic->scales));
    const char *transform = cubic->align_corners ? "align_corners" : "half_pixel";
    tc_value *y = TC_OP_WITH(b, TC_ONNX_Resize,
                             TC_ATTRIBUTES(TC_STRING("mode", "cubic"),
                                           TC_STRING("coordinate_transformation_mode", transform)),
                             l->inputs[0], NULL, NULL, tc_emit_onnx_cast(b, sizes, TERCEL_INT64));
    l->outputs[0] = tc_emit_result(b, l, y);
    return TERCEL_OK;
}

static tc_status parse_grid_priors(tc_parse *p, void *params) {
    int32_t *strides = params;
    strides[0] = tc_field_int(p, "stride_h", 1, INT32_MIN, INT32_MAX);
    strides[1] = tc_field_int(p, "stride_w", 1, INT32_MIN, INT32_MAX);
    return TERCEL_OK;
}

/* The anchors at each place of a map, whose height and width are the lengths of two inputs. */
static tc_status lower_grid_priors(tc_builder *b, tc_lowering *l) {
    const int32_t *strides = l->params;
    TC_TRY(tc_expect_floats(l, 0, "base_anchors", 2));
    tc_value *priors = l->inputs[0];
    for (int axis = 1; axis >= 0; axis--) {
        TC_TRY(tc_expect_rank(&l->given[1 + axis], "a side", 1, TC_MAX_RANK));
        float step[4] = {0};
        step[1 - axis] = step[3 - axis] = (float)strides[axis];
        tc_value *places = tc_emit_onnx_positions(b, l->inputs[1 + axis], 0);
        places = tc_emit_onnx_unsqueeze(b, tc_emit_onnx_cast(b, places, TERCEL_FLOAT32),
                                        axis ? TC_SHAPE(1, 2) : TC_SHAPE(1, 2, 3));
        priors = TC_SUM(priors,
                        TC_PRODUCT(places, tc_emit_constant(b, TERCEL_FLOAT32, TC_SHAPE(4), step)));
    }
    l->outputs[0] = tc_emit_result(b, l, tc_emit_onnx_reshape(b, priors, TC_SHAPE(-1, 4)));
    return TERCEL_OK;
}

/* From each item along the leading axes, the rows that the last axis of the indices names. */
static tc_status lower_gather_topk(tc_builder *b, tc_lowering *l) {
    const int rank = l->given[1].shape.rank;
    TC_TRY(tc_expect_type(&l->given[1], "indices", TC_INTEGERS));
    TC_TRY(tc_expect_rank(&l->given[1], "indices", 1, TC_MAX_RANK - 1));
    tc_value *rows =
        tc_emit_onnx_unsqueeze(b, tc_emit_onnx_cast(b, l->inputs[1], TERCEL_INT64), TC_SHAPE(rank));
    tc_value *y = TC_OP_WITH(b, TC_ONNX_GatherND, TC_ATTRIBUTES(TC_INT("batch_dims", rank - 1)),
                             l->inputs[0], rows);
    l->outputs[0] = tc_emit_result(b, l, y);
    return TERCEL_OK;
}

/* The second output is the weights of the attention. */
static tc_status lower_attention(tc_builder *b, tc_lowering *l) {
    enum { Q, K, V, MASK };
    static const char *const names[] = {"query", "key", "value"};
    for (size_t i = Q; i <= V; i++) TC_TRY(tc_expect_floats(l, i, names[i], 3));
    tc_value *size = tc_emit_onnx_cast(b, tc_emit_onnx_size(b, l->inputs[Q], 2), TERCEL_FLOAT32);
    tc_value *scores =
        TC_OP(b, TC_ONNX_MatMul, TC_QUOTIENT(l->inputs[Q], TC_OP(b, TC_ONNX_Sqrt, size)),
              tc_emit_onnx_transpose(b, l->inputs[K], TC_SHAPE(0, 2, 1)));
    if (l->inputs[MASK]) scores = TC_SUM(scores, l->inputs[MASK]);
    tc_value *weights = TC_OP_WITH(b, TC_ONNX_Softmax, TC_ATTRIBUTES(TC_INT("axis", 2)), scores);
    l->outputs[0] = tc_emit_result(b, l, TC_OP(b, TC_ONNX_MatMul, weights, l->inputs[V]));
    l->outputs[1] = tc_emit_result(b, l, weights);
    return TERCEL_OK;
}

#define STAND_IN(type, least, most, results, ...)                                                  \
    TC_OPERATOR(MM, type, .inputs = {least, most}, .outputs = {1, results},                        \
                .expand = tc_expand_as_lowered, __VA_ARGS__)
#define PARSED(kind, params)                                                                       \
    .params_size = sizeof(params), .parse = parse_##kind, .lower = lower_##kind

STAND_IN(grid_sampler, 2, 2, 1, PARSED(grid_sampler, grid_sampler_params), .lowered_opset = 16);
STAND_IN(TRTInstanceNormalization, 3, 3, 1, PARSED(instance_norm, float));
STAND_IN(TRTBicubicInterpolate, 1, 1, 1, PARSED(bicubic, bicubic_params), .lowered_opset = 13);
STAND_IN(GridPriorsTRT, 3, 3, 1, PARSED(grid_priors, int32_t[2]));
STAND_IN(GatherTopk, 2, 2, 1, .lower = lower_gather_topk, .lowered_opset = 13);
STAND_IN(ScaledDotProductAttentionTRT, 3, 4, 2, .lower = lower_attention);
