/* Nodes that decide what padding holds. */
#include "engine/bounds/rules.h"
#include "engine/graph/primitives/bounded.h"

#include <math.h>
#include <string.h>

enum { MOST_USES_COMPARED = 64 };

static bool is_same_operand(const tc_value *a, const tc_value *b) {
    if (a == b) return true;
    return a && b && a->constant && b->constant && a->tensor.data && b->tensor.data &&
           tc_bytes(&a->tensor) == tc_bytes(&b->tensor) &&
           memcmp(a->tensor.data, b->tensor.data, tc_bytes(&a->tensor)) == 0;
}

static bool does_the_same(const tc_node *node, tc_op_id op, const tc_bound_params *params,
                          tc_value *const *inputs) {
    if (!tc_node_is(node, op)) return false;
    const tc_bound_params *own = node->params;
    bool same = own->axis == params->axis && own->factor == params->factor &&
                own->is_length == params->is_length && own->is_spare == params->is_spare;
    for (size_t i = 0; same && i < TC_BOUND_INPUTS; i++)
        same = is_same_operand(tc_node_input(node, i), inputs[i]);
    return same;
}

/* Several gathers often share their indices, and several selections their mask. */
static tc_value *emit_once(tc_builder *b, tc_op_id op, const tc_bound_params *params,
                           tc_value *const *inputs) {
    int left = MOST_USES_COMPARED;
    for (const tc_use *use = inputs[TC_BOUND_X]->uses; use && left-- > 0; use = use->next)
        if (does_the_same(use->node, op, params, inputs)) return use->node->outputs[0];
    return tc_emit(b, op, params, inputs, TC_BOUND_INPUTS);
}

static tc_value *describe_axis(tc_sizes *s, const tc_bounded *x, int axis,
                               tc_bound_params *params) {
    params->axis = axis;
    return tc_size_value(s, tc_size_base(s, x->extents[axis], &params->factor));
}

static tc_value *fill_axes(tc_bounds *bounds, const tc_bounded *x, unsigned axes, tc_value *fill,
                           bool is_spare) {
    tc_value *filled = x->value;
    for (int axis = 0; axis < tc_capacity(x)->rank; axis++) {
        if (!(axes & TC_BIT(axis)) || !tc_is_bounded_on(x, axis)) continue;
        tc_bound_params params = {.is_spare = is_spare};
        tc_value *count = describe_axis(&bounds->sizes, x, axis, &params);
        filled = emit_once(&bounds->b, TC_PRIM_Bound, &params,
                           (tc_value *[TC_BOUND_INPUTS]){filled, count, fill});
    }
    return filled;
}

tc_value *tc_emit_filled(tc_bounds *bounds, const tc_bounded *x, unsigned axes, tc_value *fill) {
    return fill_axes(bounds, x, axes, fill, false);
}

tc_value *tc_emit_harmless(tc_bounds *bounds, const tc_bounded *x, double fill) {
    if (!x->extents) return x->value;
    return fill_axes(bounds, x, ~0U, tc_emit_scalar(&bounds->b, x->value->tensor.type, fill),
                     tc_is_prefix(x));
}

tc_value *tc_emit_marked(tc_bounds *bounds, const tc_bounded *x) {
    if (tc_is_disabled(bounds->b.graph->settings, "find-live-rows")) return x->value;
    return fill_axes(bounds, x, ~0U, NULL, true);
}

tc_value *tc_emit_poisoned(tc_bounds *bounds, const tc_bounded *x) {
    const tercel_type type = x->value->tensor.type;
    if (!tc_type_is(type, TC_FLOATS | TC_INTEGERS | TC_BOOLS)) return x->value;
    tc_value *poison = tc_type_is(type, TC_FLOATS) ? tc_emit_scalar(&bounds->b, type, NAN)
                                                   : tc_emit_extreme(&bounds->b, type, true);
    return fill_axes(bounds, x, ~0U, poison, false);
}

tc_value *tc_emit_positions(tc_bounds *bounds, const tc_bounded *indices, const tc_extents *sizes,
                            const int64_t *discard) {
    tc_builder *b = &bounds->b;
    tc_value *inputs[TC_BOUND_INPUTS] = {
        [TC_BOUND_X] = indices->value,
        [TC_BOUND_SIZE] = tc_emit_sizes(&bounds->sizes, sizes->of, sizes->rank)};
    tc_bound_params params = {.is_spare = !discard && tc_is_prefix(indices)};
    const int axis = tc_sole_bounded_axis(indices);
    if (axis >= 0) {
        const int64_t fill[TC_MOST_ELEMENTS] = {discard ? *discard : 0};
        inputs[TC_BOUND_COUNT] = describe_axis(&bounds->sizes, indices, axis, &params);
        inputs[TC_BOUND_FILL] = tc_emit_integers(b, fill, (size_t)sizes->rank);
    } else if (indices->extents && b->status == TERCEL_OK) {
        b->status = TC_DECLINE("several axes of its indices depend on data");
    }
    return emit_once(b, TC_PRIM_Position, &params, inputs);
}

tc_value *tc_emit_checked_length(tc_bounds *bounds, tc_size *wanted, tc_size *length) {
    tc_value *inputs[TC_BOUND_INPUTS] = {[TC_BOUND_X] = tc_size_value(&bounds->sizes, wanted)};
    inputs[TC_BOUND_SIZE] = tc_size_value(&bounds->sizes, length);
    return emit_once(&bounds->b, TC_PRIM_Position, &(tc_bound_params){.is_length = true}, inputs);
}

tc_value *tc_emit_extreme(tc_builder *b, tercel_type type, bool greatest) {
    if (tc_type_is(type, TC_REALS)) return tc_emit_scalar(b, type, greatest ? INFINITY : -INFINITY);
    tc_value *extreme = tc_emit_scalar(b, type, 0);
    if (b->status != TERCEL_OK) return extreme;
    const bool is_signed = tc_type_is(type, TC_SIGNED);
    const uint64_t most = UINT64_MAX >> (64 - tc_type_bits(type) + is_signed);
    if (greatest || is_signed) tc_set_integer(&extreme->tensor, 0, (int64_t)(greatest ? most : ~most));
    return extreme;
}

tc_value *tc_emit_counting(tc_builder *b, int64_t count, int64_t step) {
    tc_value *numbers = tc_emit_constant(b, TERCEL_INT64, TC_SHAPE(count), NULL);
    for (int64_t i = 0; b->status == TERCEL_OK && i < count; i++)
        ((int64_t *)numbers->tensor.data)[i] = i * step;
    return numbers;
}
