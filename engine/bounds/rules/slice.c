/* Slice, Split and Pad, on bounded axes or by amounts that the run decides. */
#include "engine/bounds/rules.h"
#include "engine/graph/onnx_shorthand.h"
#include "engine/graph/primitives/primitives.h"
#include "engine/ops/tensor/axes.h"

static tc_value *emit_fixed_slice(tc_builder *b, tc_value *x, int axis, int64_t start, int64_t end,
                                  int64_t step) {
    return TC_OP(b, TC_ONNX_Slice, x, TC_EMIT_LIST(b, start), TC_EMIT_LIST(b, end),
                 TC_EMIT_LIST(b, axis), TC_EMIT_LIST(b, step));
}

/* Narrows `x` to `length` positions from `first` on, all of which it has. */
static tc_status take(tc_carry *c, tc_bounded *x, int axis, tc_size *first, tc_size *length,
                      int64_t step) {
    tc_extents shape = tc_extents_of(c->sizes, x);
    const int64_t capacity = tc_capacity(x)->dims[axis];
    shape.of[axis] = length;
    if (length->most > capacity) return TC_DECLINE("its size has no bound");
    if (tc_is_fixed(first) || length->most <= 0) {
        x->value = emit_fixed_slice(c->b, x->value, axis, first->offset, capacity, step);
    } else {
        const tc_bounded places = {
            TC_OP(c->b, TC_ONNX_Add, tc_emit_counting(c->b, length->most, TC_MIN(step, capacity)),
                  tc_size_value(c->sizes, first)),
            &length};
        x->value = TC_EMIT(c->b, TC_ONNX_Gather, &(tc_axis_params){axis}, x->value,
                           tc_emit_harmless(c->bounds, &places, 0));
    }
    return tc_set_extents(c->bounds, x, &shape);
}

/* Slice's start or end, where negative ones count from the end. It may lie past the end. */
static tc_size *resolve(tc_sizes *s, tc_size *bound, tc_size *size) {
    tc_size *zero = tc_size_fixed(s, 0);
    if (bound->most <= -size->most && bound->most < 0) return zero;
    tc_size *wrap = tc_size_multiply(s, size, tc_size_less(s, bound, zero));
    return tc_size_maximum(s, tc_size_add(s, bound, wrap), zero);
}

static tc_status slice_axis(tc_carry *c, tc_bounded *x, int axis, tc_size *start, tc_size *end,
                            int64_t step) {
    tc_sizes *s = c->sizes;
    tc_extents shape = tc_extents_of(s, x);
    tc_size *size = shape.of[axis];
    if (tc_is_fixed(start) && tc_is_fixed(end) && tc_is_fixed(size)) {
        x->value = emit_fixed_slice(c->b, x->value, axis, start->offset, end->offset, step);
        TC_TRY(c->b->status);
        shape.of[axis] = tc_size_fixed(s, tc_capacity(x)->dims[axis]);
        return tc_set_extents(c->bounds, x, &shape);
    }
    if (step <= 0) return TC_DECLINE("it goes backwards from a place that depends on data");
    tc_size *first = resolve(s, start, size);
    tc_size *length =
        tc_size_steps(s, first, tc_size_minimum(s, resolve(s, end, size), size), step);
    return take(c, x, axis, first, length, step);
}

tc_status tc_carry_slice(tc_carry *c) {
    tc_extents starts, ends;
    tc_shape axes, steps;
    tc_bounded *y = &c->outputs[0];
    *y = (tc_bounded){c->inputs[0]->value, c->inputs[0]->extents};
    TC_TRY(tc_read_any_sizes(c->sizes, c->inputs[1], &starts));
    TC_TRY(tc_read_any_sizes(c->sizes, c->inputs[2], &ends));
    TC_TRY(tc_read_fixed(tc_carry_input(c, 3), &axes));
    TC_TRY(tc_read_fixed(tc_carry_input(c, 4), &steps));
    if (starts.rank > TC_MAX_RANK) return TC_DECLINE("it has too many axes");
    TC_TRY(tc_resolve_axes_or_first(&axes, tc_capacity(y)->rank, starts.rank));
    if (ends.rank != starts.rank || axes.rank != starts.rank ||
        (steps.rank && steps.rank != starts.rank))
        return TC_DECLINE("its lists differ in length");
    for (int i = 0; i < axes.rank; i++)
        TC_TRY(slice_axis(c, y, (int)axes.dims[i], starts.of[i], ends.of[i],
                          steps.rank ? steps.dims[i] : 1));
    return TERCEL_OK;
}

tc_status tc_carry_split(tc_carry *c) {
    const tc_bounded *x = c->inputs[0], *given = tc_carry_input(c, 1);
    int axis;
    TC_TRY(tc_resolve_axis(((const tc_axis_params *)c->source->params)->axis, tc_capacity(x)->rank,
                           &axis));
    if (!tc_is_bounded_on(x, axis) && (!given || given->value->constant)) {
        TC_TRY(tc_emit_padded(c));
        return tc_keep_extents(c, x);
    }
    tc_extents parts;
    TC_TRY(tc_read_sizes(c->sizes, given, &parts));
    if (parts.rank != (int)c->source->output_count) return TC_DECLINE("its parts are not listed");
    tc_size *first = tc_size_fixed(c->sizes, 0);
    for (int i = 0; i < parts.rank; i++) {
        c->outputs[i] = (tc_bounded){x->value, x->extents};
        TC_TRY(take(c, &c->outputs[i], axis, first, parts.of[i], 1));
        first = tc_size_add(c->sizes, first, parts.of[i]);
    }
    return first == tc_extents_of(c->sizes, x).of[axis]
               ? TERCEL_OK
               : TC_DECLINE("its parts are not known to fill the axis");
}

/* ---- Pad ------------------------------------------------------------------------------------- */

static tc_value *fill_of_pad(const tc_carry *c) {
    const tc_bounded *fill = tc_carry_input(c, 2);
    const tercel_type type = c->inputs[0]->value->tensor.type;
    return fill && tc_count(&fill->value->tensor) == 1 ? tc_emit_cast(c->b, fill->value, type)
                                                       : tc_emit_scalar(c->b, type, 0);
}

/* What is added after the live elements takes the place of their padding. */
tc_status tc_carry_pad(tc_carry *c) {
    const tc_bounded *x = c->inputs[0];
    tc_extents shape = tc_extents_of(c->sizes, x), amounts;
    tc_shape axes;
    int64_t fixed[TC_MOST_ELEMENTS];
    unsigned lengthened = 0;
    TC_TRY(tc_expect_bounded_only(c, 1));
    TC_TRY(tc_read_sizes(c->sizes, c->inputs[1], &amounts));
    TC_TRY(tc_read_fixed(tc_carry_input(c, 3), &axes));
    TC_TRY(tc_resolve_axes_or_first(&axes, shape.rank, tc_carry_input(c, 3) ? 0 : shape.rank));
    if (amounts.rank != 2 * axes.rank) return TC_DECLINE("its amounts do not fit its axes");
    const bool is_constant = *(const tc_pad_mode *)c->source->params == TC_PAD_CONSTANT;
    for (int i = 0; i < axes.rank; i++) {
        tc_size **size = &shape.of[axes.dims[i]];
        tc_size *begin = amounts.of[i], *end = amounts.of[axes.rank + i];
        tc_size *padded = tc_size_add(c->sizes, tc_size_add(c->sizes, *size, begin), end);
        const bool is_plain = (tc_is_fixed(*size) && tc_is_fixed(end)) ||
                              (tc_size_is(begin, 0) && tc_size_is(end, 0));
        if (!tc_is_fixed(begin) || (!is_plain && (!is_constant || begin->offset < 0)))
            return TC_DECLINE("what it adds depends on data");
        fixed[i] = begin->offset;
        if (__builtin_sub_overflow(padded->most, begin->offset, &fixed[axes.rank + i]) ||
            __builtin_sub_overflow(fixed[axes.rank + i], (*size)->most, &fixed[axes.rank + i]))
            return TC_DECLINE("its amounts are too large");
        if (end->most > 0) lengthened |= TC_BIT(axes.dims[i]);
        *size = padded;
    }
    TC_TRY(tc_check_capacity(c->bounds, x->value->tensor.type, &shape));
    c->operands[0] = tc_emit_filled(c->bounds, x, lengthened, fill_of_pad(c));
    c->operands[1] = tc_emit_integers(c->b, fixed, (size_t)amounts.rank);
    TC_TRY(tc_emit_padded(c));
    return tc_set_extents(c->bounds, &c->outputs[0], &shape);
}
