/* Describes the operands of TC_PRIM_Pixels, for the core and for the CUDA library. */
#pragma once

#include "engine/base/tensor.h"
#include "plugins/pixels/pixels.h"

static inline tc_pixels_problem tc_pixels_describe(const void *params, const tc_tensor *table,
                                                   const tc_tensor *output) {
    return (tc_pixels_problem){.params = *(const tc_pixels_params *)params,
                               .sources = table->data,
                               .output = output->data,
                               .frames = output->shape.dims[0],
                               .height = output->shape.dims[1],
                               .width = output->shape.dims[2]};
}
