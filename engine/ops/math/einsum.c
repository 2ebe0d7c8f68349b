/* Einsum, as transposes, sums and matrix products. Operands are contracted from left to right. */
#include "engine/graph/attributes.h"
#include "engine/ops/math/einsum_equation.h"
#include "engine/ops/math/formula.h"

#include <string.h>

typedef uint64_t label_set;
#define LABEL(label) ((label_set)1 << (label))

/* A tensor with a label on each axis. No axis has size 1, so broadcasting needs no more thought. */
typedef struct term {
    tc_value *value;
    tc_subscripts axes;
} term;

typedef struct einsum {
    tc_builder *b;
    tc_equation equation;
} einsum;

static label_set set_of(const tc_subscripts *axes) {
    label_set set = 0;
    for (int k = 0; k < axes->count; k++) set |= LABEL(axes->labels[k]);
    return set;
}

/* Appends the labels of `from` that are in `set`. The caller knows that they fit. */
static void select_labels(tc_subscripts *to, const tc_subscripts *from, label_set set) {
    for (int k = 0; k < from->count; k++)
        if (set & LABEL(from->labels[k])) to->labels[to->count++] = from->labels[k];
}

static tc_shape shape_of(const einsum *e, const tc_subscripts *axes) {
    tc_shape shape = {axes->count};
    for (int k = 0; k < axes->count; k++) shape.dims[k] = e->equation.sizes[axes->labels[k]];
    return shape;
}

/* For a set that lies within one tensor, so that the product cannot overflow. */
static int64_t size_of(const einsum *e, label_set set) {
    int64_t size = 1;
    for (int label = 0; label < TC_EINSUM_LABELS; label++)
        if (set & LABEL(label)) size *= e->equation.sizes[label];
    return size;
}

static int axis_of(const tc_subscripts *axes, int label) {
    int axis = 0;
    while (axis < axes->count && axes->labels[axis] != label) axis++;
    return axis;
}

static tc_value *arrange(const einsum *e, const term *t, const tc_subscripts *wanted) {
    int order[TC_MAX_RANK] = {0};
    for (int k = 0; k < wanted->count; k++) order[k] = axis_of(&t->axes, wanted->labels[k]);
    return tc_emit_transpose(e->b, t->value, order);
}

/* Moves two axes of one label to the end, where their diagonal is a slice with a step. */
static term take_diagonal(const einsum *e, const term *t, int first, int second) {
    const int label = t->axes.labels[first], last = t->axes.count - 2;
    const int64_t size = e->equation.sizes[label];
    term result = {NULL};
    int order[TC_MAX_RANK] = {0};
    for (int k = 0; k < t->axes.count; k++) {
        if (k == first || k == second) continue;
        order[result.axes.count] = k;
        result.axes.labels[result.axes.count++] = t->axes.labels[k];
    }
    order[last] = first;
    order[last + 1] = second;
    result.axes.labels[result.axes.count++] = label;
    tc_shape shape = shape_of(e, &result.axes);
    tc_copy_params diagonal = tc_copy_whole(&shape);
    diagonal.step[last] = size + 1;
    shape.dims[last] = size * size;
    tc_value *squares = tc_emit_reshape(e->b, tc_emit_transpose(e->b, t->value, order), shape);
    result.value = TC_EMIT(e->b, TC_PRIM_Copy, &diagonal, squares);
    return result;
}

static term make_term(const einsum *e, tc_value *x, const tc_subscripts *subscripts) {
    term t = {NULL};
    for (int k = 0; k < subscripts->count; k++)
        if (x->tensor.shape.dims[k] != 1) t.axes.labels[t.axes.count++] = subscripts->labels[k];
    t.value = tc_emit_reshape(e->b, x, shape_of(e, &t.axes));
    for (int k = 0; k < t.axes.count; k++) {
        const int first = axis_of(&t.axes, t.axes.labels[k]);
        if (first == k) continue;
        t = take_diagonal(e, &t, first, k);
        k = 0;
    }
    return t;
}

static term sum_all_but(const einsum *e, const term *t, label_set kept) {
    int64_t axes[TC_MAX_RANK];
    size_t count = 0;
    for (int k = 0; k < t->axes.count; k++)
        if (!(kept & LABEL(t->axes.labels[k]))) axes[count++] = k;
    if (count == 0) return *t;
    term sum = {TC_OP_WITH(e->b, TC_ONNX_ReduceSum, TC_ATTRIBUTES(TC_INT("keepdims", 0)), t->value,
                           tc_emit_integers(e->b, axes, count))};
    select_labels(&sum.axes, &t->axes, kept);
    return sum;
}

/* Multiplies `right` into `product`, and sums over their labels that are not `needed` later. */
static tc_status contract(const einsum *e, term *product, term right, label_set needed) {
    const term left = sum_all_but(e, product, needed | set_of(&right.axes));
    right = sum_all_but(e, &right, needed | set_of(&left.axes));
    const label_set shared = set_of(&left.axes) & set_of(&right.axes);
    const label_set batch = shared & needed, depth = shared & ~needed;
    const label_set rows = set_of(&left.axes) & ~shared, columns = set_of(&right.axes) & ~shared;
    if (__builtin_popcountll(batch | rows | columns) > TC_MAX_RANK)
        return TC_FAIL(TERCEL_ERROR_LIMIT, "a partial product has more than %d dimensions",
                       TC_MAX_RANK);

    tc_subscripts x_axes = {0};
    select_labels(&x_axes, &left.axes, batch);
    tc_subscripts w_axes = x_axes;
    select_labels(&x_axes, &left.axes, rows);
    product->axes = x_axes;
    select_labels(&x_axes, &left.axes, depth);
    select_labels(&w_axes, &left.axes, depth);
    select_labels(&w_axes, &right.axes, columns);
    select_labels(&product->axes, &right.axes, columns);

    tc_value *x = tc_emit_reshape(e->b, arrange(e, &left, &x_axes),
                                  TC_SHAPE(size_of(e, batch), size_of(e, rows), size_of(e, depth)));
    tc_value *w =
        tc_emit_reshape(e->b, arrange(e, &right, &w_axes),
                        TC_SHAPE(size_of(e, batch), size_of(e, depth), size_of(e, columns)));
    product->value = tc_emit_reshape(e->b, TC_OP(e->b, depth ? TC_ONNX_MatMul : TC_ONNX_Mul, x, w),
                                     shape_of(e, &product->axes));
    return e->b->status;
}

static tc_status emit_einsum(const einsum *e, const tc_site *site) {
    const tc_subscripts *inputs = e->equation.inputs, *output = &e->equation.output;
    label_set *needed_after;
    TC_NEW(needed_after, e->b->graph->pool, site->input_count);
    needed_after[site->input_count - 1] = set_of(output);
    for (size_t i = site->input_count - 1; i > 0; i--)
        needed_after[i - 1] = needed_after[i] | set_of(&inputs[i]);

    term product = make_term(e, site->inputs[0], &inputs[0]);
    for (size_t i = 1; i < site->input_count; i++)
        TC_TRY(contract(e, &product, make_term(e, site->inputs[i], &inputs[i]), needed_after[i]));
    product = sum_all_but(e, &product, set_of(output));
    tc_subscripts order = {0};
    select_labels(&order, output, set_of(&product.axes));
    site->outputs[0] = tc_emit_reshape(e->b, arrange(e, &product, &order), shape_of(e, output));
    return TERCEL_OK;
}

static tc_status expand_einsum(tc_builder *b, const tc_site *site) {
    const char *text = *(const char *const *)site->params;
    const tercel_type type = site->inputs[0]->tensor.type;
    TC_TRY(tc_expect_type(&site->inputs[0]->tensor, "each input", TC_NUMBERS));
    bool is_empty = false;
    for (size_t i = 0; i < site->input_count; i++) {
        TC_REQUIRE(site->inputs[i], "input %zu is required", i);
        TC_TRY(tc_expect_same_type(&site->inputs[i]->tensor, "each input", type));
        is_empty |= tc_count(&site->inputs[i]->tensor) == 0;
    }
    einsum e = {b};
    TC_TRY_IN(tc_resolve_equation(b->graph->pool, text, site, &e.equation), "the equation '%s'",
              text);
    if (!is_empty) return emit_einsum(&e, site);
    site->outputs[0] = tc_emit_constant(b, type, shape_of(&e, &e.equation.output), NULL);
    return TERCEL_OK;
}

static tc_status parse_einsum(tc_parse *p, void *params) {
    tc_require_attribute(p, "equation");
    const char *written = tc_attribute_string(p, "equation", "");
    char *compact;
    TC_NEW(compact, p->graph->pool, strlen(written) + 1);
    *(const char **)params = compact;
    for (; *written; written++)
        if (*written != ' ') *compact++ = *written;
    return TERCEL_OK;
}

TC_OPERATOR(ONNX, Einsum, .since = 12, .inputs = {1, TC_MANY}, .outputs = {1, 1},
            .params_size = sizeof(const char *), .parse = parse_einsum, .expand = expand_einsum);
