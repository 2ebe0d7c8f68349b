/* TC_PRIM_Bound and TC_PRIM_Position. */
#include "engine/graph/primitives/bounded.h"

#include "engine/graph/op.h"
#include "engine/graph/uniform.h"

#include <inttypes.h>
#include <string.h>

/* X as runs of `whole` elements, of which the first `live` are live. */
typedef struct runs {
    int64_t whole, live;
} runs;

static runs find_runs(const tc_call *call) {
    const tc_bound_params *bound = call->params;
    const tc_shape *shape = &call->inputs[TC_BOUND_X]->shape;
    const tc_tensor *count = tc_input(call, TC_BOUND_COUNT);
    if (!count) return (runs){tc_shape_count(shape), tc_shape_count(shape)};
    const int64_t capacity = shape->dims[bound->axis];
    const int64_t inner = tc_shape_span(shape, bound->axis + 1, shape->rank);
    return (runs){capacity * inner,
                  TC_MIN(tc_integer_at(count, 0) * bound->factor, capacity) * inner};
}

static tc_status run_bound(const tc_call *call) {
    const tc_tensor *x = call->inputs[TC_BOUND_X], *fill = tc_input(call, TC_BOUND_FILL);
    const runs r = find_runs(call);
    const size_t size = tc_type_size(x->type), whole = r.whole * size, live = r.live * size;
    char *y = call->outputs[0]->data;
    for (size_t at = 0; at < tc_bytes(x); at += whole) {
        memcpy(y + at, (const char *)x->data + at, live);
        if (fill) tc_repeat_bytes(y + at + live, whole - live, fill->data, tc_bytes(fill));
    }
    return TERCEL_OK;
}

static tc_status infer_position(const tc_call *call) {
    tc_set_output(call, 0, TERCEL_INT64, call->inputs[TC_BOUND_X]->shape);
    return tc_expect_type(call->inputs[TC_BOUND_X], "indices", TC_INTEGERS);
}

static tc_status resolve(const tc_bound_params *bound, int64_t index, int64_t size,
                         int64_t *position) {
    TC_REQUIRE(!bound->is_length || (index >= 0 && index <= size),
               "%" PRId64 " elements are wanted of an axis of size %" PRId64, index, size);
    TC_REQUIRE(bound->is_length || (index >= -size && index < size),
               "index %" PRId64 " is out of range for an axis of size %" PRId64, index, size);
    *position = index < 0 ? index + size : index;
    return TERCEL_OK;
}

static tc_status run_position(const tc_call *call) {
    const tc_tensor *x = call->inputs[TC_BOUND_X], *fill = call->inputs[TC_BOUND_FILL];
    const int64_t *sizes = call->inputs[TC_BOUND_SIZE]->data;
    const int64_t total = tc_count(x), depth = tc_count(call->inputs[TC_BOUND_SIZE]);
    const runs r = find_runs(call);
    int64_t *y = call->outputs[0]->data;
    for (int64_t at = 0; at < total; at += r.whole) {
        for (int64_t i = at; i < at + r.live; i++)
            TC_TRY(resolve(call->params, tc_integer_at(x, i), sizes[depth > 1 ? i % depth : 0],
                           &y[i]));
        if (fill)
            tc_repeat_bytes(y + at + r.live, (r.whole - r.live) * sizeof *y, fill->data,
                            tc_bytes(fill));
    }
    return TERCEL_OK;
}

TC_OPERATOR(PRIM, Bound, .inputs = {2, 3}, .outputs = {1, 1},
            .params_size = sizeof(tc_bound_params), .infer = tc_infer_like_input, .run = run_bound);
TC_OPERATOR(PRIM, Position, .inputs = {1, 4}, .outputs = {1, 1},
            .params_size = sizeof(tc_bound_params), .infer = infer_position, .run = run_position);
