/* Checks on lists of axes, and filling. */
#include "engine/ops/tensor/axes.h"

#include "engine/graph/primitives/primitives.h"

tc_status tc_parse_leading_axis(tc_parse *p, void *params) {
    ((tc_axis_params *)params)->axis = tc_attribute_int(p, "axis", 0);
    return TERCEL_OK;
}

tc_status tc_attribute_per_axis(tc_parse *p, const char *name, tc_shape *list) {
    const tc_ints values = tc_attribute_ints(p, name);
    *list = (tc_shape){0};
    for (size_t i = 0; i < values.count; i++)
        TC_TRY_IN(tc_shape_append(list, values.items[i]), "'%s' has %zu entries", name,
                  values.count);
    return TERCEL_OK;
}

tc_status tc_resolve_axis_list(tc_shape *axes, int rank) {
    unsigned seen = 0;
    for (int i = 0; i < axes->rank; i++) {
        int axis;
        TC_TRY(tc_resolve_axis(axes->dims[i], rank, &axis));
        TC_REQUIRE(!(seen & TC_BIT(axis)), "axis %d is listed twice", axis);
        seen |= TC_BIT(axis);
        axes->dims[i] = axis;
    }
    return TERCEL_OK;
}

tc_status tc_resolve_axes_or_first(tc_shape *axes, int rank, int count) {
    if (axes->rank == 0)
        for (; axes->rank < count; axes->rank++) axes->dims[axes->rank] = axes->rank;
    return tc_resolve_axis_list(axes, rank);
}

tc_status tc_shape_extend(tc_shape *shape, const tc_shape *from, int first, int end) {
    for (int axis = first; axis < end; axis++) TC_TRY(tc_shape_append(shape, from->dims[axis]));
    return TERCEL_OK;
}
