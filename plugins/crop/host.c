/* The shape rules that the region operators share, and the primitive that they expand to. */
#include "plugins/crop/host.h"

#include "engine/graph/builder.h"
#include "plugins/crop/geometry.h"

#include <inttypes.h>

void tc_crop_set_grid(tc_crop_params *crop, int32_t height, int32_t width) {
    crop->y_first = true;
    crop->cells[0] = height;
    crop->cells[1] = width;
    for (int k = 0; k < 2; k++)
        crop->window[k] =
            (tc_crop_window){.points = crop->cells[k], .size = 1, .stride = 1, .pad = 0};
}

tc_status tc_crop_check_map(const tc_tensor *map, const char *what, int64_t regions) {
    TC_TRY(tc_expect_type(map, what, TC_FLOATS));
    TC_TRY(tc_expect_rank(map, what, 4, 4));
    const int64_t *dims = map->shape.dims;
    TC_REQUIRE(regions == 0 || (dims[0] > 0 && dims[2] > 0 && dims[3] > 0),
               "%s is %s, which has no pixel for the regions to read", what, TC_TENSOR_TEXT(map));
    if (dims[2] > TC_CROP_LONGEST || dims[3] > TC_CROP_LONGEST)
        return TC_UNSUPPORTED("%s is %s, but a side may be at most %d", what, TC_TENSOR_TEXT(map),
                              TC_CROP_LONGEST);
    return TERCEL_OK;
}

tc_status tc_crop_infer_indexed(const tc_call *call, const tc_crop_params *crop) {
    const tc_tensor *x = call->inputs[TC_CROP_X], *rois = call->inputs[TC_CROP_ROIS];
    const tc_tensor *images = tc_input(call, TC_CROP_IMAGES);
    TC_TRY(tc_expect_type(rois, "rois", TC_FLOATS));
    TC_TRY(tc_expect_rank(rois, "rois", 2, 2));
    const int64_t regions = rois->shape.dims[0];
    TC_TRY(tc_expect_shape(rois, "rois", TC_SHAPE(regions, tc_crop_roi_columns(crop))));
    TC_TRY(tc_expect_type(images, "batch_indices", TC_INTEGERS));
    TC_TRY(tc_expect_shape(images, "batch_indices", TC_SHAPE(regions)));
    TC_TRY(tc_crop_check_map(x, "X", regions));
    tc_set_output(call, 0, x->type,
                  TC_SHAPE(regions, x->shape.dims[1], crop->cells[0], crop->cells[1]));
    return TERCEL_OK;
}

tc_status tc_crop_check_image(int64_t region, int64_t image, int64_t batch) {
    TC_REQUIRE(image >= 0 && image < batch,
               "region %" PRId64 " has the batch index %" PRId64
               ", which is out of range for a batch of %" PRId64,
               region, image, batch);
    return TERCEL_OK;
}

tc_value *tc_emit_crop(tc_builder *b, const tc_crop_params *crop,
                       tc_value *const inputs[TC_CROP_INPUTS]) {
    if (inputs[TC_CROP_X]->tensor.type != TERCEL_FLOAT32) return NULL;
    tc_value *operands[TC_CROP_INPUTS] = {tc_emit_channels_last(b, inputs[TC_CROP_X])};
    for (int i = TC_CROP_COARSER; i < TC_CROP_INPUTS && inputs[i]; i++)
        operands[i] = tc_emit_channels_last(b, inputs[i]);
    tc_value *rois = tc_emit_cast(b, inputs[TC_CROP_ROIS], TERCEL_FLOAT32);
    const int64_t columns = tc_crop_roi_columns(crop), regions = tc_count(&rois->tensor) / columns;
    operands[TC_CROP_ROIS] = tc_emit_reshape(b, rois, TC_SHAPE(regions, columns));
    tc_value *images = inputs[TC_CROP_IMAGES];
    if (images && images->tensor.type != TERCEL_INT32)
        images = tc_emit_cast(b, images, TERCEL_INT64);
    operands[TC_CROP_IMAGES] = images;
    if (inputs[TC_CROP_LEVELS])
        operands[TC_CROP_LEVELS] = tc_emit_cast(b, inputs[TC_CROP_LEVELS], TERCEL_INT64);
    tc_crop_params placed = *crop;
    if (!images && !crop->led_by_image)
        placed.regions_per_image = regions / inputs[TC_CROP_X]->tensor.shape.dims[0];
    return tc_emit_channels_first(b, tc_emit(b, TC_PRIM_Crop, &placed, operands, TC_CROP_INPUTS));
}

tc_value *tc_crop_by_image(tc_builder *b, tc_value *crops, const tc_value *rois) {
    if (!crops) return NULL;
    const int64_t *outer = rois->tensor.shape.dims, *inner = crops->tensor.shape.dims;
    return tc_emit_reshape(b, crops, TC_SHAPE(outer[0], outer[1], inner[1], inner[2], inner[3]));
}

tc_status tc_crop_run(const tc_call *call) {
    const tc_tensor *const inputs[TC_CROP_INPUTS] = {call->inputs[0], call->inputs[1],
                                                     tc_input(call, 2)};
    return tc_crop_reference(call, call->params, inputs);
}

tc_status tc_crop_expand(tc_builder *b, const tc_site *site) {
    tc_value *const inputs[TC_CROP_INPUTS] = {site->inputs[0], site->inputs[1],
                                              tc_site_input(site, 2)};
    site->outputs[0] = tc_emit_crop(b, site->params, inputs);
    return TERCEL_OK;
}

static tc_status infer_primitive(const tc_call *call) {
    const tc_crop_params *crop = call->params;
    const tc_tensor *x = call->inputs[TC_CROP_X];
    tc_set_output(call, 0, x->type,
                  TC_SHAPE(call->inputs[TC_CROP_ROIS]->shape.dims[0], crop->cells[0],
                           crop->cells[1], tc_shape_last(&x->shape)));
    return TERCEL_OK;
}

TC_OPERATOR(PRIM, Crop, .inputs = {2, TC_CROP_INPUTS}, .outputs = {1, 1},
            .params_size = sizeof(tc_crop_params), .infer = infer_primitive);
