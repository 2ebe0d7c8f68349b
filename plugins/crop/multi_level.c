/* The plugins that choose a level of a pyramid by each region's area, and cut it from there:
 * MMDeploy's upright and rotated ones, and TensorRT's MultilevelCropAndResize_TRT. */
#include "engine/graph/lowering.h"
#include "plugins/common/fields.h"
#include "plugins/crop/geometry.h"
#include "plugins/crop/host.h"
#include "plugins/crop/roi_levels.h"

enum { ROIS, FIRST_MAP, MOST_MAPS = TC_MOST_PLUGIN_INPUTS - FIRST_MAP };

typedef struct pyramid {
    tc_crop_params crop;
    size_t levels;
    float scales[MOST_MAPS];
    float finest_side; /* MMDeploy: a region of twice this side goes to the second level */
    float growth;      /* MMDeploy: of a region after its level is chosen, unless it is 0 or less */
} pyramid;

/* ---- Cutting --------------------------------------------------------------------------------- */

/* The primitive takes four maps, and gives zeros for a region of any other level. */
static tc_value *cut_in_plan(tc_builder *b, const tc_lowering *l, tc_value *rois,
                             tc_value *levels) {
    const pyramid *p = l->params;
    tc_value *sum = NULL;
    for (size_t first = 0; first < p->levels; first += TC_PYRAMID_LEVELS) {
        tc_crop_params crop = p->crop;
        tc_value *own = first ? TC_DIFFERENCE(levels, TC_NUMBER((float)first)) : levels;
        tc_value *inputs[TC_LEVELS_INPUTS] = {rois, tc_emit_cast(b, own, TERCEL_INT64)};
        for (size_t i = 0; i < TC_PYRAMID_LEVELS && first + i < p->levels; i++) {
            crop.scales[i] = p->scales[first + i];
            inputs[TC_LEVELS_FIRST_MAP + i] = l->inputs[FIRST_MAP + first + i];
        }
        tc_value *crops = tc_emit(b, TC_PRIM_RoiAlignLevels, &crop, inputs, TC_LEVELS_INPUTS);
        sum = sum ? TC_SUM(sum, crops) : crops;
    }
    return sum;
}

/* On each level, the other levels' regions shrink to nothing, which costs little. */
static tc_status cut_in_file(tc_builder *b, const tc_lowering *l, tc_value *rois, tc_value *levels,
                             tc_value **all) {
    const pyramid *p = l->params;
    levels = tc_emit_onnx_unsqueeze(b, levels, TC_SHAPE(1));
    *all = TC_NUMBER(0);
    for (size_t level = 0; level < p->levels; level++) {
        tc_crop_params crop = p->crop;
        crop.scales[0] = p->scales[level];
        tc_value *is_here = TC_OP(b, TC_ONNX_Equal, levels, TC_NUMBER((float)level)), *crops;
        TC_TRY(tc_emit_standard_bins(b, &crop, l->inputs[FIRST_MAP + level],
                                     TC_OP(b, TC_ONNX_Where, is_here, rois, TC_NUMBER(0)), NULL,
                                     &crops));
        *all = TC_OP(b, TC_ONNX_Where, tc_emit_onnx_unsqueeze(b, is_here, TC_SHAPE(2, 3)), crops,
                     *all);
    }
    return TERCEL_OK;
}

/* `levels` is float32, with an element for each region. */
static tc_status cut(tc_builder *b, const tc_lowering *l, tc_value *rois, tc_value *levels,
                     tc_value **crops) {
    levels = tc_emit_onnx_reshape(b, levels, TC_SHAPE(-1));
    if (b->graph->form == TC_AS_WRITTEN) return cut_in_file(b, l, rois, levels, crops);
    *crops = cut_in_plan(b, l, rois, levels);
    return TERCEL_OK;
}

/* How many of the coarser levels' bounds `measure` is above. Each is four times the one before. */
static tc_value *count_bounds(tc_builder *b, const pyramid *p, tc_value *measure, float first) {
    tc_value *level = NULL;
    for (size_t i = 1; i < TC_MAX(p->levels, 2); i++) {
        const float bound = i < p->levels ? ldexpf(first, 2 * ((int)i - 1)) : INFINITY;
        tc_value *above = TC_OP(b, TC_ONNX_Greater, measure, TC_NUMBER(bound));
        above = tc_emit_onnx_cast(b, above, TERCEL_FLOAT32);
        level = level ? TC_SUM(level, above) : above;
    }
    return level;
}

static tc_value *area_of(tc_builder *b, tc_value *sides, int axis) {
    return TC_PRODUCT(tc_emit_onnx_slice(b, sides, axis, 0, 1),
                      tc_emit_onnx_slice(b, sides, axis, 1, 2));
}

/* ---- MMDeploy's ------------------------------------------------------------------------------ */

static tc_status parse_levels(tc_parse *p, pyramid *levels) {
    tc_crop_parse_bins(p, &levels->crop, true, tc_field_flag(p, "aligned", false));
    levels->crop.led_by_image = true;
    levels->finest_side = (float)tc_field_int(p, "finest_scale", 56, 1, INT32_MAX);
    levels->growth = tc_field_float(p, "roi_scale_factor", 0);
    const tc_floats strides = tc_attribute_floats(p, "featmap_strides");
    TC_TRY(p->status);
    levels->levels = p->node->input_count > FIRST_MAP ? p->node->input_count - FIRST_MAP : 0;
    TC_REQUIRE(levels->levels <= TC_MIN(strides.count, MOST_MAPS),
               "it has %zu maps and %zu featmap_strides, and may have at most %d", levels->levels,
               strides.count, MOST_MAPS);
    for (size_t i = 0; i < levels->levels; i++) {
        TC_REQUIRE(p->node->inputs[FIRST_MAP + i], "input %zu is required", FIRST_MAP + i);
        levels->scales[i] = 1 / strides.items[i];
    }
    return TERCEL_OK;
}

static tc_status parse_upright(tc_parse *p, void *params) {
    TC_TRY(parse_levels(p, params));
    if (!tc_field_flag(p, "pool_mode", true)) ((pyramid *)params)->crop.reduction = TC_CROP_MAX;
    return TERCEL_OK;
}

static tc_status parse_rotated(tc_parse *p, void *params) {
    tc_crop_params *crop = &((pyramid *)params)->crop;
    TC_TRY(parse_levels(p, params));
    crop->kind = TC_CROP_ROTATED;
    crop->clockwise = tc_field_flag(p, "clockwise", false);
    crop->at_least_a_pixel = true;
    return TERCEL_OK;
}

/* The two corners, after growing. That counts both end pixels of a side, as MMDetection once did.
 */
static tc_value *grow_upright(tc_builder *b, const pyramid *p, tc_value *low, tc_value *sides) {
    tc_value *margin = TC_NUMBER(0);
    if (p->growth > 0 && p->growth != 1)
        margin = TC_PRODUCT(TC_SUM(sides, TC_NUMBER(1)), TC_NUMBER((p->growth - 1) / 2));
    tc_value *start = TC_DIFFERENCE(low, margin), *end = TC_SUM(TC_SUM(low, sides), margin);
    return TC_EMIT_ONNX_CONCAT(b, 1, start, TC_OP(b, TC_ONNX_Max, start, end));
}

static tc_status lower_mmdeploy(tc_builder *b, tc_lowering *l) {
    const pyramid *p = l->params;
    const tc_tensor *given = &l->given[ROIS];
    TC_TRY(tc_expect_floats(l, ROIS, "rois", 2));
    TC_TRY(tc_expect_shape(given, "rois",
                           TC_SHAPE(given->shape.dims[0], tc_crop_roi_columns(&p->crop))));
    tc_value *rois = l->inputs[ROIS], *image = tc_emit_onnx_slice(b, rois, 1, 0, 1), *crops;
    tc_value *place = tc_emit_onnx_slice(b, rois, 1, 1, 3);
    tc_value *sides = tc_emit_onnx_slice(b, rois, 1, 3, 5);
    if (p->crop.kind != TC_CROP_ROTATED) {
        sides = TC_DIFFERENCE(sides, place);
        rois = TC_EMIT_ONNX_CONCAT(b, 1, image, grow_upright(b, p, place, sides));
    } else if (p->growth > 0) {
        rois = TC_EMIT_ONNX_CONCAT(b, 1, image, place, TC_PRODUCT(sides, TC_NUMBER(p->growth)),
                                   tc_emit_onnx_slice(b, rois, 1, 5, 6));
    }
    /* The level is floor(log2(side / finest_side + 1e-6)), so a side right at a bound goes up. */
    const float bound = 2 * p->finest_side * (1 - 5e-7F);
    TC_TRY(cut(b, l, rois, count_bounds(b, p, area_of(b, sides, 1), bound * bound), &crops));
    l->outputs[0] = tc_emit_result(b, l, crops);
    return TERCEL_OK;
}

/* ---- TensorRT's ------------------------------------------------------------------------------ */

enum { TENSORRT_LEVELS = 5 };

static tc_status parse_tensorrt(tc_parse *p, void *params) {
    pyramid *levels = params;
    const int32_t side = tc_field_int(p, "pooled_size", 7, 1, TC_CROP_LONGEST);
    tc_require_attribute(p, "image_size");
    *levels = (pyramid){.levels = TENSORRT_LEVELS,
                        .crop = {.kind = TC_CROP_ALIGN,
                                 .reduction = TC_CROP_MEAN,
                                 .cells = {side, side},
                                 .led_by_image = true,
                                 .samples = 1,
                                 .sample_offset = 0.5F}};
    for (size_t k = 0; k < 2; k++)
        levels->crop.image_size[k] = tc_field_item(p, "image_size", k + 1, 1, 1, TC_CROP_LONGEST);
    for (int i = 0; i < TENSORRT_LEVELS; i++) levels->scales[i] = ldexpf(0.25F, -i);
    return tc_check_plugin_version(p, 1);
}

/* Whether both corners, [B,R,2] with y first, lie in the picture and in order. */
static tc_value *are_proper(tc_builder *b, const pyramid *p, tc_value *low, tc_value *high) {
    const float size[] = {(float)p->crop.image_size[0], (float)p->crop.image_size[1]};
    tc_value *outside = TC_OP(
        b, TC_ONNX_Or, TC_OP(b, TC_ONNX_Less, low, TC_NUMBER(0)),
        TC_OP(b, TC_ONNX_Greater, high, tc_emit_constant(b, TERCEL_FLOAT32, TC_SHAPE(2), size)));
    tc_value *each =
        TC_OP(b, TC_ONNX_And, TC_OP(b, TC_ONNX_Less, low, high), TC_OP(b, TC_ONNX_Not, outside));
    return TC_OP(b, TC_ONNX_And, tc_emit_onnx_slice(b, each, 2, 0, 1),
                 tc_emit_onnx_slice(b, each, 2, 1, 2));
}

static tc_status lower_tensorrt(tc_builder *b, tc_lowering *l) {
    const pyramid *p = l->params;
    const int64_t *dims = l->given[ROIS].shape.dims;
    TC_TRY(tc_expect_floats(l, ROIS, "rois", 3));
    TC_TRY(tc_expect_shape(&l->given[ROIS], "rois", TC_SHAPE(dims[0], dims[1], 4)));
    tc_value *rois = l->inputs[ROIS], *crops;
    tc_value *low = tc_emit_onnx_slice(b, rois, 2, 0, 2),
             *high = tc_emit_onnx_slice(b, rois, 2, 2, 4);
    tc_value *levels = count_bounds(b, p, area_of(b, TC_DIFFERENCE(high, low), 2), 112 * 112);
    levels = TC_OP(b, TC_ONNX_Where, are_proper(b, p, low, high), levels, TC_NUMBER(-1));
    tc_value *images = tc_emit_onnx_cast(b, tc_emit_onnx_positions(b, rois, 0), TERCEL_FLOAT32);
    images = TC_OP(b, TC_ONNX_Expand, tc_emit_onnx_unsqueeze(b, images, TC_SHAPE(1, 2)),
                   TC_OP(b, TC_ONNX_Shape, levels));
    tc_value *x_first = TC_OP_WITH(b, TC_ONNX_Gather, TC_ATTRIBUTES(TC_INT("axis", 2)), rois,
                                   TC_EMIT_LIST(b, 1, 0, 3, 2));
    tc_value *rows = TC_EMIT_ONNX_CONCAT(b, 2, images, x_first);
    TC_TRY(cut(b, l, tc_emit_onnx_reshape(b, rows, TC_SHAPE(-1, 5)), levels, &crops));
    crops = TC_EMIT_ONNX_RESHAPE(b, crops, tc_emit_onnx_size(b, rois, 0),
                                 tc_emit_onnx_size(b, rois, 1), tc_emit_onnx_size(b, crops, 1),
                                 TC_EMIT_LIST(b, p->crop.cells[0], p->crop.cells[1]));
    l->outputs[0] = tc_emit_result(b, l, crops);
    return TERCEL_OK;
}

#define PYRAMID(domain, type, least, most, ...)                                                    \
    TC_OPERATOR(domain, type, .inputs = {FIRST_MAP + (least), FIRST_MAP + (most)},                 \
                .outputs = {1, 1}, .params_size = sizeof(pyramid), .expand = tc_expand_as_lowered, \
                __VA_ARGS__)

PYRAMID(MM, MMCVMultiLevelRoiAlign, 1, MOST_MAPS, .parse = parse_upright, .lower = lower_mmdeploy,
        .lowered_opset = TC_HALF_PIXEL_OPSET);
PYRAMID(MM, MMCVMultiLevelRotatedRoiAlign, 1, MOST_MAPS, .parse = parse_rotated,
        .lower = lower_mmdeploy);
PYRAMID(TRT, MultilevelCropAndResize_TRT, TENSORRT_LEVELS, TENSORRT_LEVELS, .parse = parse_tensorrt,
        .lower = lower_tensorrt, .lowered_opset = TC_HALF_PIXEL_OPSET);
