/* The params of GridSample, which plugins/grid_sample defines and DeformConv emits. */
#pragma once

#include <stdbool.h>

typedef enum tc_grid_padding { TC_GRID_ZEROS, TC_GRID_BORDER, TC_GRID_REFLECTION } tc_grid_padding;

typedef struct tc_grid_sample_params {
    int taps; /* along each axis: 1 is nearest, 2 linear and 4 cubic */
    tc_grid_padding padding;
    bool align_corners;
    bool in_pixels; /* not from -1 to 1, which would round whole positions; no file has this */
} tc_grid_sample_params;
