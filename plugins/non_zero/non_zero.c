/* NonZero, and TC_PRIM_PaddedNonZero, the same with a static shape: a column for every element,
 * and the count of those in use, int64 [1]. Tuned kernels leave spare columns alone. */
#include "plugins/non_zero/non_zero.h"

#include "engine/graph/op.h"

#include <string.h>

static bool is_set(const tc_tensor *x, int64_t index) {
    if (x->type == TERCEL_STRING) return ((const tercel_string *)x->data)[index].size > 0;
    return tc_real_at(x, index) != 0;
}

/* Fills the first columns of `positions` and returns their count. NULL only counts. */
static int64_t list_positions(const tc_tensor *x, const tc_tensor *positions) {
    const int64_t total = tc_count(x);
    int64_t position[TC_MAX_RANK] = {0}, count = 0;
    for (int64_t i = 0; i < total; i++, tc_index_next(&x->shape, position)) {
        if (!is_set(x, i)) continue;
        for (int axis = 0; positions && axis < x->shape.rank; axis++)
            ((int64_t *)positions->data)[axis * positions->shape.dims[1] + count] = position[axis];
        count++;
    }
    return count;
}

static tc_status run(const tc_call *call) {
    const tc_tensor *x = call->inputs[0];
    TC_TRY(tc_expect_type(x, "X", TC_SCALARS | TC_STRINGS));
    tc_set_output(call, 0, TERCEL_INT64, TC_SHAPE(x->shape.rank, list_positions(x, NULL)));
    TC_TRY(tc_allocate_output(call, 0));
    list_positions(x, call->outputs[0]);
    return TERCEL_OK;
}

static bool is_by_row(const tc_call *call) {
    return ((const tc_non_zero_params *)call->params)->by_row;
}

static tc_status infer_padded(const tc_call *call) {
    const tc_tensor *x = call->inputs[0];
    tc_set_output(call, 0, TERCEL_INT64,
                  is_by_row(call) ? x->shape : TC_SHAPE(x->shape.rank, tc_count(x)));
    tc_set_output(call, 1, TERCEL_INT64, TC_SHAPE(is_by_row(call) ? x->shape.dims[0] : 1));
    return tc_expect_type(x, "X", TC_SCALARS | TC_STRINGS);
}

static tc_status run_padded(const tc_call *call) {
    const tc_tensor *positions = call->outputs[0];
    if (tc_count(positions)) memset(positions->data, 0, tc_bytes(positions));
    tc_tensor x = *call->inputs[0], found = *positions;
    if (is_by_row(call)) x.shape = TC_SHAPE(x.shape.dims[1]);
    for (int64_t list = 0; list < tc_count(call->outputs[1]); list++) {
        if (list > 0) {
            x.data = (char *)x.data + tc_bytes(&x);
            found.data = (int64_t *)found.data + tc_count(&x);
        }
        tc_set_integer(call->outputs[1], list, list_positions(&x, &found));
    }
    return TERCEL_OK;
}

TC_OPERATOR(ONNX, NonZero, .since = 9, .inputs = {1, 1}, .outputs = {1, 1}, .run = run);
TC_OPERATOR(PRIM, PaddedNonZero, .inputs = {1, 1}, .outputs = {2, 2},
            .params_size = sizeof(tc_non_zero_params), .infer = infer_padded, .run = run_padded);
