/* The operators that make counts: NonZero, NonMaxSuppression and TopK. The first two come as
 * primitives with a padded result, which a Slice by their count follows. */
#include "engine/bounds/rules.h"
#include "engine/ops/math/params.h"

#include <math.h>

/* Its last output counts along that axis of its first, and never exceeds `ceiling`, if given. */
static tc_status note_count(tc_carry *c, int axis, tc_size *ceiling) {
    tc_bounded *count = &c->outputs[c->source->output_count - 1];
    if (count->value->constant) return TERCEL_OK;
    TC_NEW(count->elements, c->sizes->pool, 1);
    count->elements[0] = tc_size_counted(c->sizes, count->value, 0,
                                         tc_capacity(&c->outputs[0])->dims[axis], ceiling);
    count->value = tc_size_value(c->sizes, count->elements[0]);
    if (count->value->constant) count->elements = NULL;
    return TERCEL_OK;
}

tc_status tc_carry_counted(tc_carry *c) {
    TC_TRY(tc_expect_bounded_only(c, 0));
    TC_TRY(tc_emit_padded(c));
    return note_count(c, 0, NULL);
}

/* Exporters write a NonZero for each tensor that a mask selects from. Only as one node are their
 * counts known to be equal. */
static bool reuse_non_zero(tc_carry *c) {
    TC_FOR_USES (use, c->operands[0]) {
        if (!tc_node_is(use->node, TC_PRIM_PaddedNonZero)) continue;
        for (size_t i = 0; i < 2; i++) c->outputs[i] = (tc_bounded){use->node->outputs[i]};
        return true;
    }
    return false;
}

tc_status tc_carry_non_zero(tc_carry *c) {
    const tc_bounded *x = c->inputs[0];
    const tc_extents shape = tc_extents_of(c->sizes, x);
    if (x->extents)
        c->operands[0] =
            tc_emit_filled(c->bounds, x, ~0U, tc_emit_scalar(c->b, x->value->tensor.type, 0));
    if (!reuse_non_zero(c)) TC_TRY(tc_emit_padded(c));
    return note_count(c, 1, tc_extents_span(c->sizes, &shape, 0, shape.rank));
}

/* ---- Suppression ----------------------------------------------------------------------------- */

enum { BOXES, SCORES };

/* A score of NaN is never selected. */
static tc_status suppress(tc_carry *c, const tc_bounded *scores) {
    if (scores->extents)
        c->operands[SCORES] = tc_emit_filled(c->bounds, scores, ~0U,
                                             tc_emit_scalar(c->b, scores->value->tensor.type, NAN));
    return tc_emit_padded(c);
}

/* The plugins' outputs have fixed sizes. Every input has a row for each box, on axis 1. */
tc_status tc_carry_fixed_nms(tc_carry *c) {
    const tc_bounded *scores = c->inputs[SCORES];
    bool fits = scores->extents && tc_sole_bounded_axis(scores) == 1;
    for (size_t i = 0; fits && i < c->source->input_count; i++) {
        const tc_bounded *x = c->inputs[i];
        fits = !x || (tc_sole_bounded_axis(x) == 1 && x->extents[1] == scores->extents[1]);
    }
    return fits ? suppress(c, scores) : TC_DECLINE("its boxes are not known to fit its scores");
}

tc_status tc_carry_nms(tc_carry *c) {
    enum { IOU_THRESHOLD = 3 };
    const tc_extents boxes = tc_extents_of(c->sizes, c->inputs[BOXES]);
    const tc_extents scores = tc_extents_of(c->sizes, c->inputs[SCORES]);
    const tc_bounded *threshold = tc_carry_input(c, IOU_THRESHOLD);
    TC_TRY(tc_expect_bounded_only(c, TC_BIT(BOXES) | TC_BIT(SCORES)));
    if (boxes.rank != 3 || scores.rank != 3 || boxes.of[0] != scores.of[0] ||
        boxes.of[1] != scores.of[2] || !tc_is_fixed(boxes.of[2]))
        return TC_DECLINE("its boxes are not known to fit its scores");
    if (threshold && !threshold->value->constant)
        TC_TRY(tc_expect_guarded(c, tc_size_fixed(c->sizes, 1)));
    TC_TRY(suppress(c, c->inputs[SCORES]));
    return note_count(c, 0, tc_extents_span(c->sizes, &scores, 0, 3));
}

/* ---- TopK ------------------------------------------------------------------------------------ */

/* Has the run check that K lies in [0, length], where that cannot be shown now. */
static tc_status check_k(tc_carry *c, tc_size **k, tc_size *length) {
    tc_sizes *s = c->sizes;
    if (tc_size_at_most(s, tc_size_fixed(s, 0), *k) && tc_size_at_most(s, *k, length))
        return TERCEL_OK;
    if (tc_is_fixed(*k)) return TC_DECLINE("its axis is not known to have K elements");
    *k = tc_size_counted(s, tc_emit_checked_length(c->bounds, *k, length), 0, TC_MAX((*k)->most, 0),
                         length);
    return tc_expect_guarded(c, tc_size_fixed(s, 1));
}

/* Of equal elements the first is the better, so padding loses to the worst that there can be. */
static tc_value *emit_worst(tc_builder *b, tercel_type type, bool largest) {
    if (!largest && tc_type_is(type, TC_FLOATS)) return tc_emit_scalar(b, type, NAN);
    return tc_emit_extreme(b, type, !largest);
}

tc_status tc_carry_top_k(tc_carry *c) {
    const tc_topk_params *params = c->source->params;
    const tc_bounded *x = c->inputs[0];
    tc_extents shape = tc_extents_of(c->sizes, x), k;
    int axis;
    TC_TRY(tc_resolve_axis(params->axis, shape.rank, &axis));
    TC_TRY(tc_read_any_sizes(c->sizes, c->inputs[1], &k));
    if (k.rank != 1 || tc_type_is(x->value->tensor.type, TC_MINIFLOATS))
        return TC_DECLINE("it is of a rare form");
    TC_TRY(check_k(c, &k.of[0], shape.of[axis]));
    c->operands[0] = tc_emit_filled(c->bounds, x, TC_BIT(axis),
                                    emit_worst(c->b, x->value->tensor.type, params->largest));
    c->operands[1] = tc_emit_integers(c->b, &k.of[0]->most, 1);
    TC_TRY(tc_emit_padded(c));
    shape.of[axis] = k.of[0];
    for (size_t i = 0; i < c->source->output_count; i++)
        TC_TRY(tc_set_extents(c->bounds, &c->outputs[i], &shape));
    return TERCEL_OK;
}
