/* The gathers and scatters. Indices are checked against the live part of the data, and those in
 * the padding point at something that is there. */
#include "engine/ops/tensor/indexing.h"
#include "engine/bounds/rules.h"
#include "engine/graph/primitives/primitives.h"

enum { DATA, INDICES, UPDATES };

static tc_status expect_guarded_indices(const tc_carry *c) {
    const tc_extents indices = tc_extents_of(c->sizes, c->inputs[INDICES]);
    return tc_expect_guarded(c, tc_extents_span(c->sizes, &indices, 0, indices.rank));
}

/* For indices into the data's axes [first, end). */
static tc_status prepare_indices(tc_carry *c, int first, int end) {
    const tc_bounded *indices = c->inputs[INDICES];
    const tc_extents data = tc_extents_of(c->sizes, c->inputs[DATA]);
    tc_extents indexed = {0};
    tc_extents_extend(&indexed, &data, first, end);
    const tc_size *places = tc_extents_span(c->sizes, &data, first, end);
    if (tc_is_fixed(places) && indices->value->constant && !indices->extents) return TERCEL_OK;
    TC_TRY(expect_guarded_indices(c));
    if (places->most == 0) return TC_DECLINE("it reads from an empty axis");
    c->operands[INDICES] = tc_is_fixed(places)
                               ? tc_emit_harmless(c->bounds, indices, 0)
                               : tc_emit_positions(c->bounds, indices, &indexed, NULL);
    return TERCEL_OK;
}

static tc_status resolve_axis(const tc_carry *c, int64_t given, int *axis) {
    return tc_resolve_axis(given, tc_capacity(c->inputs[DATA])->rank, axis);
}

tc_status tc_carry_gather(tc_carry *c) {
    const tc_extents data = tc_extents_of(c->sizes, c->inputs[DATA]);
    const tc_extents indices = tc_extents_of(c->sizes, c->inputs[INDICES]);
    tc_extents shape = {0};
    int axis;
    TC_TRY(resolve_axis(c, ((const tc_axis_params *)c->source->params)->axis, &axis));
    TC_TRY(prepare_indices(c, axis, axis + 1));
    TC_TRY(tc_emit_padded(c));
    tc_extents_extend(&shape, &data, 0, axis);
    tc_extents_extend(&shape, &indices, 0, indices.rank);
    tc_extents_extend(&shape, &data, axis + 1, data.rank);
    return tc_set_extents(c->bounds, &c->outputs[0], &shape);
}

static tc_status expect_indices_within(const tc_carry *c, int along) {
    const tc_extents data = tc_extents_of(c->sizes, c->inputs[DATA]);
    const tc_extents indices = tc_extents_of(c->sizes, c->inputs[INDICES]);
    bool fits = indices.rank == data.rank;
    for (int axis = 0; fits && axis < data.rank; axis++)
        fits = axis == along || tc_size_at_most(c->sizes, indices.of[axis], data.of[axis]);
    return fits ? TERCEL_OK : TC_DECLINE("its indices are not known to fit its data");
}

tc_status tc_carry_gather_elements(tc_carry *c) {
    int axis;
    TC_TRY(resolve_axis(c, ((const tc_axis_params *)c->source->params)->axis, &axis));
    TC_TRY(expect_indices_within(c, axis));
    TC_TRY(prepare_indices(c, axis, axis + 1));
    TC_TRY(tc_emit_padded(c));
    return tc_keep_extents(c, c->inputs[INDICES]);
}

/* Gives the shape of what the tuples select, and the axis after the last that they index. */
static tc_status follow_tuples(const tc_carry *c, int64_t batch_axes, tc_extents *shape, int *end) {
    const tc_extents data = tc_extents_of(c->sizes, c->inputs[DATA]);
    *shape = tc_extents_of(c->sizes, c->inputs[INDICES]);
    bool fits = batch_axes >= 0 && batch_axes < shape->rank;
    const tc_size *depth = fits ? shape->of[--shape->rank] : NULL;
    fits = fits && tc_is_fixed(depth) && depth->offset > 0 && depth->offset <= data.rank - batch_axes;
    for (int axis = 0; fits && axis < batch_axes; axis++) fits = shape->of[axis] == data.of[axis];
    if (!fits) return TC_DECLINE("its indices are not known to fit its data");
    *end = (int)(batch_axes + depth->offset);
    tc_extents_extend(shape, &data, *end, data.rank);
    return TERCEL_OK;
}

tc_status tc_carry_gather_nd(tc_carry *c) {
    const int64_t batch_axes = ((const tc_gather_nd_params *)c->source->params)->batch_dims;
    tc_extents shape;
    int end;
    TC_TRY(follow_tuples(c, batch_axes, &shape, &end));
    TC_TRY(prepare_indices(c, (int)batch_axes, end));
    TC_TRY(tc_emit_padded(c));
    return tc_set_extents(c->bounds, &c->outputs[0], &shape);
}

/* The data gets one more place along axis `first`, which takes the updates in the padding. */
static tc_status scatter(tc_carry *c, int first, int end, const tc_extents *selected) {
    const tc_extents data = tc_extents_of(c->sizes, c->inputs[DATA]);
    const tc_extents updates = tc_extents_of(c->sizes, c->inputs[UPDATES]);
    bool fits = updates.rank == selected->rank;
    for (int axis = 0; fits && axis < updates.rank; axis++)
        fits = updates.of[axis] == selected->of[axis];
    if (!fits) return TC_DECLINE("its updates are not known to fit its indices");
    if (!c->inputs[INDICES]->extents) {
        TC_TRY(prepare_indices(c, first, end));
    } else {
        tc_extents indexed = {0};
        tc_pad_params extra = {TC_PAD_CONSTANT};
        extra.end[first] = 1;
        tc_extents_extend(&indexed, &data, first, end);
        TC_TRY(expect_guarded_indices(c));
        if (tc_count(&c->operands[DATA]->tensor) == 0) return TC_DECLINE("its data is empty");
        c->operands[INDICES] =
            tc_emit_positions(c->bounds, c->inputs[INDICES], &indexed, &data.of[first]->most);
        c->operands[DATA] = TC_EMIT(c->b, TC_PRIM_Pad, &extra, c->operands[DATA]);
    }
    TC_TRY(tc_emit_padded(c));
    return tc_set_extents(c->bounds, &c->outputs[0], &data);
}

tc_status tc_carry_scatter_elements(tc_carry *c) {
    const tc_extents selected = tc_extents_of(c->sizes, c->inputs[INDICES]);
    int axis;
    TC_TRY(resolve_axis(c, ((const tc_scatter_params *)c->source->params)->axis, &axis));
    TC_TRY(expect_indices_within(c, axis));
    return scatter(c, axis, axis + 1, &selected);
}

tc_status tc_carry_scatter_nd(tc_carry *c) {
    tc_extents selected;
    int end;
    TC_TRY(follow_tuples(c, 0, &selected, &end));
    return scatter(c, 0, end, &selected);
}
