/* Elementwise operators, and those that work along axes. Along a bounded axis, the padding is
 * filled with a number that leaves the result as it is. */
#include "engine/bounds/rules.h"
#include "engine/ops/math/params.h"

#include <math.h>

/* An integer divisor must not be 0 in the padding, even one that is no tensor of rows. */
static void protect_divisor(tc_carry *c, tc_extents *shape) {
    tc_value *divisor = c->operands[1];
    const tc_tensor *known = divisor->constant ? &divisor->tensor : NULL;
    if (known && known->data && tc_count(known) == 1 && tc_integer_at(known, 0) != 0) return;
    const tc_bounded spread = {tc_emit_broadcast(c->b, divisor, tc_largest_shape(shape)),
                               shape->of};
    c->operands[1] = tc_emit_harmless(c->bounds, &spread, 1);
    if (c->b->status == TERCEL_OK)
        c->b->status = tc_expect_guarded(c, tc_extents_span(c->sizes, shape, 0, shape->rank));
}

tc_status tc_carry_pointwise(tc_carry *c) {
    tc_extents shape = {0};
    if (tc_node_attribute(c->source, "axis")) return TC_DECLINE("it broadcasts by an old rule");
    for (size_t i = 0; i < c->source->input_count; i++) {
        if (!c->inputs[i]) continue;
        const tc_extents own = tc_extents_of(c->sizes, c->inputs[i]);
        TC_TRY(tc_extents_broadcast(c->sizes, &shape, &own));
    }
    if (TC_NODE_IS_ANY(c->source, TC_ONNX_Div, TC_ONNX_Mod) &&
        tc_type_is(c->operands[1]->tensor.type, TC_INTEGERS))
        protect_divisor(c, &shape);
    TC_TRY(tc_emit_padded(c));
    return tc_set_extents(c->bounds, &c->outputs[0], &shape);
}

/* ---- Reductions ------------------------------------------------------------------------------ */

static tc_value *emit_identity(const tc_carry *c) {
    const tercel_type type = c->operands[0]->tensor.type;
    if (TC_NODE_IS_ANY(c->source, TC_ONNX_ReduceMax, TC_ONNX_ReduceLogSumExp, TC_ONNX_ArgMax))
        return tc_emit_extreme(c->b, type, false);
    if (TC_NODE_IS_ANY(c->source, TC_ONNX_ReduceMin, TC_ONNX_ArgMin))
        return tc_emit_extreme(c->b, type, true);
    return tc_emit_scalar(c->b, type, tc_node_is(c->source, TC_ONNX_ReduceProd));
}

/* Whether padding can be made to leave the result as it is, or to be corrected for. */
static bool has_identity(const tc_node *node, tercel_type type) {
    if (tc_node_is(node, TC_ONNX_ReduceMean))
        return type == TERCEL_FLOAT32 || type == TERCEL_FLOAT64;
    if (tc_node_is(node, TC_ONNX_ReduceLogSumExp) && tc_type_is(type, TC_INTEGERS)) return false;
    return !tc_type_is(type, TC_MINIFLOATS);
}

/* How many elements lie along the axes with these bits. */
static tc_size *span_of(const tc_carry *c, unsigned axes) {
    const tc_extents x = tc_extents_of(c->sizes, c->inputs[0]);
    tc_size *span = tc_size_fixed(c->sizes, 1);
    for (int axis = 0; axis < x.rank; axis++)
        if (axes & TC_BIT(axis)) span = tc_size_multiply(c->sizes, span, x.of[axis]);
    return span;
}

static tc_status set_reduced_extents(tc_carry *c, unsigned axes) {
    const tc_extents x = tc_extents_of(c->sizes, c->inputs[0]);
    const bool keeps_axes = tc_capacity(&c->outputs[0])->rank == x.rank;
    tc_extents shape = {0};
    for (int axis = 0; axis < x.rank; axis++)
        if (!(axes & TC_BIT(axis)))
            shape.of[shape.rank++] = x.of[axis];
        else if (keeps_axes)
            shape.of[shape.rank++] = tc_size_fixed(c->sizes, 1);
    return tc_set_extents(c->bounds, &c->outputs[0], &shape);
}

/* The node has divided its sum by the capacity. */
static tc_value *correct_mean(const tc_carry *c, tc_value *mean, tc_size *length) {
    tc_builder *b = c->b;
    const tercel_type type = mean->tensor.type;
    tc_value *live = tc_emit_reshape(b, tc_size_value(c->sizes, length), (tc_shape){0});
    tc_value *gain = TC_OP(b, TC_ONNX_Div, tc_emit_scalar(b, type, (double)length->most),
                           tc_emit_cast(b, live, type));
    return TC_OP(b, TC_ONNX_Mul, mean, gain);
}

tc_status tc_carry_reduction(tc_carry *c) {
    const tercel_type type = c->operands[0]->tensor.type;
    const int rank = tc_capacity(c->inputs[0])->rank;
    unsigned axes;
    TC_TRY(tc_read_axes(tc_carry_input(c, 1), rank, &axes));
    if (!axes && !tc_carry_integer(c, "noop_with_empty_axes", 0)) axes = TC_BIT(rank) - 1;
    tc_size *length = span_of(c, axes);
    const bool averages = !tc_is_fixed(length) && tc_node_is(c->source, TC_ONNX_ReduceMean);
    if (!tc_is_fixed(length) && !has_identity(c->source, type))
        return TC_DECLINE("padding would change its result in this type");
    c->operands[0] = tc_emit_filled(c->bounds, c->inputs[0], axes, emit_identity(c));
    TC_TRY(tc_emit_padded(c));
    if (averages) c->outputs[0].value = correct_mean(c, c->outputs[0].value, length);
    return set_reduced_extents(c, axes);
}

/* Padding ties with the worst element at most, and loses as the later one. It wins only where the
 * axis is empty, which is an error. */
tc_status tc_carry_arg_extreme(tc_carry *c) {
    const tc_arg_params *arg = c->source->params;
    tc_bounded *y = &c->outputs[0];
    int axis;
    TC_TRY(tc_resolve_axis(arg->axis, tc_capacity(c->inputs[0])->rank, &axis));
    const tc_extents length = {1, {span_of(c, TC_BIT(axis))}};
    const bool is_bounded = !tc_is_fixed(length.of[0]);
    if (is_bounded && arg->last) return TC_DECLINE("padding could be the last of its extremes");
    c->operands[0] = tc_emit_filled(c->bounds, c->inputs[0], TC_BIT(axis), emit_identity(c));
    TC_TRY(tc_emit_padded(c));
    TC_TRY(set_reduced_extents(c, TC_BIT(axis)));
    if (!is_bounded || length.of[0]->least > 0) return TERCEL_OK;
    y->value = tc_emit_positions(c->bounds, y, &length, NULL);
    return tc_expect_guarded(c, tc_size_fixed(c->sizes, 1));
}

/* ---- Operators that keep the shape ----------------------------------------------------------- */

static tc_status fill_and_keep(tc_carry *c, unsigned axes, double fill) {
    const tc_bounded *x = c->inputs[0];
    TC_TRY(tc_expect_bounded_only(c, 1));
    c->operands[0] =
        tc_emit_filled(c->bounds, x, axes, tc_emit_scalar(c->b, x->value->tensor.type, fill));
    TC_TRY(tc_emit_padded(c));
    return tc_keep_extents(c, x);
}

tc_status tc_carry_softmax(tc_carry *c) {
    const bool flattens = c->source->opset < 13;
    int axis;
    TC_TRY(tc_resolve_axis(tc_carry_integer(c, "axis", flattens ? 1 : -1),
                           tc_capacity(c->inputs[0])->rank, &axis));
    return fill_and_keep(c, flattens ? ~0U << axis : TC_BIT(axis), -INFINITY);
}

tc_status tc_carry_cumulative_sum(tc_carry *c) {
    unsigned axis;
    TC_TRY(tc_read_axes(c->inputs[1], tc_capacity(c->inputs[0])->rank, &axis));
    return fill_and_keep(c, axis, 0);
}

tc_status tc_carry_layer_norm(tc_carry *c) {
    int axis;
    TC_TRY(
        tc_resolve_axis(tc_carry_integer(c, "axis", -1), tc_capacity(c->inputs[0])->rank, &axis));
    if (!tc_is_fixed(span_of(c, ~0U << axis)))
        return TC_DECLINE("it normalizes an axis whose size depends on data");
    for (size_t i = 1; i < c->source->input_count; i++)
        if (c->inputs[i] &&
            tc_capacity(c->inputs[i])->rank > tc_capacity(c->inputs[0])->rank - axis)
            return TC_DECLINE("its scale or bias differs from row to row");
    return fill_and_keep(c, 0, 0);
}
