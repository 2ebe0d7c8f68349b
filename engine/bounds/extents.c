/* Shapes whose sizes the run may decide. */
#include "engine/bounds/rules.h"

tc_extents tc_extents_of(tc_sizes *s, const tc_bounded *x) {
    const tc_shape *shape = tc_capacity(x);
    tc_extents extents = {shape->rank};
    for (int axis = 0; axis < shape->rank; axis++)
        extents.of[axis] = x->extents ? x->extents[axis] : tc_size_fixed(s, shape->dims[axis]);
    return extents;
}

tc_shape tc_largest_shape(const tc_extents *extents) {
    tc_shape shape = {TC_MIN(extents->rank, TC_MAX_RANK)};
    for (int axis = 0; axis < shape.rank; axis++) shape.dims[axis] = extents->of[axis]->most;
    return shape;
}

tc_size *tc_extents_span(tc_sizes *s, const tc_extents *extents, int first, int end) {
    tc_size *product = tc_size_fixed(s, 1);
    for (int axis = first; axis < end; axis++)
        product = tc_size_multiply(s, product, extents->of[axis]);
    return product;
}

void tc_extents_extend(tc_extents *extents, const tc_extents *from, int first, int end) {
    for (int axis = first; axis < end && extents->rank < TC_MOST_ELEMENTS; axis++)
        extents->of[extents->rank++] = from->of[axis];
}

tc_status tc_extents_broadcast(tc_sizes *s, tc_extents *result, const tc_extents *other) {
    tc_extents both = {TC_MAX(result->rank, other->rank)};
    tc_size *one = tc_size_fixed(s, 1);
    for (int back = 1; back <= both.rank; back++) {
        tc_size *a = back <= result->rank ? result->of[result->rank - back] : one;
        tc_size *b = back <= other->rank ? other->of[other->rank - back] : one;
        if (a != b && a != one && b != one)
            return TC_DECLINE("its inputs are not known to have the same size");
        both.of[both.rank - back] = a == one ? b : a;
    }
    *result = both;
    return TERCEL_OK;
}

int tc_sole_bounded_axis(const tc_bounded *x) {
    int found = -1;
    for (int axis = 0; axis < tc_capacity(x)->rank; axis++) {
        if (!tc_is_bounded_on(x, axis)) continue;
        if (found >= 0) return -1;
        found = axis;
    }
    return found;
}

bool tc_is_prefix(const tc_bounded *x) {
    const int axis = tc_sole_bounded_axis(x);
    return axis >= 0 && tc_shape_span(tc_capacity(x), 0, axis) == 1;
}

/* Padding at the end of a tensor costs memory, but next to no time. Elsewhere it costs both. */
tc_status tc_check_capacity(const tc_bounds *bounds, tercel_type type, const tc_extents *extents) {
    enum { FREE_AT_THE_END = 512 << 20, FREE_WITHIN = 1 << 20 };
    const tc_tensor room = {type, tc_largest_shape(extents)};
    if (tc_type_is(type, TC_STRINGS)) return TC_DECLINE("text cannot be padded");
    if (extents->rank <= TC_MAX_RANK && tc_tensor_check(&room, bounds->most_bytes) == TERCEL_OK) {
        const tc_bounded x = {&(tc_value){.tensor = room}, (tc_size **)extents->of};
        const size_t bytes = tc_bytes(&room), largest = bounds->largest_ordinary;
        if (tc_is_prefix(&x) ? bytes <= FREE_AT_THE_END || bytes / 8 <= largest
                             : bytes <= FREE_WITHIN || bytes / 2 <= largest)
            return TERCEL_OK;
    }
    return TC_UNSUPPORTED("room for its largest result, %s, would cost too much",
                          TC_TENSOR_TEXT(&room));
}

/* An axis is exactly as long as its size can be, so axes of equal sizes have equal capacities. */
tc_status tc_set_extents(tc_bounds *bounds, tc_bounded *x, const tc_extents *extents) {
    TC_TRY(bounds->b.status);
    if (extents->rank != tc_capacity(x)->rank) return TC_DECLINE("its rank cannot be foreseen");
    bool is_bounded = false;
    for (int axis = 0; axis < extents->rank; axis++) {
        tc_size *size = extents->of[axis];
        if (size->most > tc_capacity(x)->dims[axis] ||
            !tc_size_at_most(&bounds->sizes, tc_size_fixed(&bounds->sizes, 0), size))
            return TC_DECLINE("its size has no bound");
        x->value = tc_emit_slice(&bounds->b, x->value, axis, 0, size->most);
        TC_TRY(bounds->b.status);
        is_bounded |= !tc_is_fixed(size);
    }
    x->extents = NULL;
    if (!is_bounded) return TERCEL_OK;
    TC_TRY_MEMORY(x->extents = tc_pool_copy(bounds->sizes.pool, extents->of, (size_t)extents->rank,
                                            sizeof(tc_size *)));
    return tc_check_capacity(bounds, x->value->tensor.type, extents);
}

tc_status tc_keep_extents(tc_carry *c, const tc_bounded *x) {
    for (tc_bounded *y = c->outputs; y < c->outputs + c->source->output_count; y++) {
        tc_extents extents = tc_extents_of(c->sizes, y);
        for (int axis = 0; axis < tc_capacity(x)->rank; axis++) {
            if (!tc_is_bounded_on(x, axis)) continue;
            if (axis >= extents.rank || tc_capacity(y)->dims[axis] != tc_capacity(x)->dims[axis])
                return TC_DECLINE("it changes an axis whose size depends on data");
            extents.of[axis] = x->extents[axis];
        }
        TC_TRY(tc_set_extents(c->bounds, y, &extents));
    }
    return TERCEL_OK;
}
