/* The Reduce operators and the global pools. One kernel and one expansion serve them all. */
#include "engine/ops/math/reduce.h"

#include "engine/graph/attributes.h"
#include "engine/ops/math/formula.h"
#include "engine/ops/math/walk.h"

#include <float.h>
#include <math.h>

static tc_status parse_reduce(tc_parse *p, void *params) {
    *(tc_reduction_params *)params = (tc_reduction_params){
        ((const tc_reduction *)p->node->op->variant)->norm, tc_attribute_flag(p, "keepdims", true),
        tc_attribute_flag(p, "noop_with_empty_axes", false)};
    tc_attribute_to_input(p, "axes", 1);
    return TERCEL_OK;
}

static tc_status parse_global_pool(tc_parse *p, void *params) {
    double norm = ((const tc_reduction *)p->node->op->variant)->norm;
    if (norm != 0) {
        norm = p->opset < 2 ? tc_attribute_float(p, "p", 2) : (double)tc_attribute_int(p, "p", 2);
        TC_REQUIRE(norm > 0, "p must be positive, but is %g", norm);
    }
    *(tc_reduction_params *)params =
        (tc_reduction_params){norm, .keep_dims = true, .spatial = true};
    return TERCEL_OK;
}

typedef struct reduce_shapes {
    bool reduced[TC_MAX_RANK];
    tc_shape kept;   /* with a 1 for each reduced axis */
    tc_shape result; /* the output's */
} reduce_shapes;

static tc_status find_shapes(const tc_reduction_params *params, const tc_tensor *x,
                             const tc_tensor *axes, reduce_shapes *shapes) {
    *shapes = (reduce_shapes){.kept = x->shape};
    if (params->spatial) TC_TRY(tc_expect_rank(x, "X", 2, TC_MAX_RANK));
    tc_shape list;
    TC_TRY(tc_read_integers(axes, "axes", &list));
    for (int i = 0, axis; i < list.rank; i++)
        TC_TRY(tc_resolve_axis(list.dims[i], x->shape.rank, &axis));
    for (int axis = 0; axis < x->shape.rank; axis++) {
        shapes->reduced[axis] = tc_reduces_axis(params, axes, x->shape.rank, axis);
        if (shapes->reduced[axis]) shapes->kept.dims[axis] = 1;
        if (params->keep_dims || !shapes->reduced[axis])
            shapes->result.dims[shapes->result.rank++] = shapes->kept.dims[axis];
    }
    return TERCEL_OK;
}

static bool picks_one(const tc_reduction *row) {
    return row->fold == TC_MINIMUM || row->fold == TC_MAXIMUM;
}

static tc_status infer_reduce(const tc_call *call) {
    const tc_tensor *x = call->inputs[0];
    TC_TRY(tc_expect_type(x, "the data", picks_one(call->op->variant) ? TC_SCALARS : TC_NUMBERS));
    reduce_shapes shapes;
    TC_TRY(find_shapes(call->params, x, tc_input(call, 1), &shapes));
    tc_set_output(call, 0, x->type, shapes.result);
    return TERCEL_OK;
}

/* ---- Reference ------------------------------------------------------------------------------- */

/* `totals` has the kept shape, with data of float64 that this fills. `peaks`, if given, has the
 * elements go through exp(x - peak). */
static void fold_reals(tc_opcode fold, double norm, const double *peaks, const tc_tensor *x,
                       const tc_tensor *totals) {
    double *total = totals->data, identity = fold == TC_MULTIPLY;
    if (fold == TC_MINIMUM || fold == TC_MAXIMUM)
        identity = fold == TC_MINIMUM ? INFINITY : -INFINITY;
    for (int64_t i = 0, count = tc_count(totals); i < count; i++) total[i] = identity;
    for (tc_walk w = TC_WALK(&x->shape, totals); !w.done; tc_walk_next(&w)) {
        double value = tc_real_at(x, w.position);
        if (norm != 0) value = pow(fabs(value), norm);
        if (peaks) value = exp(value - peaks[w.at[0]]);
        total[w.at[0]] = tc_apply_opcode(fold, total[w.at[0]], value, 0, 0);
    }
}

static tc_status reduce_reals(const tc_call *call, const tc_shape *kept) {
    const tc_reduction *row = call->op->variant;
    const double norm = ((const tc_reduction_params *)call->params)->norm;
    const tc_tensor *x = call->inputs[0], *y = call->outputs[0];
    const int64_t count = tc_count(y), length = tc_count(x) / count;
    double *totals, *peaks = NULL;
    TC_NEW(totals, call->scratch, count);
    if (row->exponentiates) {
        TC_NEW(peaks, call->scratch, count);
        fold_reals(TC_MAXIMUM, 0, NULL, x, &(tc_tensor){TERCEL_FLOAT64, *kept, peaks});
        for (int64_t i = 0; i < count; i++)
            if (isinf(peaks[i])) peaks[i] = 0;
    }
    fold_reals(row->fold, norm, peaks, x, &(tc_tensor){TERCEL_FLOAT64, *kept, totals});
    for (int64_t i = 0; i < count; i++) {
        double total = totals[i];
        if (row->finish == TC_FINISH_AVERAGE) total /= (double)length;
        if (row->finish == TC_FINISH_ROOT) total = pow(total, 1 / norm);
        if (row->finish == TC_FINISH_LOGARITHM) total = log(total) + (peaks ? peaks[i] : 0);
        tc_set_real(y, i, total);
    }
    return TERCEL_OK;
}

/* What a fold starts from: for a minimum or maximum, the type's other extreme. */
static uint64_t integer_identity(tc_opcode fold, tercel_type type) {
    if (fold == TC_ADD || fold == TC_MULTIPLY) return fold == TC_MULTIPLY;
    const bool is_signed = tc_type_is(type, TC_SIGNED);
    const uint64_t greatest = UINT64_MAX >> (64 - tc_type_bits(type) + is_signed);
    if (fold == TC_MINIMUM) return greatest;
    return is_signed ? ~greatest : 0;
}

static uint64_t fold_integer(tc_opcode fold, uint64_t total, uint64_t value, bool is_signed) {
    if (fold == TC_ADD) return total + value;
    if (fold == TC_MULTIPLY) return total * value;
    const bool less = is_signed ? (int64_t)value < (int64_t)total : value < total;
    return less == (fold == TC_MINIMUM) ? value : total;
}

static tc_status reduce_integers(const tc_call *call, const tc_shape *kept) {
    const tc_reduction *row = call->op->variant;
    const tc_tensor *x = call->inputs[0], *y = call->outputs[0];
    const bool is_signed = tc_type_is(x->type, TC_SIGNED);
    const int64_t count = tc_count(y);
    const int64_t divisor = row->finish == TC_FINISH_AVERAGE ? TC_MAX(tc_count(x) / count, 1) : 1;
    uint64_t *totals;
    TC_NEW(totals, call->scratch, count);
    for (int64_t i = 0; i < count; i++) totals[i] = integer_identity(row->fold, x->type);
    const tc_tensor result = {TERCEL_UINT64, *kept};
    for (tc_walk w = TC_WALK(&x->shape, &result); !w.done; tc_walk_next(&w)) {
        uint64_t value = (uint64_t)tc_integer_at(x, w.position);
        if (row->norm == 1 && is_signed && (int64_t)value < 0) value = 0 - value;
        if (row->norm == 2) value *= value;
        totals[w.at[0]] = fold_integer(row->fold, totals[w.at[0]], value, is_signed);
    }
    for (int64_t i = 0; i < count; i++)
        tc_set_integer(y, i,
                       is_signed ? (int64_t)totals[i] / divisor
                                 : (int64_t)(totals[i] / (uint64_t)divisor));
    return TERCEL_OK;
}

static tc_status run_reduce(const tc_call *call) {
    const tc_reduction *row = call->op->variant;
    reduce_shapes shapes;
    TC_TRY(find_shapes(call->params, call->inputs[0], tc_input(call, 1), &shapes));
    if (tc_type_is(call->inputs[0]->type, TC_REALS) || row->finish == TC_FINISH_ROOT ||
        row->finish == TC_FINISH_LOGARITHM)
        return reduce_reals(call, &shapes.kept);
    return reduce_integers(call, &shapes.kept);
}

/* ---- Expansion ------------------------------------------------------------------------------- */

/* One primitive for each run of neighbouring axes. */
static tc_value *emit_fold(tc_builder *b, tc_reduce_kind kind, tc_value *x, const bool *reduced) {
    const tc_shape shape = x->tensor.shape;
    for (int end = shape.rank; end > 0; end--) {
        int first = end;
        while (first > 0 && reduced[first - 1]) first--;
        if (tc_shape_span(&shape, first, end) > 1)
            x = TC_EMIT(b, TC_PRIM_Reduce, (&(tc_reduce_params){kind, first, end}), x);
        end = first;
    }
    return x;
}

static tc_value *emit_log_sum_exp(tc_builder *b, tc_value *x, const bool *reduced) {
    tc_value *peak = tc_emit_clamp(b, emit_fold(b, TC_REDUCE_MAX, x, reduced), -FLT_MAX, FLT_MAX);
    tc_value *terms = tc_emit_unary(b, TC_EXP, tc_emit_binary(b, TC_SUBTRACT, x, peak));
    tc_value *total = emit_fold(b, TC_REDUCE_SUM, terms, reduced);
    return tc_emit_binary(b, TC_ADD, tc_emit_unary(b, TC_LOG, total), peak);
}

static tc_value *emit_reduction(tc_builder *b, const tc_reduction *row, double norm, tc_value *x,
                                const bool *reduced) {
    if (row->exponentiates) return emit_log_sum_exp(b, x, reduced);
    if (picks_one(row))
        return emit_fold(b, row->fold == TC_MAXIMUM ? TC_REDUCE_MAX : TC_REDUCE_MIN, x, reduced);
    if (norm != 0 && norm != 2) x = tc_emit_unary(b, TC_ABS, x);
    if (norm != 0 && norm != 1)
        x = TC_OP(b, TC_ONNX_Pow, x, tc_emit_scalar(b, TERCEL_FLOAT32, norm));
    x = emit_fold(b, row->finish == TC_FINISH_AVERAGE ? TC_REDUCE_MEAN : TC_REDUCE_SUM, x, reduced);
    if (row->finish == TC_FINISH_ROOT)
        return TC_OP(b, TC_ONNX_Pow, x, tc_emit_scalar(b, TERCEL_FLOAT32, 1 / norm));
    return row->finish == TC_FINISH_LOGARITHM ? tc_emit_unary(b, TC_LOG, x) : x;
}

static tc_status expand_reduce(tc_builder *b, const tc_site *site) {
    const tc_reduction *row = site->op->variant;
    const tc_reduction_params *params = site->params;
    tc_value *x = site->inputs[0], *axes = tc_site_input(site, 1);
    if (!tc_is_tunable(x)) return TERCEL_OK;
    reduce_shapes shapes;
    TC_TRY(find_shapes(params, &x->tensor, axes ? &axes->tensor : NULL, &shapes));
    tc_value *y;
    if (params->spatial && x->tensor.shape.rank == 4) { /* in the layout of its neighbours */
        static const bool pixels[TC_MAX_RANK] = {false, true, true};
        y = emit_reduction(b, row, params->norm, tc_emit_channels_last(b, x), pixels);
        y = tc_emit_channels_first(b, y);
    } else {
        y = emit_reduction(b, row, params->norm, x, shapes.reduced);
    }
    site->outputs[0] = tc_emit_reshape(b, y, shapes.result);
    return TERCEL_OK;
}

#define REDUCTION(name, most, parser, expansion, ...)                                              \
    TC_OPERATOR(ONNX, name, .since = 1, .inputs = {1, most}, .outputs = {1, 1},                    \
                .shape_inputs = TC_BIT(1), .params_size = sizeof(tc_reduction_params),             \
                .variant = &(const tc_reduction){__VA_ARGS__}, .parse = (parser),                  \
                .infer = infer_reduce, .run = run_reduce, .expand = (expansion))
#define REDUCE(name, ...) REDUCTION(name, 2, parse_reduce, expand_reduce, __VA_ARGS__)
#define GLOBAL_POOL(name, ...) REDUCTION(name, 1, parse_global_pool, expand_reduce, __VA_ARGS__)

REDUCE(ReduceSum, TC_ADD);
REDUCE(ReduceMean, TC_ADD, TC_FINISH_AVERAGE);
REDUCTION(ReduceProd, 2, parse_reduce, NULL, TC_MULTIPLY);
REDUCE(ReduceMax, TC_MAXIMUM);
REDUCE(ReduceMin, TC_MINIMUM);
REDUCE(ReduceL1, TC_ADD, .norm = 1);
REDUCE(ReduceL2, TC_ADD, TC_FINISH_ROOT, .norm = 2);
REDUCE(ReduceSumSquare, TC_ADD, .norm = 2);
REDUCE(ReduceLogSum, TC_ADD, TC_FINISH_LOGARITHM);
REDUCE(ReduceLogSumExp, TC_ADD, TC_FINISH_LOGARITHM, .exponentiates = true);
GLOBAL_POOL(GlobalAveragePool, TC_ADD, TC_FINISH_AVERAGE);
GLOBAL_POOL(GlobalMaxPool, TC_MAXIMUM);
GLOBAL_POOL(GlobalLpPool, TC_ADD, TC_FINISH_ROOT, .norm = 2);
