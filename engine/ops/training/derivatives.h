/* The derivatives of single operators, as further operators. */
#pragma once

#include "engine/graph/builder.h"

/* One application of an operator, with `dy`, the gradient at its output. */
typedef struct tc_backward_step {
    tc_value *const *inputs;
    tc_value *y, *dy;
} tc_backward_step;

/* The gradient at one of the inputs, or NULL for none. It may still be broadcast. */
typedef tc_value *tc_gradient_rule(tc_builder *b, const tc_backward_step *step, size_t input);

/* NULL if that operator's is not known. */
tc_gradient_rule *tc_find_derivative(const tc_op *op);

/* Adds up the axes along which `shape` was broadcast to that of `x`. */
tc_value *tc_emit_sum_to(tc_builder *b, tc_value *x, const tc_shape *shape);
