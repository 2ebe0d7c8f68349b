/* Resizing along one axis: which source positions make each target position, and by how much. */
#pragma once

#include "engine/base/tensor.h"

typedef enum tc_interpolation { TC_NEAREST, TC_LINEAR, TC_CUBIC } tc_interpolation;

typedef enum tc_coordinates {
    TC_HALF_PIXEL,
    TC_HALF_PIXEL_SYMMETRIC,
    TC_PYTORCH_HALF_PIXEL,
    TC_ALIGN_CORNERS,
    TC_ASYMMETRIC,
    TC_TF_HALF_PIXEL,
    TC_TF_CROP
} tc_coordinates;

typedef enum tc_nearest_rule {
    TC_HALF_DOWN,
    TC_HALF_UP,
    TC_ALWAYS_DOWN,
    TC_ALWAYS_UP,
    TC_UP_WHEN_SHRINKING /* before opset 11 */
} tc_nearest_rule;

typedef struct tc_resampling {
    tc_interpolation interpolation;
    tc_coordinates coordinates;
    tc_nearest_rule nearest;
    double cubic_a;
    bool antialias, exclude_outside;
} tc_resampling;

typedef struct tc_resized_axis {
    int64_t from, to;
    /* The scale is scaled / unscaled. As a ratio of sizes, it keeps whole positions exact. */
    double scaled, unscaled;
    bool scale_is_given; /* by the input `scales`, and so rounded to float32 */
    double start, end;   /* the region of TC_TF_CROP, from 0 to 1 */
} tc_resized_axis;

/* Target position i sums `width` terms, at [i * width, (i + 1) * width) in both lists. */
typedef struct tc_filter {
    int64_t width;
    int64_t *sources; /* all inside the axis */
    double *weights;
    bool *outside; /* for each target position: it takes the extrapolation value instead */
    bool extrapolates;
} tc_filter;

/* Neither size may be 0. */
tc_status tc_make_filter(tc_pool *pool, const tc_resampling *how, const tc_resized_axis *axis,
                         tc_filter *filter);
