/* Matrix products, and the layers that treat each item of a batch alone. */
#include "engine/bounds/rules.h"

/* Zeros on both sides, since 0 times the other's padding could be NaN. */
static tc_status fill_depth(tc_carry *c, int left_axis, int right_axis) {
    const tc_bounded *left = c->inputs[0], *right = c->inputs[1];
    if (tc_extents_of(c->sizes, left).of[left_axis] != tc_extents_of(c->sizes, right).of[right_axis])
        return TC_DECLINE("its inputs are not known to have the same depth");
    tc_value *zero = tc_emit_scalar(c->b, left->value->tensor.type, 0);
    c->operands[0] = tc_emit_filled(c->bounds, left, TC_BIT(left_axis), zero);
    c->operands[1] = tc_emit_filled(c->bounds, right, TC_BIT(right_axis), zero);
    return TERCEL_OK;
}

tc_status tc_carry_matmul(tc_carry *c) {
    const tc_extents left = tc_extents_of(c->sizes, c->inputs[0]);
    const tc_extents right = tc_extents_of(c->sizes, c->inputs[1]);
    if (left.rank == 0 || right.rank == 0) return TC_DECLINE("an input is a scalar");
    tc_extents shape = {0}, batch = {0};
    tc_extents_extend(&shape, &left, 0, left.rank - 2);
    tc_extents_extend(&batch, &right, 0, right.rank - 2);
    TC_TRY(tc_extents_broadcast(c->sizes, &shape, &batch));
    if (left.rank > 1) tc_extents_extend(&shape, &left, left.rank - 2, left.rank - 1);
    if (right.rank > 1) tc_extents_extend(&shape, &right, right.rank - 1, right.rank);
    TC_TRY(fill_depth(c, left.rank - 1, TC_MAX(right.rank - 2, 0)));
    TC_TRY(tc_emit_padded(c));
    return tc_set_extents(c->bounds, &c->outputs[0], &shape);
}

tc_status tc_carry_gemm(tc_carry *c) {
    const tc_extents left = tc_extents_of(c->sizes, c->inputs[0]);
    const tc_extents right = tc_extents_of(c->sizes, c->inputs[1]);
    const int row = tc_carry_integer(c, "transA", 0) != 0;
    const int depth = tc_carry_integer(c, "transB", 0) != 0;
    if (left.rank != 2 || right.rank != 2) return TC_DECLINE("an input is no matrix");
    const tc_extents shape = {2, {left.of[row], right.of[!depth]}};
    if (tc_carry_input(c, 2)) {
        tc_extents sum = tc_extents_of(c->sizes, c->inputs[2]);
        TC_TRY(tc_extents_broadcast(c->sizes, &sum, &shape));
        if (sum.rank != 2 || sum.of[0] != shape.of[0] || sum.of[1] != shape.of[1])
            return TC_DECLINE("its bias is not known to fit");
    }
    TC_TRY(fill_depth(c, !row, depth));
    TC_TRY(tc_emit_padded(c));
    return tc_set_extents(c->bounds, &c->outputs[0], &shape);
}

/* ---- Batches --------------------------------------------------------------------------------- */

/* The inputs with these bits, and no others, are bounded: all alike, and on their first axis. */
static tc_status expect_batch(const tc_carry *c, unsigned batched, const tc_bounded **first) {
    TC_TRY(tc_expect_bounded_only(c, batched));
    *first = NULL;
    for (size_t i = 0; i < c->source->input_count; i++) {
        const tc_bounded *x = c->inputs[i];
        if (!x || !(batched & TC_BIT(i))) continue;
        if (!*first) *first = x;
        if (tc_sole_bounded_axis(x) != 0 || x->extents[0] != (*first)->extents[0])
            return TC_DECLINE("more than the size of its batch depends on data");
    }
    return *first ? TERCEL_OK : TC_DECLINE("its shape is computed from data");
}

static bool mixes_items(const tc_carry *c) {
    if (TC_NODE_IS_ANY(c->source, TC_ONNX_QuantizeLinear, TC_ONNX_DequantizeLinear))
        return tc_count(&c->operands[1]->tensor) != 1;
    return c->source->output_count > 1 || tc_carry_integer(c, "training_mode", 0);
}

tc_status tc_carry_batch(tc_carry *c) {
    const tc_bounded *x;
    TC_TRY(expect_batch(c, 1, &x));
    if (mixes_items(c)) return TC_DECLINE("it does not treat each item alone");
    TC_TRY(tc_emit_padded(c));
    return tc_keep_extents(c, x);
}

tc_status tc_carry_resize(tc_carry *c) {
    enum { ROI = 1, SCALES, SIZES };
    const tc_bounded *x, *scales = tc_carry_input(c, SCALES), *sizes = tc_carry_input(c, SIZES);
    TC_TRY(expect_batch(c, 1, &x));
    bool keeps_batch = !tc_carry_input(c, ROI) && !tc_node_attribute(c->source, "axes") &&
                       !tc_node_attribute(c->source, "keep_aspect_ratio_policy");
    if (sizes && tc_count(&sizes->value->tensor) > 0) {
        tc_extents asked;
        TC_TRY(tc_read_sizes(c->sizes, sizes, &asked));
        const tc_shape most = tc_largest_shape(&asked);
        keeps_batch &= asked.of[0] == x->extents[0] &&
                       tc_is_fixed(tc_extents_span(c->sizes, &asked, 1, asked.rank));
        c->operands[SIZES] = tc_emit_integers(c->b, most.dims, (size_t)most.rank);
    } else {
        const tc_tensor *known = scales && scales->value->constant ? &scales->value->tensor : NULL;
        keeps_batch &= known && known->data && tc_type_is(known->type, TC_FLOATS) &&
                       tc_count(known) > 0 && tc_real_at(known, 0) == 1;
    }
    if (!keeps_batch) return TC_DECLINE("it does not treat each item alone");
    TC_TRY(tc_emit_padded(c));
    return tc_keep_extents(c, x);
}

/* ---- Regions --------------------------------------------------------------------------------- */

typedef struct region_inputs {
    unsigned batched; /* the bits of those with a row for each region */
    unsigned placing; /* of those among them that say where a region is, or which image it is in */
} region_inputs;

static region_inputs region_inputs_of(const tc_node *node) {
    switch (tc_op_of(node)) {
    case TC_ONNX_GridSample:
    case TC_PRIM_PasteMasks: return (region_inputs){TC_BIT(0) | TC_BIT(1), TC_BIT(1)};
    case TC_PRIM_RoiAlignLevels:
        return (region_inputs){TC_BIT(0) | TC_BIT(1), TC_BIT(0) | TC_BIT(1)};
    case TC_PRIM_FindKeypoints: return (region_inputs){~0U, ~TC_BIT(0)};
    default: return (region_inputs){TC_BIT(1) | TC_BIT(2), TC_BIT(1) | TC_BIT(2)};
    }
}

tc_status tc_carry_regions(tc_carry *c) {
    const region_inputs inputs = region_inputs_of(c->source);
    const tc_bounded *first;
    TC_TRY(expect_batch(c, inputs.batched, &first));
    TC_TRY(tc_expect_guarded(c, first->extents[0]));
    for (size_t i = 0; i < c->source->input_count; i++)
        if (c->inputs[i] && inputs.placing & TC_BIT(i))
            c->operands[i] = tc_emit_harmless(c->bounds, c->inputs[i], 0);
    TC_TRY(tc_emit_padded(c));
    return tc_keep_extents(c, first);
}
