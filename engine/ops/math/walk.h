/* How reference kernels step through tensors: along broadcast operands, or along one axis. */
#pragma once

#include "engine/base/tensor.h"

enum { TC_WALK_OPERANDS = 3 };

/* Visits each position of a shape in row-major order, and with it the element of each operand that
 * broadcasts there:
 *     for (tc_walk w = TC_WALK(&y->shape, a, b); !w.done; tc_walk_next(&w))
 *         y[w.position] = a[w.at[0]] + b[w.at[1]]; */
typedef struct tc_walk {
    bool done;
    int64_t position, at[TC_WALK_OPERANDS];
    int64_t row_end, row_length, step[TC_WALK_OPERANDS];
    tc_shape rows;
    int64_t index[TC_MAX_RANK], strides[TC_WALK_OPERANDS][TC_MAX_RANK];
} tc_walk;

/* Operands may be NULL. */
tc_walk tc_walk_start(const tc_shape *shape, const tc_tensor *const *operands);
#define TC_WALK(shape, ...)                                                                        \
    tc_walk_start((shape), (const tc_tensor *[TC_WALK_OPERANDS]){__VA_ARGS__})

void tc_walk_next_row(tc_walk *walk);

static inline void tc_walk_next(tc_walk *walk) {
    for (int i = 0; i < TC_WALK_OPERANDS; i++) walk->at[i] += walk->step[i];
    if (++walk->position == walk->row_end) tc_walk_next_row(walk);
}

/* From the start of one row to the start of the next. */
static inline void tc_walk_skip_row(tc_walk *walk) {
    walk->position = walk->row_end;
    tc_walk_next_row(walk);
}

/* A tensor seen as `count` lanes of `length` elements that lie `stride` apart. */
typedef struct tc_lanes {
    int64_t count, length, stride;
} tc_lanes;

/* The lanes that run along the axes [first, end). */
static inline tc_lanes tc_lanes_along(const tc_shape *shape, int first, int end) {
    const int64_t stride = tc_shape_span(shape, end, shape->rank);
    return (tc_lanes){tc_shape_span(shape, 0, first) * stride, tc_shape_span(shape, first, end),
                      stride};
}

static inline int64_t tc_lane_start(const tc_lanes *lanes, int64_t lane) {
    return lane / lanes->stride * lanes->length * lanes->stride + lane % lanes->stride;
}
