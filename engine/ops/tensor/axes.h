/* Axes, indices and elements, as the operators that move data share them. */
#pragma once

#include "engine/graph/attributes.h"
#include "engine/graph/uniform.h"

#include <inttypes.h>
#include <string.h>

/* A `parse` for tc_axis_params, with 0 as the default. */
tc_status tc_parse_leading_axis(tc_parse *p, void *params);

/* A list attribute with an entry for each of some axes. */
tc_status tc_attribute_per_axis(tc_parse *p, const char *name, tc_shape *list);

/* Makes each axis of the list non-negative, and refuses repeats. */
tc_status tc_resolve_axis_list(tc_shape *axes, int rank);

/* The same, where an empty list stands for the first `count` axes. */
tc_status tc_resolve_axes_or_first(tc_shape *axes, int rank, int count);

/* dims[first, end) of `from`, added to `shape`. */
tc_status tc_shape_extend(tc_shape *shape, const tc_shape *from, int first, int end);

/* Element `at` of an integer tensor, as a position in an axis of `size`; negative ones wrap. */
static inline tc_status tc_position_at(const tc_tensor *indices, int64_t at, int64_t size,
                                       int64_t *position) {
    const int64_t index = indices->type == TERCEL_INT64 ? ((const int64_t *)indices->data)[at]
                                                        : tc_integer_at(indices, at);
    TC_REQUIRE(index >= -size && index < size,
               "index %" PRId64 " is out of range for an axis of size %" PRId64, index, size);
    *position = index < 0 ? index + size : index;
    return TERCEL_OK;
}

/* memcpy() that spares single numbers the call, and takes an empty tensor's NULL. */
static inline void tc_move_bytes(void *target, const void *source, size_t bytes) {
    if (bytes == sizeof(int32_t))
        memcpy(target, source, sizeof(int32_t));
    else if (bytes == sizeof(int64_t))
        memcpy(target, source, sizeof(int64_t));
    else if (bytes > 0)
        memcpy(target, source, bytes);
}

/* Copies `count` elements between tensors of one type. */
static inline void tc_move_elements(const tc_tensor *target, int64_t to, const tc_tensor *source,
                                    int64_t from, int64_t count) {
    const size_t size = tc_type_size(target->type);
    if (count > 0)
        memcpy((char *)target->data + to * size, (const char *)source->data + from * size,
               count * size);
}
