/* RoiAlign and MaxRoiPool of ONNX, TensorRT's ROIAlign_TRT and PyramidROIAlign_TRT, and MMCV's
 * upright and rotated RoiAlign. */
#include "engine/graph/builder.h"
#include "plugins/common/fields.h"
#include "plugins/crop/geometry.h"
#include "plugins/crop/host.h"

void tc_crop_parse_bins(tc_parse *p, tc_crop_params *crop, bool mean, bool half_pixel) {
    crop->kind = TC_CROP_ALIGN;
    crop->reduction = mean ? TC_CROP_MEAN : TC_CROP_MAX_TERM;
    crop->cells[0] = tc_field_int(p, "output_height", 1, 1, TC_CROP_LONGEST);
    crop->cells[1] = tc_field_int(p, "output_width", 1, 1, TC_CROP_LONGEST);
    /* PyTorch writes -1 for adaptive sampling. */
    const int32_t samples = tc_field_int(p, "sampling_ratio", 0, -1, TC_CROP_MOST_SAMPLES);
    crop->samples = TC_MAX(samples, 0);
    crop->shift = half_pixel ? 0.5F : 0;
    crop->sample_offset = 0.5F;
    crop->at_least_a_pixel = !half_pixel;
}

static void parse_one_map(tc_parse *p, tc_crop_params *crop, bool mean, bool half_pixel) {
    tc_crop_parse_bins(p, crop, mean, half_pixel);
    crop->scales[0] = tc_field_float(p, "spatial_scale", 1);
}

static tc_status parse_onnx(tc_parse *p, void *params) {
    const char *const transform = "coordinate_transformation_mode";
    const bool half_pixel =
        (p->opset >= 16 || tc_has_attribute(p, transform)) &&
        tc_attribute_choice(p, transform, TC_CHOICES("half_pixel", "output_half_pixel")) == 0;
    parse_one_map(p, params, tc_attribute_choice(p, "mode", TC_CHOICES("avg", "max")) == 0,
                  half_pixel);
    return TERCEL_OK;
}

static tc_status parse_plugin(tc_parse *p, void *params) {
    const bool mean = tc_field_flag(p, "mode", true);
    parse_one_map(p, params, mean, tc_field_flag(p, "coordinate_transformation_mode", true));
    ((tc_crop_params *)params)->nan_without_samples = true;
    return tc_check_plugin_version(p, 2);
}

/* Its maximum is that of the samples, where ONNX's is that of their terms. */
static tc_status parse_mmcv(tc_parse *p, void *params) {
    tc_crop_params *crop = params;
    const bool mean = tc_attribute_choice(p, "mode", TC_CHOICES("avg", "max")) == 0;
    parse_one_map(p, crop, true, tc_field_flag(p, "aligned", true));
    crop->reduction = mean ? TC_CROP_MEAN : TC_CROP_MAX;
    crop->led_by_image = true;
    return TERCEL_OK;
}

static tc_status parse_rotated(tc_parse *p, void *params) {
    tc_crop_params *crop = params;
    parse_one_map(p, crop, true, tc_field_flag(p, "aligned", true));
    crop->kind = TC_CROP_ROTATED;
    crop->clockwise = tc_field_flag(p, "clockwise", false);
    crop->led_by_image = true;
    return TERCEL_OK;
}

static tc_status parse_pool(tc_parse *p, void *params) {
    tc_crop_params *crop = params;
    tc_require_attribute(p, "pooled_shape");
    crop->kind = TC_CROP_PIXELS;
    crop->rounding = TC_CROP_HALF_UP;
    crop->led_by_image = true;
    for (size_t k = 0; k < 2; k++)
        crop->cells[k] = tc_field_item(p, "pooled_shape", k, 1, 1, TC_CROP_LONGEST);
    crop->scales[0] = tc_attribute_float(p, "spatial_scale", 1);
    return TERCEL_OK;
}

static tc_status infer(const tc_call *call) {
    return tc_crop_infer_indexed(call, call->params);
}

static tc_status parse_pyramid(tc_parse *p, void *params) {
    tc_crop_params *crop = params;
    const bool legacy = tc_field_flag(p, "legacy", false);
    if (legacy)
        TC_IGNORE_ATTRIBUTES(p, "roi_coords_transform", "sampling_ratio", "roi_coords_swap",
                             "roi_coords_absolute", "roi_coords_plusone");
    const int32_t transform = legacy ? -1 : tc_field_int(p, "roi_coords_transform", 2, -1, 2);
    const float side = (float)tc_field_int(p, "fpn_scale", 224, 1, INT32_MAX);
    crop->kind = TC_CROP_PYRAMID;
    crop->reduction = TC_CROP_MEAN;
    for (size_t k = 0; k < 2; k++) {
        crop->cells[k] = tc_field_int(p, "pooled_size", 7, 1, TC_CROP_LONGEST);
        crop->image_size[k] = tc_field_item(p, "image_size", k, 1024, 1, TC_CROP_LONGEST);
    }
    crop->samples = legacy ? 1 : tc_field_int(p, "sampling_ratio", 0, 0, TC_CROP_MOST_SAMPLES);
    crop->y_first = legacy || tc_field_flag(p, "roi_coords_swap", false);
    crop->absolute = !legacy && tc_field_flag(p, "roi_coords_absolute", true);
    crop->plus_one = !legacy && tc_field_flag(p, "roi_coords_plusone", false);
    crop->corner_to_corner = transform == -1;
    crop->sample_offset = transform >= 1 ? 0.5F : 0;
    crop->shift = transform == 2 ? 0.5F : 0;
    const float image_area = (float)crop->image_size[0] * (float)crop->image_size[1];
    crop->first_level_area =
        legacy ? 224.0F * 224 / (8 * 1024 * 1024) : side * side / (4 * image_area);
    return tc_check_plugin_version(p, 1);
}

static tc_status infer_pyramid(const tc_call *call) {
    const tc_tensor *rois = call->inputs[0], *finest = call->inputs[1];
    TC_TRY(tc_expect_type(rois, "rois", TC_FLOATS));
    TC_TRY(tc_expect_rank(rois, "rois", 3, 3));
    const int64_t batch = rois->shape.dims[0], regions = rois->shape.dims[1];
    TC_TRY(tc_expect_shape(rois, "rois", TC_SHAPE(batch, regions, 4)));
    static const char *const names[] = {"P2", "P3", "P4", "P5"};
    for (size_t level = 0; level < TC_PYRAMID_LEVELS; level++) {
        const tc_tensor *map = call->inputs[1 + level];
        const int64_t *dims = map->shape.dims;
        TC_TRY(tc_crop_check_map(map, names[level], batch * regions));
        TC_TRY(tc_expect_same_type(map, names[level], finest->type));
        TC_TRY(tc_expect_shape(map, names[level],
                               TC_SHAPE(batch, finest->shape.dims[1], dims[2], dims[3])));
    }
    const int32_t side = ((const tc_crop_params *)call->params)->cells[0];
    tc_set_output(call, 0, finest->type,
                  TC_SHAPE(batch, regions, finest->shape.dims[1], side, side));
    return TERCEL_OK;
}

#define MAPS_FIRST(inputs)                                                                         \
    { (inputs)[1], (inputs)[0], [TC_CROP_COARSER] = (inputs)[2], (inputs)[3], (inputs)[4] }

static tc_status run_pyramid(const tc_call *call) {
    return tc_crop_reference(call, call->params, (const tc_tensor *[])MAPS_FIRST(call->inputs));
}

static tc_status expand_pyramid(tc_builder *b, const tc_site *site) {
    tc_value *crops = tc_emit_crop(b, site->params, (tc_value *[])MAPS_FIRST(site->inputs));
    site->outputs[0] = tc_crop_by_image(b, crops, site->inputs[0]);
    return TERCEL_OK;
}

#define INDEXED(domain, name, opset, input_count, ...)                                             \
    TC_OPERATOR(domain, name, .since = (opset), .inputs = {input_count, input_count},              \
                .outputs = {1, 1}, .params_size = sizeof(tc_crop_params), .infer = infer,          \
                .run = tc_crop_run, .expand = tc_crop_expand, __VA_ARGS__)

INDEXED(ONNX, RoiAlign, 10, 3, .parse = parse_onnx);
INDEXED(ONNX, MaxRoiPool, 1, 2, .parse = parse_pool);
INDEXED(TRT, ROIAlign_TRT, 0, 3, .parse = parse_plugin, .lower = tc_lower_roi_align);
INDEXED(MM, MMCVRoiAlign, 0, 2, .parse = parse_mmcv, .lower = tc_lower_roi_align,
        .lowered_opset = TC_HALF_PIXEL_OPSET);
INDEXED(MM, MMCVRoIAlignRotated, 0, 2, .parse = parse_rotated, .lower = tc_lower_roi_align);
TC_OPERATOR(TRT, PyramidROIAlign_TRT, .inputs = {5, 5}, .outputs = {1, 1},
            .params_size = sizeof(tc_crop_params), .parse = parse_pyramid, .infer = infer_pyramid,
            .run = run_pyramid, .expand = expand_pyramid);
