/* The primitives of bounded axes. Such an axis has a fixed size, its capacity, of which only the
 * first positions are live. Their number is computed in the run, and what lies past it is padding,
 * which may hold anything. */
#pragma once

#include "engine/base/tensor.h"

/* The first axis that is longer than 1, or the rank if there is none. */
static inline int tc_leading_axis(const tc_shape *shape) {
    int axis = 0;
    while (axis < shape->rank && shape->dims[axis] == 1) axis++;
    return axis;
}

/* COUNT is one int64. Along `axis`, the first COUNT * `factor` positions of X are live. FILL and
 * SIZE are each one element, or a vector along the last axis. */
enum { TC_BOUND_X, TC_BOUND_COUNT, TC_BOUND_FILL, TC_BOUND_SIZE, TC_BOUND_INPUTS };

/* TC_PRIM_Bound gives X, with FILL in place of its padding. Without FILL it only tells the planner
 * that the padding is not needed, and never becomes a step.
 *
 * TC_PRIM_Position takes indices of any integer type, and gives int64. Each live one must lie in
 * [-SIZE, SIZE), and a negative one has SIZE added. Padding becomes FILL, unchecked. SIZE and FILL
 * are int64. Without COUNT and FILL, all of X is live. */
typedef struct tc_bound_params {
    int axis;
    bool is_length; /* TC_PRIM_Position: X holds numbers of elements, which must lie in [0, SIZE] */
    bool is_spare;  /* no result depends on FILL, which only keeps the readers from failing */
    int64_t factor;
} tc_bound_params;
