/* A Resize fitted to its input: what its reference kernel and its expansion both start from. */
#pragma once

#include "engine/graph/op.h"
#include "engine/ops/image/resample.h"

typedef struct tc_resize_problem {
    tc_resampling how;
    double extrapolation;
    tc_shape result;
    tc_resized_axis axes[TC_MAX_RANK];
    bool changes[TC_MAX_RANK];
    int change_count;
} tc_resize_problem;

/* Neither tensor may be empty. */
tc_status tc_resize_reference(tc_pool *scratch, const tc_resize_problem *resize, const tc_tensor *x,
                              const tc_tensor *y);

/* Leaves `*y` alone to decline. */
tc_status tc_emit_resizing(tc_builder *b, const tc_resize_problem *resize, tc_value *x,
                           tc_value **y);
