/* What the passes for attention and for deformable attention share. */
#pragma once

#include "engine/graph/primitives/attention.h"
#include "engine/passes/strided.h"

/* The first axes of every tc_strided in those passes. */
enum { TC_AXIS_BATCH, TC_AXIS_HEAD, TC_AXIS_TOKEN, TC_AXIS_ELEMENT };

/* Products and GridSample know only one batch, of all images' heads. A pass tries each way to split
 * it, from the most heads down, and keeps the one that passes the most copies. This gives the next
 * number of heads below `heads`, or 0. Begin with INT64_MAX. */
static inline int64_t tc_fewer_heads(int64_t batch, int64_t heads) {
    enum { MOST_HEADS = 128 };
    heads = TC_MIN(heads - 1, MOST_HEADS);
    while (heads > 0 && batch % heads) heads--;
    return heads;
}

/* Whether 32-bit offsets reach all of the value. */
static inline bool tc_is_addressable(const tc_value *value) {
    return tc_count(&value->tensor) > 0 && tc_count(&value->tensor) <= INT32_MAX / 2;
}

static inline tc_head_layout tc_head_layout_of(const tc_strided *s) {
    return (tc_head_layout){.offset = (int32_t)s->offset,
                            .batch = (int32_t)s->strides[TC_AXIS_BATCH],
                            .head = (int32_t)s->strides[TC_AXIS_HEAD],
                            .token = (int32_t)s->strides[TC_AXIS_TOKEN],
                            .element = (int32_t)s->strides[TC_AXIS_ELEMENT]};
}
