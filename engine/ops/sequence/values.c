/* Copies of whole values and of slices along an axis. */
#include "engine/ops/sequence/values.h"

#include <string.h>

tc_status tc_make_output(const tc_call *call, size_t index, tercel_type type, tc_shape shape) {
    tc_set_output(call, index, type, shape);
    return tc_allocate_output(call, index);
}

tc_status tc_copy_to_output(const tc_call *call, size_t index, const tc_tensor *value) {
    if (index >= call->output_count) return TERCEL_OK;
    TC_TRY(tc_make_output(call, index, value->type, value->shape));
    if (tc_bytes(value)) memcpy(call->outputs[index]->data, value->data, tc_bytes(value));
    return TERCEL_OK;
}

tc_status tc_clone_to_output(const tc_call *call, size_t index, const tc_tensor *value) {
    tc_tensor kept = *value;
    if (tc_type_is(value->type, TC_STRINGS | TC_CONTAINERS))
        TC_TRY(tc_tensor_clone(call->payload, value, &kept));
    return tc_copy_to_output(call, index, &kept);
}

tc_status tc_clone_member(tc_pool *pool, const tc_tensor *value, const tc_tensor **member) {
    tc_tensor *clone;
    TC_NEW(clone, pool, 1);
    *member = clone;
    return tc_tensor_clone(pool, value, clone);
}

tc_status tc_shape_insert(tc_shape *shape, int axis, int64_t dim) {
    TC_TRY(tc_shape_append(shape, 0));
    for (int k = shape->rank - 1; k > axis; k--) shape->dims[k] = shape->dims[k - 1];
    shape->dims[axis] = dim;
    return TERCEL_OK;
}

tc_shape tc_shape_without(tc_shape shape, int axis) {
    for (int k = axis + 1; k < shape.rank; k++) shape.dims[k - 1] = shape.dims[k];
    shape.dims[--shape.rank] = 0;
    return shape;
}

/* Bytes from one position of the axis to the next. */
static int64_t slice_bytes(const tc_tensor *tensor, int axis) {
    return tc_shape_span(&tensor->shape, axis + 1, tensor->shape.rank) *
           (int64_t)tc_type_size(tensor->type);
}

void tc_read_slices(const tc_tensor *tensor, int axis, int64_t start, int64_t count, void *dense) {
    const int64_t bytes = slice_bytes(tensor, axis), length = tensor->shape.dims[axis];
    const int64_t rows = bytes && count ? tc_shape_span(&tensor->shape, 0, axis) : 0;
    for (int64_t row = 0; row < rows; row++)
        memcpy((char *)dense + row * count * bytes,
               (const char *)tensor->data + (row * length + start) * bytes, count * bytes);
}

void tc_write_slices(const tc_tensor *tensor, int axis, int64_t start, int64_t count,
                     const void *dense) {
    const int64_t bytes = slice_bytes(tensor, axis), length = tensor->shape.dims[axis];
    const int64_t rows = bytes && count ? tc_shape_span(&tensor->shape, 0, axis) : 0;
    for (int64_t row = 0; row < rows; row++)
        memcpy((char *)tensor->data + (row * length + start) * bytes,
               (const char *)dense + row * count * bytes, count * bytes);
}
