/* Describes the operands of TC_PRIM_PasteMasks, for all three backends. */
#pragma once

#include "engine/base/tensor.h"
#include "plugins/paste_masks/paste_masks.h"

static inline tc_paste_problem tc_paste_describe(const tc_tensor *const *inputs,
                                                 const tc_tensor *output) {
    const tc_tensor *masks = inputs[TC_PASTE_MASKS], *boxes = inputs[TC_PASTE_BOXES];
    return (tc_paste_problem){.masks = masks->data,
                              .boxes = boxes->data,
                              .output = output->data,
                              .regions = output->shape.dims[0],
                              .mask_pitch = tc_shape_span(&masks->shape, 1, 4),
                              .box_pitch = boxes->shape.dims[1],
                              .mask_height = (int32_t)masks->shape.dims[2],
                              .mask_width = (int32_t)masks->shape.dims[3],
                              .height = (int32_t)output->shape.dims[1],
                              .width = (int32_t)output->shape.dims[2]};
}
