/* Describes the operands of TC_PRIM_GridSample, for the CPU and for the CUDA library. */
#pragma once

#include "engine/backend/backend.h"
#include "plugins/grid_sample/grid_sample.h"

static inline tc_grid_problem tc_grid_describe(const tc_operands *operands) {
    const tc_tensor *x = operands->inputs[0], *grid = operands->inputs[1];
    const tc_tensor *output = operands->outputs[0];
    tc_grid_problem p;
    memset(&p, 0, sizeof p);
    p.params = *(const tc_grid_sample_params *)operands->params;
    p.element_size = (int)tc_type_size(x->type);
    p.x = x->data;
    p.grid = grid->data;
    p.output = output->data;
    p.height = (int32_t)x->shape.dims[1];
    p.width = (int32_t)x->shape.dims[2];
    p.channels = x->shape.dims[3];
    p.points = tc_shape_span(&grid->shape, 0, 3);
    p.image_points = tc_shape_span(&grid->shape, 1, 3);
    p.x_pitch = tc_pitch(x);
    p.grid_pitch = tc_pitch(grid);
    p.output_pitch = tc_pitch(output);
    return p;
}
