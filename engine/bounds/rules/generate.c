/* Operators that are told the shape of their result. */
#include "engine/bounds/rules.h"

static tc_status emit_at_capacity(tc_carry *c, size_t shape_input, tercel_type type, const tc_extents *shape) {
    const tc_shape capacity = tc_largest_shape(shape);
    TC_TRY(tc_check_capacity(c->bounds, type, shape));
    c->operands[shape_input] = tc_emit_integers(c->b, capacity.dims, (size_t)capacity.rank);
    TC_TRY(tc_emit_padded(c));
    return tc_set_extents(c->bounds, &c->outputs[0], shape);
}

tc_status tc_carry_constant(tc_carry *c) {
    tc_extents shape;
    TC_TRY(tc_read_sizes(c->sizes, c->inputs[0], &shape));
    return emit_at_capacity(c, 0, ((const tc_tensor *)c->source->params)->type, &shape);
}

tc_status tc_carry_expand(tc_carry *c) {
    tc_extents shape = tc_extents_of(c->sizes, c->inputs[0]), asked;
    TC_TRY(tc_read_sizes(c->sizes, c->inputs[1], &asked));
    TC_TRY(tc_extents_broadcast(c->sizes, &shape, &asked));
    return emit_at_capacity(c, 1, c->operands[0]->tensor.type, &shape);
}

/* Copies of an axis with padding would have that padding between them. */
tc_status tc_carry_tile(tc_carry *c) {
    tc_extents shape = tc_extents_of(c->sizes, c->inputs[0]), repeats;
    TC_TRY(tc_read_sizes(c->sizes, c->inputs[1], &repeats));
    if (repeats.rank != shape.rank || tc_carry_input(c, 2)) return TC_DECLINE("it names one axis");
    for (int axis = 0; axis < shape.rank; axis++) {
        if (!tc_is_fixed(shape.of[axis]) && !tc_size_is(repeats.of[axis], 1))
            return TC_DECLINE("it repeats an axis whose size depends on data");
        shape.of[axis] = tc_size_multiply(c->sizes, shape.of[axis], repeats.of[axis]);
    }
    const tc_shape most = tc_largest_shape(&repeats);
    TC_TRY(tc_check_capacity(c->bounds, c->operands[0]->tensor.type, &shape));
    c->operands[1] = tc_emit_integers(c->b, most.dims, (size_t)most.rank);
    TC_TRY(tc_emit_padded(c));
    return tc_set_extents(c->bounds, &c->outputs[0], &shape);
}

tc_status tc_carry_range(tc_carry *c) {
    enum { START, LIMIT, DELTA, INPUTS };
    const tercel_type type = c->operands[START]->tensor.type;
    tc_extents given[INPUTS];
    for (size_t i = 0; i < INPUTS; i++) {
        TC_TRY(tc_read_sizes(c->sizes, c->inputs[i], &given[i]));
        if (given[i].rank != 1) return TC_DECLINE("an input is not one number");
    }
    tc_size *start = given[START].of[0], *delta = given[DELTA].of[0];
    if (!tc_is_fixed(delta) || delta->offset <= 0 || delta->offset > INT32_MAX)
        return TC_DECLINE("it does not count up in known steps");
    const tc_extents shape = {1, {tc_size_steps(c->sizes, start, given[LIMIT].of[0], delta->offset)}};
    TC_TRY(tc_check_capacity(c->bounds, TERCEL_INT64, &shape));
    tc_value *numbers = tc_emit_counting(c->b, shape.of[0]->most, delta->offset);
    if (!tc_size_is(start, 0))
        numbers = TC_OP(c->b, TC_ONNX_Add, numbers, tc_size_value(c->sizes, start));
    c->outputs[0] = (tc_bounded){tc_emit_cast(c->b, numbers, type)};
    return tc_set_extents(c->bounds, &c->outputs[0], &shape);
}
