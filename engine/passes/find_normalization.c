/* Recognises layer, RMS and L2 normalization where a file writes them out in parts, and takes in
 * the scale, bias and activation that follow any normalization. */
#include "engine/ops/math/formula.h"
#include "engine/passes/match.h"
#include "engine/passes/needs.h"
#include "engine/passes/passes.h"

#include <float.h>
#include <math.h>
#include <string.h>

typedef struct norm {
    tc_normalize_params params;
    int axis;           /* the first of those normalized; they run to the last */
    tc_value *x;        /* the input */
    tc_value *centered; /* what is squared: x - mean(x), or x itself */
} norm;

/* The operand of a commutative operation that is not `known`, if the other one is. */
static tc_value *beside(const tc_value *value, tc_opcode code, const tc_value *known) {
    tc_operation o;
    if (!tc_match_opcode(value, code, &o)) return NULL;
    return o.a == known ? o.b : o.b == known ? o.a : NULL;
}

/* ---- Statistics, which have one number for each line ----------------------------------------- */

/* An export may drop the reduced axes and put them back at any point. */
static bool match_step(tc_value *statistic, tc_opcode code, tc_operation *o) {
    return tc_match_opcode(tc_before_reshapes(statistic), code, o);
}

static bool match_guard(tc_value **statistic, tc_opcode code, float *number) {
    tc_value *guarded;
    float found;
    if (!tc_match_with_scalar(tc_before_reshapes(*statistic), code, &guarded, &found) ||
        !(found >= 0 && found <= FLT_MAX))
        return false;
    *statistic = guarded;
    *number = found;
    return true;
}

/* Where(v == 0, 1, v), with which LpNormalization leaves a line of zeros as it is. */
static bool match_spared_zeros(tc_value **statistic) {
    const tc_node *where = tc_made_by(tc_before_reshapes(*statistic), TC_ONNX_Where);
    const tc_node *test = where ? tc_made_by(where->inputs[0], TC_ONNX_Equal) : NULL;
    if (!test || test->inputs[0] != where->inputs[2] || !TC_CONSTANT_IS(test->inputs[1], 0) ||
        !TC_CONSTANT_IS(where->inputs[1], 1))
        return false;
    *statistic = where->inputs[2];
    return true;
}

/* Steps over a lower bound and returns it, or else 0. */
static float skip_lower_bound(tc_value **statistic) {
    tc_operation clamp;
    float bound;
    if (match_guard(statistic, TC_MAXIMUM, &bound)) return bound;
    if (!match_step(*statistic, TC_CLAMP, &clamp) || !(clamp.f.alpha >= 0) ||
        clamp.f.beta != INFINITY)
        return 0;
    *statistic = clamp.a;
    return clamp.f.alpha;
}

/* The sum or mean over the last axes that makes the statistic, or NULL. */
static const tc_node *match_total(tc_value *statistic) {
    const tc_node *node = tc_made_by(tc_before_reshapes(statistic), TC_PRIM_Reduce);
    if (!node) return NULL;
    const tc_reduce_params *reduce = node->params;
    const tc_shape *shape = &node->inputs[0]->tensor.shape;
    const bool adds = reduce->kind == TC_REDUCE_MEAN || reduce->kind == TC_REDUCE_SUM;
    return adds && tc_shape_span(shape, reduce->end, shape->rank) == 1 ? node : NULL;
}

/* What an Expand repeats, or else the value itself. */
static tc_value *before_expansion(tc_value *value) {
    return tc_made_by(value, TC_PRIM_Copy) ? value->producer->inputs[0] : value;
}

/* Whether broadcasting the operand, or expanding it, gives each line of `total` its own number. */
static bool lines_up(const tc_value *operand, const tc_node *total) {
    const tc_shape *shape = &total->inputs[0]->tensor.shape;
    const tc_node *copy = tc_made_by(operand, TC_PRIM_Copy);
    int64_t wanted[TC_MAX_RANK] = {0}, strides[TC_MAX_RANK] = {0};
    tc_broadcast_strides(&total->outputs[0]->tensor, shape, wanted);
    if (copy ? !tc_shape_equal(&operand->tensor.shape, shape) ||
                   tc_copy_strides(copy->params, &copy->inputs[0]->tensor, strides) != 0
             : !tc_shape_broadcasts_to(&operand->tensor.shape, shape))
        return false;
    if (!copy) tc_broadcast_strides(&operand->tensor, shape, strides);
    for (int k = 0; k < shape->rank; k++)
        if (shape->dims[k] > 1 && strides[k] != wanted[k]) return false;
    return true;
}

static bool is_mean_of_lines(tc_value *operand, const tc_value *x, int axis) {
    const tc_node *total = match_total(before_expansion(operand));
    const tc_reduce_params *reduce = total ? total->params : NULL;
    return reduce && reduce->kind == TC_REDUCE_MEAN && reduce->first == axis &&
           total->inputs[0] == x && lines_up(operand, total);
}

/* The root of the mean or sum of squares, with whatever keeps it from zero. `operand` is the form
 * in which it meets the lines. */
static bool match_deviation(tc_value *statistic, const tc_value *operand, norm *n) {
    tc_normalize_params params = {.squares_overflow = true};
    tc_operation root, square, difference;
    params.least = match_spared_zeros(&statistic) ? FLT_MIN : skip_lower_bound(&statistic);
    (void)match_guard(&statistic, TC_ADD, &params.offset);
    if (!match_step(statistic, TC_SQRT, &root) && !match_step(statistic, TC_HALF_POWER, &root))
        return false;
    const float least_root = sqrtf(skip_lower_bound(&root.a));
    if (least_root > 0) params.least = fmaxf(params.least, least_root + params.offset);
    (void)match_guard(&root.a, TC_ADD, &params.epsilon);
    const tc_node *total = match_total(root.a);
    if (!total || !lines_up(operand, total) ||
        !tc_match_opcode(total->inputs[0], TC_MULTIPLY, &square) || square.a != square.b)
        return false;
    const tc_reduce_params *reduce = total->params;
    params.sums = reduce->kind == TC_REDUCE_SUM;
    params.uncentered = !tc_match_opcode(square.a, TC_SUBTRACT, &difference) ||
                        !is_mean_of_lines(difference.b, difference.a, reduce->first);
    *n = (norm){.params = params,
                .axis = reduce->first,
                .x = params.uncentered ? square.a : difference.a,
                .centered = square.a};
    return true;
}

static bool match_inverse_deviation(tc_value *operand, norm *n) {
    tc_value *statistic = before_expansion(operand);
    tc_operation o;
    if (match_step(statistic, TC_RECIPROCAL, &o)) return match_deviation(o.a, operand, n);
    return match_step(statistic, TC_DIVIDE, &o) && TC_CONSTANT_IS(o.a, 1) &&
           match_deviation(o.b, operand, n);
}

static tc_value *emit_norm(tc_builder *b, const norm *n) {
    const tc_shape *shape = &n->x->tensor.shape;
    tc_shape rows = *shape;
    rows.rank = n->axis + 1;
    rows.dims[n->axis] = tc_shape_span(shape, n->axis, shape->rank);
    tc_value *y = TC_EMIT(b, TC_PRIM_Normalize, &n->params, tc_emit_reshape(b, n->x, rows));
    return tc_emit_reshape(b, y, *shape);
}

/* ---- What follows ---------------------------------------------------------------------------- */

/* The normalization without an activation whose result has no other reader, or NULL. */
static const tc_node *match_open_norm(const tc_value *value) {
    while (value->use_count <= 1 && tc_made_by(value, TC_PRIM_Reshape))
        value = value->producer->inputs[0];
    const tc_node *node = value->use_count <= 1 ? tc_made_by(value, TC_PRIM_Normalize) : NULL;
    return node && ((const tc_normalize_params *)node->params)->activation.code == TC_COPY ? node
                                                                                           : NULL;
}

/* Whether broadcasting to `shape` only repeats the constant as a whole. */
static bool fills_last_axes(const tc_tensor *constant, const tc_shape *shape) {
    if (!tc_shape_broadcasts_to(&constant->shape, shape)) return false;
    int first = 0;
    while (first < constant->shape.rank && constant->shape.dims[first] == 1) first++;
    return tc_count(constant) ==
           tc_shape_span(shape, shape->rank - (constant->shape.rank - first), shape->rank);
}

/* A constant that is the same for every row, as one such row. Otherwise NULL. */
static tc_value *emit_row(tc_builder *b, const tc_value *constant, const tc_shape *shape,
                          int64_t length) {
    const tc_tensor *tensor = &constant->tensor;
    const float *numbers = tensor->data;
    const int64_t count = tc_count(tensor);
    if (!constant->constant || !numbers || !fills_last_axes(tensor, shape)) return NULL;
    if (count > length &&
        (count % length != 0 ||
         memcmp(numbers, numbers + length, (size_t)(count - length) * sizeof *numbers) != 0))
        return NULL;
    if (count < length && length % count != 0) return NULL;
    tc_value *row = tc_emit_constant(b, TERCEL_FLOAT32, TC_SHAPE(length), NULL);
    for (int64_t i = 0; b->status == TERCEL_OK && i < length; i++)
        ((float *)row->tensor.data)[i] = numbers[i % count];
    return row;
}

/* A constant factor becomes the scale, and then a constant term the bias. */
static tc_value *absorb_constant(tc_builder *b, tc_opcode code, const tc_value *y,
                                 const tc_value *constant) {
    const tc_node *node = match_open_norm(y);
    if (!node || tc_node_input(node, TC_NORM_BIAS)) return NULL;
    tc_value *x = node->inputs[TC_NORM_X], *scale = tc_node_input(node, TC_NORM_SCALE);
    if (code == TC_MULTIPLY && scale) return NULL;
    tc_value *row = emit_row(b, constant, &y->tensor.shape, tc_shape_last(&x->tensor.shape));
    if (!row) return NULL;
    tc_value *absorbed = code == TC_MULTIPLY
                             ? TC_EMIT(b, TC_PRIM_Normalize, node->params, x, row)
                             : TC_EMIT(b, TC_PRIM_Normalize, node->params, x, scale, row);
    return tc_emit_reshape(b, absorbed, y->tensor.shape);
}

static tc_value *absorb_activation(tc_builder *b, const tc_operation *o,
                                   const tc_device_traits *traits) {
    const tc_node *node = match_open_norm(o->a);
    if (!node || !(traits->fused_activations & TC_OPCODE_BIT(o->f.code))) return NULL;
    tc_normalize_params params = *(const tc_normalize_params *)node->params;
    params.activation = o->f;
    tc_value *y = tc_emit(b, TC_PRIM_Normalize, &params, node->inputs, node->input_count);
    return tc_emit_reshape(b, y, o->a->tensor.shape);
}

/* y `code` operand, for a `y` that has just been emitted. */
static tc_value *emit_after(tc_builder *b, tc_opcode code, tc_value *y, tc_value *operand) {
    tc_value *absorbed = b->status == TERCEL_OK ? absorb_constant(b, code, y, operand) : NULL;
    if (!absorbed) return tc_emit_binary(b, code, y, operand);
    if (b->status == TERCEL_OK) tc_prune(b->graph, y->producer);
    return absorbed;
}

/* ---- The spellings --------------------------------------------------------------------------- */

/* The lines may have been multiplied by their scale already. */
static tc_value *emit_quotient(tc_builder *b, const norm *n, const tc_value *numerator) {
    if (numerator == n->centered) return emit_norm(b, n);
    tc_value *scale = beside(numerator, TC_MULTIPLY, n->centered);
    return scale && scale->constant ? emit_after(b, TC_MULTIPLY, emit_norm(b, n), scale) : NULL;
}

/* TensorFlow's x * f + (bias - mean * f), where f is the scale over the deviation. */
static tc_value *find_shifted_product(tc_builder *b, const tc_value *product,
                                      const tc_value *shift) {
    tc_operation terms, difference, factor;
    norm n;
    if (!tc_match_opcode(product, TC_MULTIPLY, &terms) ||
        !tc_match_opcode(shift, TC_SUBTRACT, &difference) || !difference.a->constant)
        return NULL;
    tc_value *f = beside(difference.b, TC_MULTIPLY, terms.a) ? terms.a : terms.b;
    tc_value *mean = beside(difference.b, TC_MULTIPLY, f);
    if (!mean || !tc_match_opcode(f, TC_MULTIPLY, &factor)) return NULL;
    tc_value *scale = factor.a->constant ? factor.a : factor.b;
    if (!scale->constant || !match_inverse_deviation(beside(f, TC_MULTIPLY, scale), &n) ||
        n.params.uncentered || beside(product, TC_MULTIPLY, f) != n.x ||
        !is_mean_of_lines(mean, n.x, n.axis))
        return NULL;
    return emit_after(b, TC_ADD, emit_after(b, TC_MULTIPLY, emit_norm(b, &n), scale), difference.a);
}

static tc_value *find_in_order(tc_builder *b, tc_opcode code, tc_value *first, tc_value *second) {
    norm n;
    if (second->constant) return absorb_constant(b, code, first, second);
    if (code == TC_ADD) return find_shifted_product(b, first, second);
    return match_inverse_deviation(second, &n) ? emit_quotient(b, &n, first) : NULL;
}

static tc_value *find(tc_builder *b, const tc_node *node, const void *traits) {
    tc_operation o;
    norm n;
    if (!tc_match_operation(node->outputs[0], &o) || (node->needs & TC_NEED_EXACT)) return NULL;
    if (!o.b) return absorb_activation(b, &o, traits);
    if (o.f.code == TC_DIVIDE)
        return match_deviation(before_expansion(o.b), o.b, &n) ? emit_quotient(b, &n, o.a) : NULL;
    if (o.f.code != TC_MULTIPLY && o.f.code != TC_ADD) return NULL;
    tc_value *found = find_in_order(b, o.f.code, o.a, o.b);
    return found ? found : find_in_order(b, o.f.code, o.b, o.a);
}

TC_PASS(tc_find_normalization, graph, traits) {
    return tc_rewrite_nodes(graph, find, traits);
}
