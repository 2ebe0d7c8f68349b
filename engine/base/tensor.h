/* Shapes and tensors inside the engine. Every dimension here is concrete. */
#pragma once

#include "engine/base/memory.h"
#include "engine/base/types.h"

enum { TC_MAX_RANK = 10 };

typedef struct tc_shape {
    int rank;
    int64_t dims[TC_MAX_RANK];
} tc_shape;

#define TC_SHAPE(...)                                                                              \
    ((tc_shape){(int)(sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t)), {__VA_ARGS__}})

/* Row-major data that something else owns. Strings and the members of containers (`const
 * tc_tensor *`) are immutable and outlive the run, so their elements are copied like numbers. */
typedef struct tc_tensor {
    tercel_type type;
    tc_shape shape;
    void *data;
    /* Elements from one run of the last axis to the next, or 0 for dense. Only kernels that ask
     * for it ever meet a pitch: it makes a range of channels a view rather than a copy. */
    int64_t pitch;
} tc_tensor;

/* The product of dims[first, end). It cannot overflow in a shape that tc_tensor_check() passed. */
static inline int64_t tc_shape_span(const tc_shape *shape, int first, int end) {
    int64_t count = 1;
    for (int axis = first; axis < end; axis++) count *= shape->dims[axis];
    return count;
}

static inline int64_t tc_shape_count(const tc_shape *shape) {
    return tc_shape_span(shape, 0, shape->rank);
}

static inline int64_t tc_shape_last(const tc_shape *shape) {
    return shape->rank ? shape->dims[shape->rank - 1] : 1;
}

/* For an axis that the shape rule has checked. */
static inline int tc_axis_in(const tc_tensor *tensor, int64_t axis) {
    return (int)(axis < 0 ? axis + tensor->shape.rank : axis);
}

static inline int64_t tc_count(const tc_tensor *tensor) {
    return tc_shape_count(&tensor->shape);
}

static inline size_t tc_bytes(const tc_tensor *tensor) {
    return (size_t)tc_count(tensor) * tc_type_size(tensor->type);
}

static inline int64_t tc_pitch(const tc_tensor *tensor) {
    return tensor->pitch ? tensor->pitch : tc_shape_last(&tensor->shape);
}

static inline double tc_real_at(const tc_tensor *tensor, int64_t index) {
    if (tensor->type == TERCEL_FLOAT32) return ((const float *)tensor->data)[index];
    return tc_load_real(tensor->type, tensor->data, index);
}

static inline int64_t tc_integer_at(const tc_tensor *tensor, int64_t index) {
    return tc_load_integer(tensor->type, tensor->data, index);
}

static inline void tc_set_real(const tc_tensor *tensor, int64_t index, double value) {
    tc_store_real(tensor->type, tensor->data, index, value);
}

static inline void tc_set_integer(const tc_tensor *tensor, int64_t index, int64_t value) {
    tc_store_integer(tensor->type, tensor->data, index, value);
}

bool tc_shape_equal(const tc_shape *a, const tc_shape *b);

/* Fails past TC_MAX_RANK. */
tc_status tc_shape_append(tc_shape *shape, int64_t dim);

/* NumPy's rule. `result` may be one of the operands. */
tc_status tc_shape_broadcast(const tc_shape *a, const tc_shape *b, tc_shape *result);
bool tc_shape_broadcasts_to(const tc_shape *from, const tc_shape *to);

/* Maps an axis in [-rank, rank) to [0, rank). */
tc_status tc_resolve_axis(int64_t axis, int rank, int *resolved);

/* Strides in elements, of a dense shape or of a tensor with its pitch. */
void tc_shape_strides(const tc_shape *shape, int64_t *strides);
void tc_tensor_strides(const tc_tensor *tensor, int64_t *strides);
/* The strides of `tensor` when it is broadcast to `shape`: 0 where it repeats. */
void tc_broadcast_strides(const tc_tensor *tensor, const tc_shape *shape, int64_t *strides);

/* Steps `index` to the next position in row-major order; false after the last. */
bool tc_index_next(const tc_shape *shape, int64_t *index);
int64_t tc_index_offset(int rank, const int64_t *index, const int64_t *strides);

/* Drops axes of size 1 and merges those that are contiguous in each of `count` operands, leaving
 * at least one axis. The same elements are then visited with fewer, longer loops. */
void tc_merge_axes(tc_shape *shape, int64_t (*strides)[TC_MAX_RANK], size_t count);

/* Refuses negative dimensions, sizes that overflow, and more than `max_bytes`. */
tc_status tc_tensor_check(const tc_tensor *tensor, size_t max_bytes);

/* For the model's own tensors. Those that passes make up may have up to TC_MAX_RANK. */
tc_status tc_rank_check(size_t rank, const tercel_limits *limits);

/* Copies the data into `pool`, with everything that strings and containers point to. */
tc_status tc_tensor_clone(tc_pool *pool, const tc_tensor *tensor, tc_tensor *clone);

/* "[1,3,224,224]" and "float32[1,3,224,224]", valid until the end of the full expression. */
typedef struct tc_label {
    char text[32 + 21 * TC_MAX_RANK];
} tc_label;
tc_label tc_shape_label(const tc_shape *shape);
tc_label tc_tensor_label(const tc_tensor *tensor);
#define TC_SHAPE_TEXT(shape) (tc_shape_label(shape).text)
#define TC_TENSOR_TEXT(tensor) (tc_tensor_label(tensor).text)
