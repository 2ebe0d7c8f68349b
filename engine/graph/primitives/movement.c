/* The primitives that only move data: TC_PRIM_Reshape, TC_PRIM_Copy and TC_PRIM_Pad. */
#include "engine/graph/op.h"
#include "engine/graph/primitives/primitives.h"

#include <string.h>

static tc_status infer_reshape(const tc_call *call) {
    const tc_tensor *x = call->inputs[0];
    tc_set_output(call, 0, x->type, *(const tc_shape *)call->params);
    TC_TRY(tc_tensor_check(call->outputs[0], SIZE_MAX));
    TC_REQUIRE(tc_count(call->outputs[0]) == tc_count(x), "%s cannot be reshaped to %s",
               TC_TENSOR_TEXT(x), TC_SHAPE_TEXT(call->params));
    return TERCEL_OK;
}

static bool copy_stays_inside(const tc_copy_params *copy, const tc_shape *input) {
    for (int axis = 0; axis < input->rank; axis++)
        if (copy->start[axis] < 0 || copy->start[axis] >= input->dims[axis]) return false;
    for (int k = 0; k < copy->shape.rank; k++) {
        if (copy->step[k] == 0) continue;
        const int axis = copy->source[k];
        if (axis >= input->rank || copy->step[k] > input->dims[axis] ||
            copy->step[k] < -input->dims[axis])
            return false;
        const int64_t last = copy->start[axis] + (copy->shape.dims[k] - 1) * copy->step[k];
        if (last < 0 || last >= input->dims[axis]) return false;
    }
    return true;
}

static tc_status infer_copy(const tc_call *call) {
    const tc_copy_params *copy = call->params;
    const tc_tensor *x = call->inputs[0];
    tc_set_output(call, 0, x->type, copy->shape);
    TC_TRY(tc_tensor_check(call->outputs[0], SIZE_MAX));
    TC_REQUIRE(tc_count(call->outputs[0]) == 0 || copy_stays_inside(copy, &x->shape),
               "a part of shape %s lies outside %s", TC_SHAPE_TEXT(&copy->shape),
               TC_TENSOR_TEXT(x));
    return TERCEL_OK;
}

/* Weights are transposed here at load, and a copy of a size known at compile time needs no call. */
static void copy_row(char *target, const char *row, int64_t length, int64_t step, int64_t size) {
    if (size == sizeof(float))
        for (int64_t i = 0; i < length; i++)
            memcpy(target + i * size, row + i * step, sizeof(float));
    else
        for (int64_t i = 0; i < length; i++) memcpy(target + i * size, row + i * step, size);
}

static tc_status run_copy(const tc_call *call) {
    const tc_copy_params *copy = call->params;
    const tc_tensor *x = call->inputs[0];
    const int64_t size = (int64_t)tc_type_size(x->type);
    int64_t strides[1][TC_MAX_RANK], index[TC_MAX_RANK] = {0};
    const char *source = (const char *)x->data + tc_copy_strides(copy, x, strides[0]) * size;
    char *target = call->outputs[0]->data;
    tc_shape rows = copy->shape;
    tc_merge_axes(&rows, strides, 1);
    const int64_t length = rows.dims[--rows.rank], step = strides[0][rows.rank] * size;
    do {
        const char *row = source + tc_index_offset(rows.rank, index, strides[0]) * size;
        copy_row(target, row, length, step, size);
        target += length * size;
    } while (tc_index_next(&rows, index));
    return TERCEL_OK;
}

static tc_status infer_pad(const tc_call *call) {
    const tc_pad_params *pad = call->params;
    const tc_tensor *x = call->inputs[0], *fill = tc_input(call, 1);
    TC_TRY(tc_expect_same_type(fill, "the fill value", x->type));
    TC_REQUIRE(!fill || tc_count(fill) == 1, "the fill value must be one element, but is %s",
               TC_TENSOR_TEXT(fill));
    tc_shape shape = x->shape;
    for (int axis = 0; axis < shape.rank; axis++) {
        int64_t *dim = &shape.dims[axis];
        TC_REQUIRE(!__builtin_add_overflow(*dim, pad->begin[axis], dim) &&
                       !__builtin_add_overflow(*dim, pad->end[axis], dim),
                   "the padded size of axis %d overflows", axis);
        TC_REQUIRE(pad->mode == TC_PAD_CONSTANT || x->shape.dims[axis] > 0 || *dim == 0,
                   "axis %d is empty, so only a constant can pad it", axis);
    }
    tc_set_output(call, 0, x->type, shape);
    return TERCEL_OK;
}

static tc_status run_pad(const tc_call *call) {
    const tc_pad_params *pad = call->params;
    const tc_tensor *x = call->inputs[0], *fill = tc_input(call, 1), *y = call->outputs[0];
    static const char zeros[2 * sizeof(double)];
    const size_t size = tc_type_size(x->type);
    int64_t index[TC_MAX_RANK] = {0};
    char *target = y->data;
    do {
        int64_t offset = 0;
        for (int axis = 0; offset >= 0 && axis < x->shape.rank; axis++) {
            const int64_t dim = x->shape.dims[axis];
            const int64_t at = tc_pad_source(pad->mode, index[axis] - pad->begin[axis], dim);
            offset = at < 0 ? -1 : offset * dim + at;
        }
        const char *outside = fill ? fill->data : zeros;
        memcpy(target, offset < 0 ? outside : (const char *)x->data + offset * size, size);
        target += size;
    } while (tc_index_next(&y->shape, index));
    return TERCEL_OK;
}

TC_OPERATOR(PRIM, Reshape, .inputs = {1, 1}, .outputs = {1, 1}, .params_size = sizeof(tc_shape),
            .infer = infer_reshape);
TC_OPERATOR(PRIM, Copy, .inputs = {1, 1}, .outputs = {1, 1}, .params_size = sizeof(tc_copy_params),
            .infer = infer_copy, .run = run_copy);
TC_OPERATOR(PRIM, Pad, .inputs = {1, 2}, .outputs = {1, 1}, .params_size = sizeof(tc_pad_params),
            .infer = infer_pad, .run = run_pad);
