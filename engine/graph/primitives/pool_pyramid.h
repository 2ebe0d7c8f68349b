/* TC_PRIM_PoolPyramid (only offered): several max poolings of one image, each with a stride of 1
 * and an output like that image. Output i takes the pixels up to radii[i] away along both axes. */
#pragma once

enum { TC_PYRAMID_LEVELS = 4, TC_PYRAMID_RADIUS = 32 /* the largest */ };

typedef struct tc_pyramid_params {
    int levels;
    int radii[TC_PYRAMID_LEVELS]; /* rising, from 1 on */
} tc_pyramid_params;
