/* ArgMax, ArgMin and TopK. */
#include "engine/graph/attributes.h"
#include "engine/ops/math/params.h"
#include "engine/ops/math/walk.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#define SIGN_BIT (UINT64_C(1) << 63)
#define NAN_KEY UINT64_MAX

/* A number that orders as the element does, so that one comparison serves every type. */
static uint64_t order_key(const tc_tensor *x, bool is_real, int64_t index) {
    if (!is_real)
        return (uint64_t)tc_integer_at(x, index) ^ (x->type == TERCEL_UINT64 ? 0 : SIGN_BIT);
    const double value = tc_real_at(x, index) + 0.0; /* which turns -0 into 0 */
    if (isnan(value)) return NAN_KEY;
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits & SIGN_BIT ? ~bits : bits | SIGN_BIT;
}

static tc_status find_axis(const tc_tensor *x, int64_t given, int *axis) {
    TC_TRY(tc_expect_type(x, "the data", TC_SCALARS));
    return tc_resolve_axis(given, x->shape.rank, axis);
}

static tc_status parse_arg(tc_parse *p, void *params) {
    *(tc_arg_params *)params =
        (tc_arg_params){tc_attribute_int(p, "axis", 0), tc_attribute_flag(p, "keepdims", true),
                        tc_attribute_flag(p, "select_last_index", false)};
    return TERCEL_OK;
}

static tc_status infer_arg(const tc_call *call) {
    const tc_arg_params *arg = call->params;
    const tc_tensor *x = call->inputs[0];
    int axis;
    TC_TRY(find_axis(x, arg->axis, &axis));
    tc_shape shape = {0};
    for (int k = 0; k < x->shape.rank; k++)
        if (k != axis || arg->keep_dims)
            shape.dims[shape.rank++] = k == axis ? 1 : x->shape.dims[k];
    TC_REQUIRE(x->shape.dims[axis] > 0 || tc_shape_count(&shape) == 0,
               "axis %d of %s has no element to choose", axis, TC_TENSOR_TEXT(x));
    tc_set_output(call, 0, TERCEL_INT64, shape);
    return TERCEL_OK;
}

static tc_status run_arg(const tc_call *call) {
    const tc_arg_params *arg = call->params;
    const tc_tensor *x = call->inputs[0];
    const bool largest = *(const bool *)call->op->variant, is_real = tc_type_is(x->type, TC_REALS);
    int axis;
    TC_TRY(find_axis(x, arg->axis, &axis));
    const tc_lanes lanes = tc_lanes_along(&x->shape, axis, axis + 1);
    int64_t *chosen = call->outputs[0]->data;
    for (int64_t lane = 0; lane < lanes.count; lane++) {
        const int64_t start = tc_lane_start(&lanes, lane);
        uint64_t best = 0;
        for (int64_t i = 0; i < lanes.length; i++) {
            uint64_t key = order_key(x, is_real, start + i * lanes.stride);
            if (!largest && !(is_real && key == NAN_KEY)) key = ~key;
            if (i > 0 && (key < best || (key == best && !arg->last))) continue;
            best = key;
            chosen[lane] = i;
        }
    }
    return TERCEL_OK;
}

static tc_status parse_topk(tc_parse *p, void *params) {
    tc_attribute_flag(p, "sorted", true); /* sorting serves either choice */
    *(tc_topk_params *)params =
        (tc_topk_params){tc_attribute_int(p, "axis", -1), tc_attribute_flag(p, "largest", true)};
    if (p->opset >= 10) return TERCEL_OK;
    tc_require_attribute(p, "k");
    tc_attribute_to_input(p, "k", 1);
    return TERCEL_OK;
}

static tc_status infer_topk(const tc_call *call) {
    const tc_tensor *x = call->inputs[0];
    int axis;
    TC_TRY(find_axis(x, ((const tc_topk_params *)call->params)->axis, &axis));
    TC_TRY(tc_expect_type(call->inputs[1], "K", TC_INTEGERS));
    TC_TRY(tc_expect_scalar(call->inputs[1], "K"));
    const int64_t k = tc_integer_at(call->inputs[1], 0);
    TC_REQUIRE(k >= 0 && k <= x->shape.dims[axis],
               "K is %" PRId64 ", but axis %d of %s has %" PRId64 " elements", k, axis,
               TC_TENSOR_TEXT(x), x->shape.dims[axis]);
    tc_shape shape = x->shape;
    shape.dims[axis] = k;
    tc_set_output(call, 0, x->type, shape);
    tc_set_output(call, 1, TERCEL_INT64, shape);
    return TERCEL_OK;
}

typedef struct candidate {
    uint64_t key;
    int64_t index;
} candidate;

static bool is_worse(candidate a, candidate b) {
    return a.key < b.key || (a.key == b.key && a.index > b.index);
}

/* Puts `item` at or below `hole` in a heap whose root is its worst. */
static void sift_down(candidate *heap, int64_t size, int64_t hole, candidate item) {
    for (int64_t child = 2 * hole + 1; child < size; hole = child, child = 2 * hole + 1) {
        if (child + 1 < size && is_worse(heap[child + 1], heap[child])) child++;
        if (!is_worse(heap[child], item)) break;
        heap[hole] = heap[child];
    }
    heap[hole] = item;
}

/* Leaves the k best of a lane in `best`, in order. Most elements cost one comparison. */
static void select_best(const tc_tensor *x, const tc_lanes *lanes, int64_t start, bool largest,
                        candidate *best, int64_t k) {
    const bool is_real = tc_type_is(x->type, TC_REALS);
    const uint64_t flip = largest ? 0 : UINT64_MAX;
    for (int64_t i = k - 1; i >= 0; i--)
        sift_down(best, k, i,
                  (candidate){order_key(x, is_real, start + i * lanes->stride) ^ flip, i});
    for (int64_t i = k; i < lanes->length; i++) {
        const uint64_t key = order_key(x, is_real, start + i * lanes->stride) ^ flip;
        if (key > best[0].key) sift_down(best, k, 0, (candidate){key, i});
    }
    for (int64_t size = k - 1; size > 0; size--) {
        const candidate displaced = best[size];
        best[size] = best[0];
        sift_down(best, size, 0, displaced);
    }
}

static tc_status run_topk(const tc_call *call) {
    const tc_topk_params *topk = call->params;
    const tc_tensor *x = call->inputs[0], *values = call->outputs[0], *indices = tc_output(call, 1);
    int axis;
    TC_TRY(find_axis(x, topk->axis, &axis));
    const tc_lanes from = tc_lanes_along(&x->shape, axis, axis + 1);
    const tc_lanes to = tc_lanes_along(&values->shape, axis, axis + 1);
    const size_t size = tc_type_size(x->type);
    candidate *best;
    TC_NEW(best, call->scratch, to.length);
    for (int64_t lane = 0; lane < from.count; lane++) {
        const int64_t start = tc_lane_start(&from, lane);
        select_best(x, &from, start, topk->largest, best, to.length);
        for (int64_t i = 0, at = tc_lane_start(&to, lane); i < to.length; i++, at += to.stride) {
            memcpy((char *)values->data + at * size,
                   (const char *)x->data + (start + best[i].index * from.stride) * size, size);
            if (indices) ((int64_t *)indices->data)[at] = best[i].index;
        }
    }
    return TERCEL_OK;
}

#define ARG(name, largest)                                                                         \
    TC_OPERATOR(ONNX, name, .since = 1, .inputs = {1, 1}, .outputs = {1, 1},                       \
                .params_size = sizeof(tc_arg_params), .variant = &(const bool){largest},           \
                .parse = parse_arg, .infer = infer_arg, .run = run_arg)

ARG(ArgMax, true);
ARG(ArgMin, false);
TC_OPERATOR(ONNX, TopK, .since = 1, .inputs = {2, 2}, .outputs = {1, 2}, .shape_inputs = TC_BIT(1),
            .params_size = sizeof(tc_topk_params), .parse = parse_topk, .infer = infer_topk,
            .run = run_topk);
