/* The shape rule and the reference kernel of TC_PRIM_FindKeypoints. */
#include "plugins/common/regions.h"
#include "plugins/keypoints/problem.h"

static tc_status infer(const tc_call *call) {
    const tc_tensor *maps = call->inputs[TC_KEYPOINTS_MAPS];
    const tc_tensor *boxes = call->inputs[TC_KEYPOINTS_BOXES];
    TC_TRY(tc_expect_same_type(boxes, "boxes", TERCEL_FLOAT32));
    TC_TRY(tc_expect_rank(boxes, "boxes", 2, 2));
    const int64_t regions = boxes->shape.dims[0];
    TC_TRY(tc_expect_region_rows(boxes, "boxes", regions, 4));
    TC_TRY(tc_expect_region_maps(maps, "heatmaps", regions, TC_KEYPOINTS_AREA));
    const int64_t keypoints = maps->shape.dims[1];
    tc_set_output(call, TC_KEYPOINTS_POINTS, TERCEL_FLOAT32, TC_SHAPE(regions, 3, keypoints));
    tc_set_output(call, TC_KEYPOINTS_SCORES, TERCEL_FLOAT32, TC_SHAPE(regions, keypoints));
    return TERCEL_OK;
}

static tc_status run(const tc_call *call) {
    const tc_keypoints_problem p = tc_keypoints_describe(call->inputs, call->outputs);
    for (int64_t map = 0; map < p.regions * p.keypoints; map++) {
        const tc_heatmap h = tc_heatmap_of(&p, map);
        tc_peak best = tc_heatmap_pixel(&h, 0, 0);
        for (int32_t row = 0; row < h.y.pixels; row++)
            for (int32_t column = 0; column < h.x.pixels; column++)
                best = tc_higher_peak(best, tc_heatmap_pixel(&h, row, column));
        tc_store_peak(&p, map, &h, best);
    }
    return TERCEL_OK;
}

TC_OPERATOR(PRIM, FindKeypoints, .inputs = {TC_KEYPOINTS_INPUTS, TC_KEYPOINTS_INPUTS},
            .outputs = {TC_KEYPOINTS_OUTPUTS, TC_KEYPOINTS_OUTPUTS}, .infer = infer, .run = run);
