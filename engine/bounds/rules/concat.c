/* Concat. Along a bounded axis, the parts are joined with their padding, and the live rows are then
 * picked out. */
#include "engine/bounds/rules.h"
#include "engine/graph/catalog.h"
#include "engine/graph/primitives/primitives.h"

#include <string.h>

/* Where the live rows lie among parts of these lengths. */
static tc_status find_places(tc_carry *c, tc_joining *joining, tc_size *total) {
    tc_builder *b = c->b;
    tc_value **lengths, *found[2];
    TC_NEW(lengths, c->sizes->pool, joining->count);
    int64_t rows = 0;
    for (size_t i = 0; i < joining->count; i++) rows += joining->lengths[i]->most;
    tc_value *parts = tc_emit_constant(b, TERCEL_INT64, TC_SHAPE(rows), NULL);
    tc_value *ranks = tc_emit_constant(b, TERCEL_INT64, TC_SHAPE(rows), NULL);
    TC_TRY(b->status);
    for (size_t i = 0, row = 0; i < joining->count; i++) {
        lengths[i] = tc_size_value(c->sizes, joining->lengths[i]);
        for (int64_t rank = 0; rank < joining->lengths[i]->most; rank++, row++) {
            ((int64_t *)parts->tensor.data)[row] = (int64_t)i;
            ((int64_t *)ranks->tensor.data)[row] = rank;
        }
    }
    tc_value *all = tc_emit(b, TC_ONNX_Concat, &(tc_axis_params){0}, lengths, joining->count);
    tc_value *is_live = TC_OP(b, TC_ONNX_Less, ranks, TC_OP(b, TC_ONNX_Gather, all, parts));
    tc_emit_outputs(b, tc_get_op(b->graph->settings, TC_PRIM_PaddedNonZero), NULL, &is_live, 1,
                    found, 2);
    if (!total->value) total->value = found[1];
    /* As with `n` and `100 - n`, the sum may need less room than the parts. */
    tc_bounded places = {tc_emit_reshape(b, found[0], TC_SHAPE(rows))};
    TC_TRY(tc_set_extents(c->bounds, &places, &(tc_extents){1, {total}}));
    joining->places = tc_emit_harmless(c->bounds, &places, 0);
    return b->status;
}

/* Boxes, scores and labels are joined alike, and share this work. */
static tc_status share_places(tc_carry *c, tc_joining *joining, tc_size *total) {
    for (size_t i = 0; i < c->bounds->joinings.count; i++) {
        const tc_joining *known = &c->bounds->joinings.items[i];
        if (known->count == joining->count &&
            memcmp(known->lengths, joining->lengths, known->count * sizeof(tc_size *)) == 0) {
            *joining = *known;
            return TERCEL_OK;
        }
    }
    TC_TRY(find_places(c, joining, total));
    TC_PUSH(c->sizes->pool, &c->bounds->joinings, *joining);
    return TERCEL_OK;
}

static bool has_gaps(const tc_joining *joining) {
    for (size_t i = 0; i + 1 < joining->count; i++)
        if (!tc_is_fixed(joining->lengths[i])) return true;
    return false;
}

static tc_status measure_parts(tc_carry *c, int axis, tc_extents *shape, tc_joining *joining) {
    TC_NEW(joining->lengths, c->sizes->pool, c->source->input_count);
    for (size_t i = 0; i < c->source->input_count; i++) {
        tc_extents part = tc_extents_of(c->sizes, c->inputs[i]);
        if (part.rank != tc_capacity(&c->outputs[0])->rank || tc_size_is(part.of[axis], 0))
            continue; /* Concat passes over an empty input, whatever its shape */
        tc_size *length = joining->lengths[joining->count++] = part.of[axis];
        if (joining->count == 1) {
            *shape = part;
            continue;
        }
        part.of[axis] = shape->of[axis] = tc_size_add(c->sizes, shape->of[axis], length);
        if (memcmp(part.of, shape->of, sizeof part.of) != 0)
            return TC_DECLINE("its inputs are not known to have the same size");
    }
    return joining->count ? TERCEL_OK : TC_DECLINE("its inputs are all empty");
}

tc_status tc_carry_concat(tc_carry *c) {
    tc_bounded *y = &c->outputs[0];
    tc_extents shape;
    tc_joining joining = {0};
    int axis;
    TC_TRY(tc_emit_padded(c));
    TC_TRY(tc_resolve_axis(((const tc_axis_params *)c->source->params)->axis, tc_capacity(y)->rank,
                           &axis));
    TC_TRY(measure_parts(c, axis, &shape, &joining));
    if (has_gaps(&joining)) {
        TC_TRY(share_places(c, &joining, shape.of[axis]));
        y->value = TC_EMIT(c->b, TC_ONNX_Gather, &(tc_axis_params){axis}, y->value, joining.places);
    }
    return tc_set_extents(c->bounds, y, &shape);
}
