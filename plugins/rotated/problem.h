/* Describes the operands of TC_PRIM_DropRotated, for the core and for the CUDA library. */
#pragma once

#include "engine/base/tensor.h"
#include "plugins/rotated/rotated.h"

/* `gaussians` has room for one for each element of the output. */
static inline tc_rotated_problem tc_rotated_describe(const void *params,
                                                     const tc_tensor *const *inputs,
                                                     const tc_tensor *output, void *gaussians) {
    return (tc_rotated_problem){.params = *(const tc_rotated_params *)params,
                                .images = output->shape.dims[0],
                                .box_count = inputs[TC_ROTATED_BOXES]->shape.dims[1],
                                .candidates = output->shape.dims[1],
                                .boxes = inputs[TC_ROTATED_BOXES]->data,
                                .scores = inputs[TC_ROTATED_SCORES]->data,
                                .rows = inputs[TC_ROTATED_ROWS]->data,
                                .classes = inputs[TC_ROTATED_CLASSES]->data,
                                .gaussians = gaussians,
                                .output = output->data};
}
