/* Describes the operands of TC_PRIM_FindKeypoints, for all three backends. */
#pragma once

#include "engine/base/tensor.h"
#include "plugins/keypoints/keypoints.h"

static inline tc_keypoints_problem tc_keypoints_describe(const tc_tensor *const *inputs,
                                                         tc_tensor *const *outputs) {
    const tc_tensor *maps = inputs[TC_KEYPOINTS_MAPS], *boxes = inputs[TC_KEYPOINTS_BOXES];
    return (tc_keypoints_problem){.maps = maps->data,
                                  .boxes = boxes->data,
                                  .points = outputs[TC_KEYPOINTS_POINTS]->data,
                                  .scores = outputs[TC_KEYPOINTS_SCORES]->data,
                                  .regions = outputs[TC_KEYPOINTS_POINTS]->shape.dims[0],
                                  .keypoints = maps->shape.dims[1],
                                  .box_pitch = boxes->shape.dims[1],
                                  .height = (int32_t)maps->shape.dims[2],
                                  .width = (int32_t)maps->shape.dims[3]};
}
