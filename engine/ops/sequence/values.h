/* Handing whole values and slices of them around, for sequence and control-flow operators. */
#pragma once

#include "engine/graph/op.h"

/* Of a sequence or a map. */
static inline const tc_tensor **tc_members(const tc_tensor *container) {
    return container->data;
}

/* Sets a dynamic output's type and shape, and allocates it. */
tc_status tc_make_output(const tc_call *call, size_t index, tercel_type type, tc_shape shape);

/* Makes a dynamic output a copy of `value`, unless the node leaves that output off. The first
 * shares the value's text and members; the second is for those that would not last. */
tc_status tc_copy_to_output(const tc_call *call, size_t index, const tc_tensor *value);
tc_status tc_clone_to_output(const tc_call *call, size_t index, const tc_tensor *value);

/* A deep copy of `value` that can be a member of a container. */
tc_status tc_clone_member(tc_pool *pool, const tc_tensor *value, const tc_tensor **member);

/* `axis` is at most the rank. Fails past TC_MAX_RANK. */
tc_status tc_shape_insert(tc_shape *shape, int axis, int64_t dim);
tc_shape tc_shape_without(tc_shape shape, int axis);

/* Copy positions [start, start + count) of a tensor's axis to and from a dense array. */
void tc_read_slices(const tc_tensor *tensor, int axis, int64_t start, int64_t count, void *dense);
void tc_write_slices(const tc_tensor *tensor, int axis, int64_t start, int64_t count,
                     const void *dense);
