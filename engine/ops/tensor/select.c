/* Compress and Unique, which keep some slices of a tensor: the data decides how many. */
#include "engine/ops/tensor/axes.h"

#include <math.h>

typedef struct select_params {
    bool flattens;
    int64_t axis;
    bool sorted; /* Unique */
} select_params;

/* The input as [outer, count, inner], with `count` slices to choose from. */
typedef struct slices {
    tc_tensor data;
    int axis;
    int64_t outer, count, inner;
} slices;

static tc_status parse_select(tc_parse *p, void *params) {
    *(select_params *)params =
        (select_params){!tc_has_attribute(p, "axis"), tc_attribute_int(p, "axis", 0)};
    return TERCEL_OK;
}

static tc_status parse_unique(tc_parse *p, void *params) {
    TC_TRY(parse_select(p, params));
    ((select_params *)params)->sorted = tc_attribute_flag(p, "sorted", true);
    return TERCEL_OK;
}

static tc_status cut_slices(const tc_call *call, unsigned types, slices *s) {
    const select_params *select = call->params;
    s->data = *call->inputs[0];
    tc_shape *shape = &s->data.shape;
    TC_TRY(tc_expect_type(&s->data, "the input", types));
    if (select->flattens) *shape = TC_SHAPE(tc_shape_count(shape));
    TC_TRY(tc_resolve_axis(select->axis, shape->rank, &s->axis));
    s->outer = tc_shape_span(shape, 0, s->axis);
    s->count = shape->dims[s->axis];
    s->inner = tc_shape_span(shape, s->axis + 1, shape->rank);
    return TERCEL_OK;
}

static tc_status output_slices(const tc_call *call, const slices *s, const int64_t *kept,
                               int64_t count) {
    tc_tensor *y = call->outputs[0];
    tc_set_output(call, 0, s->data.type, s->data.shape);
    y->shape.dims[s->axis] = count;
    TC_TRY(tc_allocate_output(call, 0));
    for (int64_t row = 0; count > 0 && s->inner > 0 && row < s->outer; row++)
        for (int64_t i = 0; i < count; i++)
            tc_move_elements(y, (row * count + i) * s->inner, &s->data,
                             (row * s->count + kept[i]) * s->inner, s->inner);
    return TERCEL_OK;
}

static tc_status run_compress(const tc_call *call) {
    const tc_tensor *condition = call->inputs[1];
    const int64_t length = tc_count(condition);
    slices s;
    int64_t *kept, count = 0;
    TC_TRY(cut_slices(call, TC_ELEMENTS, &s));
    TC_TRY(tc_expect_type(condition, "condition", TC_BOOLS));
    TC_TRY(tc_expect_rank(condition, "condition", 1, 1));
    TC_NEW(kept, call->scratch, (size_t)length);
    for (int64_t i = 0; i < length; i++) {
        if (!((const uint8_t *)condition->data)[i]) continue;
        TC_REQUIRE(i < s.count, "the condition selects slice %" PRId64 " of only %" PRId64, i,
                   s.count);
        kept[count++] = i;
    }
    return output_slices(call, &s, kept, count);
}

#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))

/* NaNs equal each other and come last. */
static int compare_elements(const tc_tensor *x, int64_t i, int64_t j) {
    if (x->type == TERCEL_STRING) {
        const tercel_string *a = (const tercel_string *)x->data + i,
                            *b = (const tercel_string *)x->data + j;
        const int order =
            a->size && b->size ? memcmp(a->data, b->data, TC_MIN(a->size, b->size)) : 0;
        return order ? order : ORDER(a->size, b->size);
    }
    if (tc_type_is(x->type, TC_REALS)) {
        const double a = tc_real_at(x, i), b = tc_real_at(x, j);
        return isnan(a) || isnan(b) ? !isnan(b) - !isnan(a) : ORDER(a, b);
    }
    const int64_t a = tc_integer_at(x, i), b = tc_integer_at(x, j);
    return x->type == TERCEL_UINT64 ? ORDER((uint64_t)a, (uint64_t)b) : ORDER(a, b);
}

static int compare_slices(const slices *s, int64_t i, int64_t j) {
    for (int64_t row = 0; s->inner > 0 && row < s->outer; row++)
        for (int64_t k = 0; k < s->inner; k++) {
            const int64_t at = row * s->count * s->inner + k;
            const int order = compare_elements(&s->data, at + i * s->inner, at + j * s->inner);
            if (order) return order;
        }
    return 0;
}

/* A merge sort, since qsort() is not stable, takes no context, and may call malloc(). */
static void sort_slices(const slices *s, int64_t *order, int64_t *spare, int64_t count) {
    if (count < 2) return;
    const int64_t half = count / 2;
    sort_slices(s, order, spare, half);
    sort_slices(s, order + half, spare, count - half);
    memcpy(spare, order, (size_t)half * sizeof *spare);
    for (int64_t left = 0, right = half, next = 0; left < half; next++) {
        const bool takes_right = right < count && compare_slices(s, order[right], spare[left]) < 0;
        order[next] = takes_right ? order[right++] : spare[left++];
    }
}

static tc_status output_list(const tc_call *call, size_t index, const int64_t *items,
                             int64_t count) {
    if (index >= call->output_count) return TERCEL_OK;
    tc_set_output(call, index, TERCEL_INT64, TC_SHAPE(count));
    TC_TRY(tc_allocate_output(call, index));
    tc_move_bytes(call->outputs[index]->data, items, (size_t)count * sizeof *items);
    return TERCEL_OK;
}

static tc_status run_unique(const tc_call *call) {
    const bool sorted = ((const select_params *)call->params)->sorted;
    slices s;
    TC_TRY(cut_slices(call, TC_SCALARS | TC_STRINGS, &s));
    TC_TRY(tc_tensor_check(&(tc_tensor){TERCEL_INT64, TC_SHAPE(s.count)},
                           call->settings->limits->tensor_bytes));
    int64_t *order = tc_pool_zeroed(call->scratch, (size_t)s.count, 5 * sizeof *order), kinds = 0;
    TC_TRY_MEMORY(order);
    int64_t *leader = order + s.count, *firsts = leader + s.count;
    int64_t *inverse = firsts + s.count, *counts = inverse + s.count;
    for (int64_t i = 0; i < s.count; i++) order[i] = i;
    sort_slices(&s, order, leader, s.count);
    /* The sort is stable, so each run of equal slices is led by its first occurrence. */
    for (int64_t i = 0; i < s.count; i++) {
        const bool repeats = i > 0 && compare_slices(&s, order[i - 1], order[i]) == 0;
        leader[order[i]] = repeats ? leader[order[i - 1]] : order[i];
    }
    for (int64_t i = 0; i < s.count; i++) {
        const int64_t slice = sorted ? order[i] : i;
        if (leader[slice] == slice) firsts[kinds] = slice;
        inverse[slice] = leader[slice] == slice ? kinds++ : inverse[leader[slice]];
        counts[inverse[slice]]++;
    }
    TC_TRY(output_slices(call, &s, firsts, kinds));
    TC_TRY(output_list(call, 1, firsts, kinds));
    TC_TRY(output_list(call, 2, inverse, s.count));
    return output_list(call, 3, counts, kinds);
}

TC_OPERATOR(ONNX, Compress, .since = 9, .inputs = {2, 2}, .outputs = {1, 1},
            .params_size = sizeof(select_params), .parse = parse_select, .run = run_compress);
TC_OPERATOR(ONNX, Unique, .since = 11, .inputs = {1, 1}, .outputs = {1, 4},
            .params_size = sizeof(select_params), .parse = parse_unique, .run = run_unique);
