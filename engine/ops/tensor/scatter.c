/* ScatterElements, its old name Scatter, ScatterND and TensorScatter. */
#include "engine/graph/builder.h"
#include "engine/graph/primitives/primitives.h"
#include "engine/ops/tensor/axes.h"
#include "engine/ops/tensor/indexing.h"

static tc_status parse_axis(tc_parse *p, void *params) {
    ((tc_scatter_params *)params)->axis = tc_attribute_int(p, "axis", 0);
    return TERCEL_OK;
}

static tc_status parse_reduction(tc_parse *p, void *params) {
    ((tc_scatter_params *)params)->reduction = (tc_scatter_reduction)tc_attribute_choice(
        p, "reduction", TC_CHOICES("none", "add", "mul", "max", "min", "mean"));
    return TERCEL_OK;
}

static tc_status parse_elements(tc_parse *p, void *params) {
    TC_TRY(parse_axis(p, params));
    return parse_reduction(p, params);
}

static tc_status check_updates(const tc_call *call, tc_shape expected) {
    const tc_scatter_reduction reduction = ((const tc_scatter_params *)call->params)->reduction;
    const unsigned combined = reduction == TC_SCATTER_MEAN ? TC_NUMBERS : TC_SCALARS;
    TC_TRY(tc_expect_type(call->inputs[0], "data",
                          reduction == TC_SCATTER_REPLACE ? TC_ELEMENTS : combined));
    TC_TRY(tc_expect_same_type(call->inputs[2], "updates", call->inputs[0]->type));
    TC_TRY(tc_expect_shape(call->inputs[2], "updates", expected));
    return tc_infer_like_input(call);
}

static tc_status infer_scatter_elements(const tc_call *call) {
    TC_TRY(tc_check_element_indices(call, ((const tc_scatter_params *)call->params)->axis));
    return check_updates(call, call->inputs[1]->shape);
}

static tc_status infer_scatter_nd(const tc_call *call) {
    tc_shape selected;
    TC_TRY(tc_check_tuple_indices(call, 0, &selected));
    return check_updates(call, selected);
}

static void combine_reals(tc_scatter_reduction reduction, const tc_tensor *y, int64_t to,
                          const tc_tensor *updates, int64_t from, int64_t length) {
    static const tc_opcode opcodes[] = {TC_COPY, TC_ADD, TC_MULTIPLY, TC_MAXIMUM, TC_MINIMUM};
    for (int64_t i = 0; i < length; i++)
        tc_set_real(y, to + i,
                    tc_apply_opcode(opcodes[reduction], tc_real_at(y, to + i),
                                    tc_real_at(updates, from + i), 0, 0));
}

static void combine_integers(tc_scatter_reduction reduction, const tc_tensor *y, int64_t to,
                             const tc_tensor *updates, int64_t from, int64_t length) {
    for (int64_t i = 0; i < length; i++) {
        const uint64_t a = tc_integer_at(y, to + i), b = tc_integer_at(updates, from + i);
        const bool less = y->type == TERCEL_UINT64 ? a < b : (int64_t)a < (int64_t)b;
        const uint64_t results[] = {b, a + b, a * b, less ? b : a, less ? a : b};
        tc_set_integer(y, to + i, (int64_t)results[reduction]);
    }
}

__extension__ typedef __int128 wide_integer;

/* Wide enough that no sum of doubles or of 64-bit integers overflows. */
typedef struct average {
    union {
        long double real;
        wide_integer integer;
    };
    int64_t count;
} average;

static void add_term(average *mean, const tc_tensor *terms, int64_t at) {
    mean->count++;
    if (tc_type_is(terms->type, TC_REALS))
        mean->real += tc_real_at(terms, at);
    else if (terms->type == TERCEL_UINT64)
        mean->integer += (uint64_t)tc_integer_at(terms, at);
    else
        mean->integer += tc_integer_at(terms, at);
}

static void store_average(const average *mean, const tc_tensor *y, int64_t at) {
    if (tc_type_is(y->type, TC_REALS))
        tc_set_real(y, at, (double)(mean->real / mean->count));
    else
        tc_set_integer(y, at,
                       (int64_t)(mean->integer / mean->count - (mean->integer % mean->count < 0)));
}

static tc_status average_updates(const tc_call *call, const tc_selection *selection) {
    const tc_tensor *y = call->outputs[0];
    average *means;
    TC_NEW(means, call->scratch, tc_count(y));
    for (int64_t i = 0; i < selection->count; i++)
        for (int64_t k = 0; k < selection->length; k++)
            add_term(&means[selection->offsets[i] + k], call->inputs[2], i * selection->length + k);
    for (int64_t i = 0; i < tc_count(y); i++) {
        if (means[i].count == 0) continue;
        add_term(&means[i], y, i);
        store_average(&means[i], y, i);
    }
    return TERCEL_OK;
}

static tc_status apply_updates(const tc_call *call, const tc_selection *selection) {
    const tc_scatter_reduction reduction = ((const tc_scatter_params *)call->params)->reduction;
    const tc_tensor *updates = call->inputs[2], *y = call->outputs[0];
    const size_t size = tc_type_size(y->type), block = selection->length * size;
    const bool is_real = tc_type_is(y->type, TC_REALS);
    memcpy(y->data, call->inputs[0]->data, tc_bytes(y));
    if (reduction == TC_SCATTER_MEAN) return average_updates(call, selection);
    for (int64_t i = 0; i < selection->count; i++) {
        const int64_t to = selection->offsets[i];
        if (reduction == TC_SCATTER_REPLACE)
            tc_move_bytes((char *)y->data + to * size, (const char *)updates->data + i * block,
                          block);
        else
            (is_real ? combine_reals : combine_integers)(reduction, y, to, updates,
                                                         i * selection->length, selection->length);
    }
    return TERCEL_OK;
}

static tc_status run_scatter_elements(const tc_call *call) {
    tc_selection selection;
    TC_TRY(tc_select_elements(call, ((const tc_scatter_params *)call->params)->axis, &selection));
    return apply_updates(call, &selection);
}

static tc_status run_scatter_nd(const tc_call *call) {
    tc_selection selection;
    TC_TRY(tc_select_tuples(call, 0, &selection));
    return apply_updates(call, &selection);
}

static tc_status expand_old_scatter(tc_builder *b, const tc_site *site) {
    site->outputs[0] =
        tc_emit(b, TC_ONNX_ScatterElements, site->params, site->inputs, site->input_count);
    return TERCEL_OK;
}

typedef struct cache_params {
    int64_t axis;
    bool circular;
} cache_params;

static tc_status parse_cache(tc_parse *p, void *params) {
    cache_params *cache = params;
    cache->axis = tc_attribute_int(p, "axis", -2);
    cache->circular = tc_attribute_choice(p, "mode", TC_CHOICES("linear", "circular")) == 1;
    return TERCEL_OK;
}

static tc_status infer_cache(const tc_call *call) {
    const tc_tensor *past = call->inputs[0], *update = call->inputs[1];
    int axis;
    TC_TRY(tc_expect_type(past, "past_cache", TC_ELEMENTS));
    TC_TRY(tc_resolve_axis(((const cache_params *)call->params)->axis, past->shape.rank, &axis));
    TC_REQUIRE(axis > 0, "the sequence axis cannot be the batch axis");
    TC_TRY(tc_expect_same_type(update, "update", past->type));
    TC_TRY(tc_expect_rank(update, "update", past->shape.rank, past->shape.rank));
    tc_shape expected = past->shape;
    expected.dims[axis] = TC_MIN(expected.dims[axis], update->shape.dims[axis]);
    TC_TRY(tc_expect_shape(update, "update", expected));
    TC_TRY(tc_expect_type(tc_input(call, 2), "write_indices", TC_INTEGERS));
    TC_TRY(tc_expect_shape(tc_input(call, 2), "write_indices", TC_SHAPE(expected.dims[0])));
    return tc_infer_like_input(call);
}

static tc_status run_cache(const tc_call *call) {
    const cache_params *cache = call->params;
    const tc_tensor *update = call->inputs[1], *starts = tc_input(call, 2), *y = call->outputs[0];
    int axis;
    TC_TRY(tc_resolve_axis(cache->axis, y->shape.rank, &axis));
    const int64_t rows = tc_shape_span(&y->shape, 0, axis), per_batch = rows / y->shape.dims[0];
    const int64_t inner = tc_shape_span(&y->shape, axis + 1, y->shape.rank);
    const int64_t room = y->shape.dims[axis], length = update->shape.dims[axis];
    memcpy(y->data, call->inputs[0]->data, tc_bytes(y));
    for (int64_t row = 0; row < rows; row++) {
        int64_t start = starts ? tc_integer_at(starts, row / per_batch) : 0;
        if (cache->circular) start = tc_pad_source(TC_PAD_WRAP, start, room);
        TC_REQUIRE(cache->circular || (start >= 0 && start <= room - length),
                   "%" PRId64 " entries at %" PRId64 " do not fit a cache of %" PRId64, length,
                   start, room);
        for (int64_t i = 0; i < length; i++)
            tc_move_elements(y, (row * room + (start + i) % room) * inner, update,
                             (row * length + i) * inner, inner);
    }
    return TERCEL_OK;
}

#define SCATTER(name, opset, ...)                                                                  \
    TC_OPERATOR(ONNX, name, .since = (opset), .inputs = {3, 3}, .outputs = {1, 1},                 \
                .params_size = sizeof(tc_scatter_params), __VA_ARGS__)

SCATTER(Scatter, 9, .parse = parse_axis, .expand = expand_old_scatter);
SCATTER(ScatterElements, 11, .parse = parse_elements, .infer = infer_scatter_elements,
        .run = run_scatter_elements);
SCATTER(ScatterND, 11, .parse = parse_reduction, .infer = infer_scatter_nd, .run = run_scatter_nd);
TC_OPERATOR(ONNX, TensorScatter, .since = 24, .inputs = {2, 3}, .outputs = {1, 1},
            .params_size = sizeof(cache_params), .parse = parse_cache, .infer = infer_cache,
            .run = run_cache);
