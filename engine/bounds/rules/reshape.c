/* Operators that give the same elements another shape. */
#include "engine/bounds/rules.h"
#include "engine/graph/primitives/primitives.h"
#include "engine/ops/tensor/axes.h"

static tc_extents without_ones(const tc_extents *extents) {
    tc_extents rest = {0};
    for (int axis = 0; axis < extents->rank; axis++)
        if (!tc_size_is(extents->of[axis], 1)) rest.of[rest.rank++] = extents->of[axis];
    return rest;
}

static bool differ_only_in_ones(const tc_extents *a, const tc_extents *b) {
    const tc_extents left = without_ones(a), right = without_ones(b);
    return left.rank == right.rank && memcmp(left.of, right.of, sizeof left.of) == 0;
}

/* A tensor with one bounded axis is so many runs of elements, each with padding at its end. */
typedef struct runs {
    int64_t count; /* 0 for any other tensor */
    tc_size *length;
} runs;

static runs find_runs(tc_sizes *s, const tc_extents *extents) {
    runs found = {0};
    for (int axis = 0; axis < extents->rank; axis++) {
        if (tc_is_fixed(extents->of[axis])) continue;
        if (found.length) return (runs){0};
        found = (runs){tc_extents_span(s, extents, 0, axis)->offset,
                       tc_extents_span(s, extents, axis, extents->rank)};
    }
    return found;
}

/* Moves the live elements into another number of runs. */
static tc_value *regroup(tc_bounds *bounds, tc_value *x, runs from, runs to) {
    tc_builder *b = &bounds->b;
    tc_sizes *s = &bounds->sizes;
    tc_value *starts = TC_OP(b, TC_ONNX_Mul, tc_emit_counting(b, to.count, 1),
                             tc_size_value(s, to.length));
    tc_value *ranks = TC_OP(b, TC_ONNX_Add, tc_emit_reshape(b, starts, TC_SHAPE(to.count, 1)),
                            tc_emit_counting(b, to.length->most, 1));
    tc_value *length = tc_size_value(s, tc_size_maximum(s, from.length, tc_size_fixed(s, 1)));
    tc_value *gap =
        tc_size_value(s, tc_size_subtract(s, tc_size_fixed(s, from.length->most), from.length));
    tc_value *skipped = TC_OP(b, TC_ONNX_Mul, TC_OP(b, TC_ONNX_Div, ranks, length), gap);
    const tc_bounded places = {TC_OP(b, TC_ONNX_Add, ranks, skipped),
                               (tc_size *[]){tc_size_fixed(s, to.count), to.length}};
    return TC_OP(b, TC_ONNX_Gather, tc_emit_reshape(b, x, TC_SHAPE(tc_count(&x->tensor))),
                 tc_emit_harmless(bounds, &places, 0));
}

tc_value *tc_emit_dense(tc_bounds *bounds, const tc_bounded *x) {
    if (!x->extents || tc_is_prefix(x)) return x->value;
    tc_sizes *s = &bounds->sizes;
    const tc_extents extents = tc_extents_of(s, x);
    const runs from = find_runs(s, &extents);
    if (from.count == 0 && s->b->status == TERCEL_OK)
        s->b->status = TC_DECLINE("several axes of an output depend on data");
    if (s->b->status != TERCEL_OK) return x->value;
    const runs one = {1, tc_size_scale(s, from.length, from.count)};
    return tc_emit_reshape(s->b, regroup(bounds, x->value, from, one), *tc_capacity(x));
}

static tc_status reshape_to(tc_carry *c, const tc_extents *shape) {
    const tc_extents old = tc_extents_of(c->sizes, c->inputs[0]);
    tc_value *x = c->inputs[0]->value;
    if (shape->rank > TC_MAX_RANK) return TC_DECLINE("its rank is too high");
    if (!differ_only_in_ones(&old, shape)) {
        const runs from = find_runs(c->sizes, &old), to = find_runs(c->sizes, shape);
        if (from.count == 0 || to.count == 0 ||
            tc_size_scale(c->sizes, from.length, from.count) !=
                tc_size_scale(c->sizes, to.length, to.count))
            return TC_DECLINE("the new shape is not known to fit");
        if (from.count != to.count) x = regroup(c->bounds, x, from, to);
    }
    c->outputs[0] = (tc_bounded){tc_emit_reshape(c->b, x, tc_largest_shape(shape))};
    return tc_set_extents(c->bounds, &c->outputs[0], shape);
}

/* The size that -1 stands for: what is left of `whole` when the others have cancelled. */
static tc_status find_open_size(tc_sizes *s, tc_extents whole, const tc_extents *others,
                                tc_size **open) {
    int64_t divisor = 1;
    for (int i = 0; i < others->rank; i++) {
        int64_t factor = others->of[i]->offset, own = 1;
        if (!tc_is_fixed(others->of[i])) {
            const tc_size *base = tc_size_base(s, others->of[i], &factor);
            int axis = 0;
            while (axis < whole.rank && tc_size_base(s, whole.of[axis], &own) != base) axis++;
            if (axis == whole.rank) return TC_DECLINE("the size that -1 stands for is not known");
            whole.of[axis] = tc_size_fixed(s, own);
        }
        if (factor <= 0 || __builtin_mul_overflow(divisor, factor, &divisor))
            return TC_DECLINE("the size that -1 stands for is not known");
    }
    *open = tc_size_divide(s, tc_extents_span(s, &whole, 0, whole.rank), divisor);
    return TERCEL_OK;
}

/* A size that the run finds to be 0 is taken as 0, not as the sign to copy an axis. */
tc_status tc_carry_reshape(tc_carry *c) {
    const tc_extents old = tc_extents_of(c->sizes, c->inputs[0]);
    tc_extents shape;
    int open = -1;
    TC_TRY(tc_read_sizes(c->sizes, c->inputs[1], &shape));
    for (int axis = 0; axis < shape.rank; axis++) {
        tc_size **size = &shape.of[axis];
        if (tc_size_is(*size, 0) && axis < old.rank && !tc_carry_integer(c, "allowzero", 0))
            *size = old.of[axis];
        if (!tc_size_is(*size, -1) || open >= 0) continue;
        open = axis;
        *size = tc_size_fixed(c->sizes, 1);
    }
    if (open >= 0) TC_TRY(find_open_size(c->sizes, old, &shape, &shape.of[open]));
    return reshape_to(c, &shape);
}

tc_status tc_carry_flatten(tc_carry *c) {
    const tc_extents old = tc_extents_of(c->sizes, c->inputs[0]);
    const int64_t asked = ((const tc_axis_params *)c->source->params)->axis;
    int axis = old.rank;
    if (asked != old.rank) TC_TRY(tc_resolve_axis(asked, old.rank, &axis));
    return reshape_to(c, &(tc_extents){2,
                                       {tc_extents_span(c->sizes, &old, 0, axis),
                                        tc_extents_span(c->sizes, &old, axis, old.rank)}});
}

tc_status tc_carry_squeeze(tc_carry *c) {
    const tc_extents old = tc_extents_of(c->sizes, c->inputs[0]);
    tc_extents shape = {0};
    unsigned listed;
    TC_TRY(tc_read_axes(tc_carry_input(c, 1), old.rank, &listed));
    if (!listed) return TC_DECLINE("its rank depends on data");
    for (int axis = 0; axis < old.rank; axis++)
        if (!(listed & TC_BIT(axis)))
            shape.of[shape.rank++] = old.of[axis];
        else if (!tc_size_is(old.of[axis], 1))
            return TC_DECLINE("an axis is not known to be of size 1");
    return reshape_to(c, &shape);
}

tc_status tc_carry_unsqueeze(tc_carry *c) {
    const tc_extents old = tc_extents_of(c->sizes, c->inputs[0]);
    TC_TRY(tc_emit_padded(c));
    tc_extents shape = {tc_capacity(&c->outputs[0])->rank};
    unsigned added;
    TC_TRY(tc_read_axes(c->inputs[1], shape.rank, &added));
    for (int axis = 0, next = 0; axis < shape.rank; axis++)
        shape.of[axis] = added & TC_BIT(axis) ? tc_size_fixed(c->sizes, 1) : old.of[next++];
    return tc_set_extents(c->bounds, &c->outputs[0], &shape);
}

tc_status tc_carry_transpose(tc_carry *c) {
    const tc_extents old = tc_extents_of(c->sizes, c->inputs[0]);
    tc_shape order = *(const tc_shape *)c->source->params;
    tc_extents shape = {old.rank};
    TC_TRY(tc_emit_padded(c));
    TC_TRY(tc_resolve_axis_list(&order, old.rank));
    for (int k = 0; k < old.rank; k++)
        shape.of[k] = old.of[order.rank ? order.dims[k] : old.rank - 1 - k];
    return tc_set_extents(c->bounds, &c->outputs[0], &shape);
}
