/* TC_PRIM_DistinctRegions takes the inputs and parameters of the CropAndResize plugin, and lists
 * its regions without those that repeat the one before, as the padding of an NMS does. */
#include "plugins/crop/distinct_regions.h"

#include "plugins/crop/host.h"

static tc_status infer(const tc_call *call) {
    TC_TRY(tc_crop_infer_by_image(call));
    const tc_tensor *rois = call->inputs[TC_CROP_ROIS];
    const int64_t regions = tc_shape_span(&rois->shape, 0, 2);
    tc_set_output(call, TC_DISTINCT_ROIS, rois->type, TC_SHAPE(regions, 4));
    tc_set_output(call, TC_DISTINCT_IMAGES, TERCEL_INT64, TC_SHAPE(regions));
    tc_set_output(call, TC_DISTINCT_PLACES, TERCEL_INT64, TC_SHAPE(regions));
    tc_set_output(call, TC_DISTINCT_COUNT, TERCEL_INT64, TC_SHAPE(1));
    return TERCEL_OK;
}

static tc_status run(const tc_call *call) {
    const tc_tensor *rois = call->inputs[TC_CROP_ROIS];
    const int64_t per_image = rois->shape.dims[1], regions = rois->shape.dims[0] * per_image;
    const size_t size = 4 * tc_type_size(rois->type);
    char *distinct = call->outputs[TC_DISTINCT_ROIS]->data;
    int64_t *images = call->outputs[TC_DISTINCT_IMAGES]->data;
    int64_t *places = call->outputs[TC_DISTINCT_PLACES]->data, count = 0;
    for (int64_t region = 0; region < regions; region++) {
        const char *roi = (const char *)rois->data + region * size;
        memset(distinct + region * size, 0, size);
        images[region] = 0;
        if (region % per_image == 0 || memcmp(roi, roi - size, size) != 0) {
            memcpy(distinct + count * size, roi, size);
            images[count++] = region / per_image;
        }
        places[region] = count - 1;
    }
    tc_set_integer(call->outputs[TC_DISTINCT_COUNT], 0, count);
    return TERCEL_OK;
}

TC_OPERATOR(PRIM, DistinctRegions, .inputs = {2, 2},
            .outputs = {TC_DISTINCT_OUTPUTS, TC_DISTINCT_OUTPUTS},
            .params_size = sizeof(tc_crop_params), .infer = infer, .run = run);
