/* The plugins' kinds of RoiAlign as ONNX's own, or as samples that are pooled afterwards. */
#include "engine/graph/lowering.h"
#include "plugins/crop/host.h"

static tc_status emit_roi_align(tc_builder *b, const tc_crop_params *crop, tc_value *maps,
                                tc_value *rois, tc_value *images, tc_value **crops) {
    const bool half_pixel = !crop->at_least_a_pixel,
               has_transform = b->opset >= TC_HALF_PIXEL_OPSET;
    if (half_pixel && !has_transform)
        return TC_UNSUPPORTED("with half-pixel coordinates, its standard form needs opset %d",
                              TC_HALF_PIXEL_OPSET);
    /* Only `half_pixel` lets a region be smaller than a pixel, so its shift is undone. */
    if (half_pixel && crop->shift == 0) rois = TC_SUM(rois, TC_NUMBER(0.5F / crop->scales[0]));
    const char *mode = crop->reduction == TC_CROP_MEAN ? "avg" : "max";
    const char *transform = half_pixel ? "half_pixel" : "output_half_pixel";
    *crops = tc_emit_onnx(
        b, TC_ONNX_RoiAlign,
        TC_ATTRIBUTES(
            TC_STRING("mode", mode), TC_INT("output_height", crop->cells[0]),
            TC_INT("output_width", crop->cells[1]), TC_INT("sampling_ratio", crop->samples),
            TC_FLOAT("spatial_scale", crop->scales[0]),
            TC_STRING(has_transform ? "coordinate_transformation_mode" : NULL, transform)),
        TC_VALUES(maps, rois, images));
    return TERCEL_OK;
}

static tc_status emit_pooled_samples(tc_builder *b, const tc_crop_params *crop, tc_value *maps,
                                     tc_value *rois, tc_value *images, tc_value **crops) {
    if (crop->samples == 0)
        return TC_UNSUPPORTED("it has no standard form with a sampling_ratio of 0");
    tc_crop_params single = *crop;
    single.reduction = TC_CROP_MEAN;
    single.samples = 1;
    for (int k = 0; k < 2; k++)
        TC_REQUIRE(!__builtin_mul_overflow(crop->cells[k], crop->samples, &single.cells[k]),
                   "it has too many samples");
    if (crop->kind == TC_CROP_ROTATED)
        *crops = tc_emit_rotated_samples(b, crop, maps, rois, images);
    else
        TC_TRY(emit_roi_align(b, &single, maps, rois, images, crops));
    const int64_t bin[] = {crop->samples, crop->samples};
    *crops = TC_OP_WITH(b, crop->reduction == TC_CROP_MEAN ? TC_ONNX_AveragePool : TC_ONNX_MaxPool,
                        TC_ATTRIBUTES(TC_INTS("kernel_shape", bin, 2), TC_INTS("strides", bin, 2)),
                        *crops);
    return TERCEL_OK;
}

tc_status tc_emit_standard_bins(tc_builder *b, const tc_crop_params *crop, tc_value *maps,
                                tc_value *rois, tc_value *images, tc_value **crops) {
    if (!images) {
        images = tc_emit_onnx_reshape(b, tc_emit_onnx_slice(b, rois, 1, 0, 1), TC_SHAPE(-1));
        rois = tc_emit_onnx_slice(b, rois, 1, 1, tc_crop_roi_columns(crop));
    }
    const bool pools = crop->kind == TC_CROP_ROTATED || crop->reduction == TC_CROP_MAX;
    return (pools ? emit_pooled_samples : emit_roi_align)(
        b, crop, maps, rois, tc_emit_onnx_cast(b, images, TERCEL_INT64), crops);
}

tc_status tc_lower_roi_align(tc_builder *b, tc_lowering *l) {
    tc_value *crops;
    TC_TRY(tc_emit_standard_bins(b, l->params, l->inputs[TC_CROP_X], l->inputs[TC_CROP_ROIS],
                                 l->inputs[TC_CROP_IMAGES], &crops));
    l->outputs[0] = tc_emit_result(b, l, crops);
    return TERCEL_OK;
}
