/* Follows the arithmetic that a graph does on shapes, where some of their sizes depend on data. */
#include "engine/bounds/rules.h"
#include "engine/ops/tensor/axes.h"
#include "engine/passes/match.h"

/* ---- Reading and writing --------------------------------------------------------------------- */

static bool is_short_list(const tc_tensor *tensor) {
    const tercel_type type = tensor->type;
    return (type == TERCEL_INT64 || type == TERCEL_INT32 || type == TERCEL_BOOL) &&
           tc_count(tensor) <= TC_MOST_ELEMENTS;
}

static bool is_known(const tc_bounded *x) {
    return x->elements || (x->value->constant && !x->extents && is_short_list(&x->value->tensor) &&
                           (x->value->tensor.data || tc_count(&x->value->tensor) == 0));
}

tc_status tc_read_sizes(tc_sizes *s, const tc_bounded *x, tc_extents *list) {
    *list = (tc_extents){0};
    if (!x) return TERCEL_OK;
    if (!is_known(x)) return TC_DECLINE("its shape is computed from data");
    list->rank = (int)tc_count(&x->value->tensor);
    for (int i = 0; i < list->rank; i++)
        list->of[i] =
            x->elements ? x->elements[i] : tc_size_fixed(s, tc_integer_at(&x->value->tensor, i));
    return s->b->status;
}

tc_status tc_read_fixed(const tc_bounded *x, tc_shape *list) {
    if (x && (!x->value->constant || x->extents || !x->value->tensor.data))
        return TC_DECLINE("its axes or steps are computed from data");
    return tc_read_integers(x ? &x->value->tensor : NULL, "its axes or steps", list);
}

tc_status tc_read_axes(const tc_bounded *x, int rank, unsigned *axes) {
    tc_shape list;
    TC_TRY(tc_read_fixed(x, &list));
    TC_TRY(tc_resolve_axis_list(&list, rank));
    *axes = 0;
    for (int i = 0; i < list.rank; i++) *axes |= TC_BIT(list.dims[i]);
    return TERCEL_OK;
}

/* What a Min or a Clip with a constant keeps one integer under. */
static int64_t find_limit(const tc_node *maker) {
    const bool clips = tc_node_is(maker, TC_ONNX_Clip);
    int64_t limit = INT32_MAX;
    for (size_t i = clips ? 2 : 0;
         (clips || tc_node_is(maker, TC_ONNX_Min)) && i < maker->input_count; i++) {
        const tc_value *input = maker->inputs[i];
        if (input && input->constant && input->tensor.data && tc_count(&input->tensor) == 1)
            limit = TC_MIN(limit, tc_integer_at(&input->tensor, 0));
    }
    return TC_MAX(limit, 0);
}

/* The list as int64, made once so that all who read it get the same sizes. */
static tc_status read_computed(tc_sizes *s, tc_value *list, tc_size ***elements) {
    tc_builder *b = s->b;
    const int64_t count = tc_count(&list->tensor), limit = find_limit(list->producer);
    tc_value *flat = tc_emit_reshape(b, tc_emit_cast(b, list, TERCEL_INT64), TC_SHAPE(count));
    flat = TC_OP(b, TC_ONNX_Clip, flat, tc_emit_scalar(b, TERCEL_INT64, -INT32_MAX),
                 tc_emit_scalar(b, TERCEL_INT64, (double)limit));
    TC_TRY(b->status);
    TC_NEW(*elements, s->pool, (size_t)count);
    for (int64_t i = 0; i < count; i++)
        (*elements)[i] =
            tc_size_counted(s, tc_emit_slice(b, flat, 0, i, 1), -INT32_MAX, limit, NULL);
    return b->status;
}

tc_status tc_read_any_sizes(tc_sizes *s, const tc_bounded *x, tc_extents *list) {
    if (!x || is_known(x) || x->extents || !is_short_list(&x->value->tensor))
        return tc_read_sizes(s, x, list);
    tc_bounded computed = {tc_before_reshapes(x->value)};
    tc_digest name = {0};
    TC_DIGEST_INTEGERS(&name, (intptr_t)computed.value);
    computed.elements = tc_names_find_digest(&s->lists, name);
    if (!computed.elements) {
        TC_TRY(read_computed(s, computed.value, &computed.elements));
        TC_TRY(tc_names_set_digest(&s->lists, s->pool, name, computed.elements));
    }
    return tc_read_sizes(s, &computed, list);
}

static bool are_fixed(tc_size *const *sizes, int count) {
    for (int i = 0; i < count; i++)
        if (!tc_is_fixed(sizes[i])) return false;
    return true;
}

tc_value *tc_emit_sizes(tc_sizes *s, tc_size *const *sizes, int count) {
    int64_t numbers[TC_MOST_ELEMENTS] = {0};
    tc_value *parts[TC_MOST_ELEMENTS];
    if (are_fixed(sizes, count)) {
        for (int i = 0; i < count; i++) numbers[i] = sizes[i]->offset;
        return tc_emit_integers(s->b, numbers, (size_t)count);
    }
    for (int i = 0; i < count; i++) parts[i] = tc_size_value(s, sizes[i]);
    return count == 1 ? parts[0]
                      : tc_emit(s->b, TC_ONNX_Concat, &(tc_axis_params){0}, parts, (size_t)count);
}

/* The run computes it from the simplified sizes, if anything turns out to read it. */
static tc_status give_elements(tc_carry *c, const tc_extents *list, tercel_type type,
                               tc_shape shape) {
    tc_value *value = tc_emit_cast(c->b, tc_emit_sizes(c->sizes, list->of, list->rank), type);
    c->outputs[0] = (tc_bounded){tc_emit_reshape(c->b, value, shape)};
    if (!are_fixed(list->of, list->rank))
        TC_TRY_MEMORY(c->outputs[0].elements = tc_pool_copy(c->sizes->pool, list->of,
                                                            (size_t)list->rank, sizeof(tc_size *)));
    return c->b->status;
}

tc_status tc_carry_shape(tc_carry *c) {
    const tc_extents all = tc_extents_of(c->sizes, c->inputs[0]);
    const int64_t start = tc_carry_integer(c, "start", 0);
    const int first = (int)(start < 0 ? TC_MAX(start + all.rank, 0) : TC_MIN(start, all.rank));
    tc_extents part = {0};
    TC_TRY(tc_emit_padded(c));
    tc_extents_extend(&part, &all, first, first + (int)tc_count(&c->outputs[0].value->tensor));
    return give_elements(c, &part, TERCEL_INT64, TC_SHAPE(part.rank));
}

tc_status tc_carry_size(tc_carry *c) {
    const tc_extents all = tc_extents_of(c->sizes, c->inputs[0]);
    const tc_extents total = {1, {tc_extents_span(c->sizes, &all, 0, all.rank)}};
    return give_elements(c, &total, TERCEL_INT64, (tc_shape){0});
}

/* ---- Operators that only move elements ------------------------------------------------------- */

static bool moves_elements(const tc_node *node) {
    return tc_node_has_trait(node, TC_OP_RESHAPES) ||
           TC_NODE_IS_ANY(node, TC_ONNX_Gather, TC_ONNX_Slice, TC_ONNX_Concat, TC_ONNX_Transpose,
                          TC_ONNX_Expand);
}

/* The operator itself says where each element goes, when it is folded on their numbers. */
static tc_status follow_movement(tc_carry *c, bool *done) {
    const size_t moved = tc_node_is(c->source, TC_ONNX_Concat) ? c->source->input_count : 1;
    const tercel_type type = c->inputs[0]->value->tensor.type;
    tc_extents all = {0}, part, result = {0};
    for (size_t i = 0; i < moved; i++) {
        TC_TRY(tc_read_sizes(c->sizes, c->inputs[i], &part));
        if (all.rank + part.rank > TC_MOST_ELEMENTS || c->operands[i]->tensor.type != type)
            return TERCEL_OK;
        int64_t numbers[TC_MOST_ELEMENTS];
        for (int k = 0; k < part.rank; k++) numbers[k] = all.rank + k;
        tc_extents_extend(&all, &part, 0, part.rank);
        c->operands[i] = tc_emit_constant(c->b, TERCEL_INT64, *tc_capacity(c->inputs[i]), numbers);
    }
    TC_TRY(tc_emit_padded(c));
    const tc_tensor numbers = c->outputs[0].value->tensor;
    if (!c->outputs[0].value->constant || !is_short_list(&numbers)) return TERCEL_OK;
    for (; result.rank < tc_count(&numbers); result.rank++)
        result.of[result.rank] = all.of[tc_integer_at(&numbers, result.rank)];
    *done = true;
    return give_elements(c, &result, type, numbers.shape);
}

/* ---- Arithmetic ------------------------------------------------------------------------------ */

static tc_size *negation(tc_sizes *s, tc_size *truth) {
    return tc_size_subtract(s, tc_size_fixed(s, 1), truth);
}

static tc_size *difference(tc_sizes *s, tc_size *a, tc_size *b) {
    return tc_size_add(s, tc_size_less(s, a, b), tc_size_less(s, b, a));
}

/* NULL where the algebra has no answer. */
static tc_size *apply_binary(tc_sizes *s, tc_op_id op, tc_size *a, tc_size *b) {
    switch (op) {
    case TC_ONNX_Add:
    case TC_ONNX_ReduceSum: return tc_size_add(s, a, b);
    case TC_ONNX_Sub: return tc_size_subtract(s, a, b);
    case TC_ONNX_Mul:
    case TC_ONNX_ReduceProd: return tc_size_multiply(s, a, b);
    case TC_ONNX_Div:
        return a->least >= 0 && tc_is_fixed(b) && b->offset > 0 ? tc_size_divide(s, a, b->offset)
                                                                : NULL;
    case TC_ONNX_And:
    case TC_ONNX_Min:
    case TC_ONNX_ReduceMin: return tc_size_minimum(s, a, b);
    case TC_ONNX_Or:
    case TC_ONNX_Max:
    case TC_ONNX_ReduceMax: return tc_size_maximum(s, a, b);
    case TC_ONNX_Equal: return negation(s, difference(s, a, b));
    case TC_ONNX_Less: return tc_size_less(s, a, b);
    case TC_ONNX_Greater: return tc_size_less(s, b, a);
    case TC_ONNX_LessOrEqual: return negation(s, tc_size_less(s, b, a));
    case TC_ONNX_GreaterOrEqual: return negation(s, tc_size_less(s, a, b));
    default: return NULL;
    }
}

static tc_size *apply(tc_sizes *s, const tc_node *node, tercel_type result, tc_size *const *x) {
    switch (tc_op_of(node)) {
    case TC_ONNX_Cast:
        return result == TERCEL_BOOL ? difference(s, x[0], tc_size_fixed(s, 0)) : x[0];
    case TC_ONNX_Neg: return tc_size_scale(s, x[0], -1);
    case TC_ONNX_Not: return negation(s, x[0]);
    case TC_ONNX_Where:
        if (x[1] == x[2]) return x[1];
        return tc_is_fixed(x[0]) ? x[x[0]->offset ? 1 : 2] : NULL;
    default: return x[0] && x[1] && !x[2] ? apply_binary(s, tc_op_of(node), x[0], x[1]) : NULL;
    }
}

static bool fits(const tc_size *size, tercel_type type) {
    return size && (type != TERCEL_INT32 || (size->least >= INT32_MIN && size->most <= INT32_MAX));
}

/* Folds the node on stand-ins, for the type and shape of its result. */
static tc_status find_result(tc_carry *c, tc_tensor *result) {
    for (size_t i = 0; i < c->source->input_count; i++) {
        if (!c->inputs[i] || !c->inputs[i]->elements) continue;
        tc_value *one = tc_emit_scalar(c->b, c->operands[i]->tensor.type, 1);
        c->operands[i] = tc_emit_broadcast(c->b, one, *tc_capacity(c->inputs[i]));
    }
    TC_TRY(tc_emit_padded(c));
    *result = c->outputs[0].value->tensor;
    return TERCEL_OK;
}

/* Each input has as many elements as the result, or one. */
static tc_status follow_arithmetic(tc_carry *c, bool *done) {
    enum { MOST_OPERANDS = 3 };
    const size_t count = c->source->input_count;
    tc_tensor y;
    TC_TRY(find_result(c, &y));
    if (count > MOST_OPERANDS || !is_short_list(&y)) return TERCEL_OK;
    tc_extents operands[MOST_OPERANDS], result = {(int)tc_count(&y)};
    for (size_t i = 0; i < count; i++) {
        TC_TRY(tc_read_sizes(c->sizes, c->inputs[i], &operands[i]));
        if (operands[i].rank != 1 && operands[i].rank != result.rank) return TERCEL_OK;
    }
    for (int k = 0; k < result.rank; k++) {
        tc_size *x[MOST_OPERANDS] = {0};
        for (size_t i = 0; i < count; i++) x[i] = operands[i].of[k % operands[i].rank];
        result.of[k] = apply(c->sizes, c->source, y.type, x);
        if (!fits(result.of[k], y.type)) return TERCEL_OK;
    }
    *done = true;
    return give_elements(c, &result, y.type, y.shape);
}

static tc_status follow_reduction(tc_carry *c, bool *done) {
    tc_tensor y;
    tc_extents x;
    TC_TRY(find_result(c, &y));
    TC_TRY(tc_read_sizes(c->sizes, c->inputs[0], &x));
    if (tc_count(&y) != 1 || x.rank == 0) return TERCEL_OK;
    tc_extents total = {1, {x.of[0]}};
    for (int i = 1; i < x.rank; i++)
        total.of[0] = apply_binary(c->sizes, tc_op_of(c->source), total.of[0], x.of[i]);
    *done = fits(total.of[0], y.type);
    return *done ? give_elements(c, &total, y.type, y.shape) : TERCEL_OK;
}

static bool reads_sizes(const tc_carry *c) {
    bool any = false;
    for (size_t i = 0; i < c->source->input_count; i++) {
        if (!c->inputs[i]) continue;
        if (!is_known(c->inputs[i])) return false;
        any |= c->inputs[i]->elements != NULL;
    }
    return any && c->source->output_count == 1;
}

tc_status tc_follow_elements(tc_carry *c, bool *done) {
    const tc_node *node = c->source;
    if (!reads_sizes(c)) return TERCEL_OK;
    if (moves_elements(node))
        TC_TRY(follow_movement(c, done));
    else if (tc_node_has_trait(node, TC_OP_POINTWISE))
        TC_TRY(follow_arithmetic(c, done));
    else if (TC_NODE_IS_ANY(node, TC_ONNX_ReduceSum, TC_ONNX_ReduceProd, TC_ONNX_ReduceMin,
                            TC_ONNX_ReduceMax))
        TC_TRY(follow_reduction(c, done));
    for (size_t i = 0; i < node->input_count; i++)
        if (c->inputs[i]) c->operands[i] = c->inputs[i]->value;
    return TERCEL_OK;
}
