/* Describes the operands of TC_PRIM_Crop, for the CPU and for the CUDA library. */
#pragma once

#include "engine/backend/backend.h"
#include "plugins/crop/crop.h"

static inline tc_crop_problem tc_crop_describe(const tc_operands *operands) {
    tc_crop_problem p;
    memset(&p, 0, sizeof p);
    p.params = *(const tc_crop_params *)operands->params;
    for (int level = 0; level < TC_PYRAMID_LEVELS; level++) {
        const tc_tensor *map = tc_operand(operands, tc_crop_map_input(level));
        if (map)
            p.maps[p.map_count++] = (tc_crop_map){.data = map->data,
                                                  .height = (int32_t)map->shape.dims[1],
                                                  .width = (int32_t)map->shape.dims[2],
                                                  .scale = p.params.scales[level],
                                                  .pitch = tc_pitch(map)};
    }
    const tc_tensor *rois = operands->inputs[TC_CROP_ROIS], *output = operands->outputs[0];
    const tc_tensor *images = tc_operand(operands, TC_CROP_IMAGES);
    const tc_tensor *levels = tc_operand(operands, TC_CROP_LEVELS);
    p.rois = rois->data;
    p.roi_pitch = tc_pitch(rois);
    p.images = images ? images->data : NULL;
    p.levels = levels ? levels->data : NULL;
    p.element_size = (int)tc_type_size(output->type);
    p.index_size = images ? (int)tc_type_size(images->type) : 0;
    p.output = output->data;
    p.output_pitch = tc_pitch(output);
    p.batch = operands->inputs[TC_CROP_X]->shape.dims[0];
    p.regions = output->shape.dims[0];
    p.channels = output->shape.dims[3];
    return p;
}
