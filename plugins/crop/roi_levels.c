/* TC_PRIM_RoiAlignLevels, which is one TC_PRIM_Crop with its operands in another order. */
#include "plugins/crop/roi_levels.h"

#include "engine/graph/builder.h"
#include "plugins/common/regions.h"
#include "plugins/crop/host.h"

static tc_status check_maps(const tc_call *call, int64_t regions) {
    const tc_tensor *finest = call->inputs[TC_LEVELS_FIRST_MAP];
    for (size_t i = TC_LEVELS_FIRST_MAP; i < call->input_count; i++) {
        const tc_tensor *map = call->inputs[i];
        const int64_t *dims = map->shape.dims, *first = finest->shape.dims;
        const char *const what = "a level's map";
        TC_TRY(tc_crop_check_map(map, what, regions));
        TC_TRY(tc_expect_same_type(map, what, finest->type));
        TC_TRY(tc_expect_shape(map, what, TC_SHAPE(first[0], first[1], dims[2], dims[3])));
    }
    return TERCEL_OK;
}

static tc_status infer(const tc_call *call) {
    const tc_tensor *rois = call->inputs[TC_LEVELS_ROIS], *levels = call->inputs[TC_LEVELS_LEVELS];
    TC_TRY(tc_expect_type(levels, "levels", TC_INTEGERS));
    TC_TRY(tc_expect_type(rois, "rois", TC_FLOATS));
    TC_TRY(tc_expect_rank(rois, "rois", 2, 2));
    const int64_t regions = rois->shape.dims[0];
    TC_TRY(tc_expect_shape(levels, "levels", TC_SHAPE(regions)));
    TC_TRY(tc_expect_region_rows(rois, "rois", regions, tc_crop_roi_columns(call->params)));
    TC_TRY(check_maps(call, regions));
    const tc_tensor *finest = call->inputs[TC_LEVELS_FIRST_MAP];
    const int32_t *cells = ((const tc_crop_params *)call->params)->cells;
    tc_set_output(call, 0, finest->type,
                  TC_SHAPE(regions, finest->shape.dims[1], cells[0], cells[1]));
    return TERCEL_OK;
}

static int place_in_crop(size_t input) {
    if (input == TC_LEVELS_ROIS) return TC_CROP_ROIS;
    if (input == TC_LEVELS_LEVELS) return TC_CROP_LEVELS;
    return tc_crop_map_input((int)input - TC_LEVELS_FIRST_MAP);
}

static tc_status run(const tc_call *call) {
    const tc_tensor *inputs[TC_CROP_INPUTS] = {0};
    for (size_t i = 0; i < call->input_count; i++) inputs[place_in_crop(i)] = call->inputs[i];
    return tc_crop_reference(call, call->params, inputs);
}

static tc_status expand(tc_builder *b, const tc_site *site) {
    tc_value *inputs[TC_CROP_INPUTS] = {0};
    for (size_t i = 0; i < site->input_count; i++) inputs[place_in_crop(i)] = site->inputs[i];
    inputs[TC_CROP_ROIS] =
        tc_emit_slice(b, site->inputs[TC_LEVELS_ROIS], 1, 0, tc_crop_roi_columns(site->params));
    site->outputs[0] = tc_emit_crop(b, site->params, inputs);
    return TERCEL_OK;
}

TC_OPERATOR(PRIM, RoiAlignLevels, .inputs = {TC_LEVELS_FIRST_MAP + 1, TC_LEVELS_INPUTS},
            .outputs = {1, 1}, .params_size = sizeof(tc_crop_params), .infer = infer, .run = run,
            .expand = expand);
