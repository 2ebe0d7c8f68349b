/* Looks through the nodes that only move data, so that a fused kernel can read or write in place.
 *
 * A tc_strided gives axes of the caller's choice to some elements of a value. Each step names the
 * same elements in a neighbouring value. A step that strides cannot express gives false, and
 * changes nothing. */
#pragma once

#include "engine/graph/graph.h"

typedef struct tc_strided {
    tc_value *value;
    tc_shape shape;
    /* In elements of the dense value. Strides are never negative, and 0 along an axis of size 1. */
    int64_t offset, strides[TC_MAX_RANK];
    int copies; /* that the steps have passed */
} tc_strided;

/* All of the value, in its own order. */
tc_strided tc_strided_whole(tc_value *value, tc_shape shape);

void tc_strided_set_axis(tc_strided *s, int axis, int64_t size, int64_t stride);

/* The general step: element `index` of s->value is element offset + index . strides of `other`. */
bool tc_strided_move(tc_strided *s, tc_value *other, int64_t offset, const int64_t *strides);

/* To a value that is broadcast to s->value, such as an input of the pointwise node that makes it.
 */
bool tc_strided_enter(tc_strided *s, tc_value *operand);

/* To the input of the Softmax that makes s->value, if that runs over just this axis of `s`. */
bool tc_strided_enter_softmax(tc_strided *s, int axis);

/* To the input of the Reshape, the Copy or the Cast from float16 that makes s->value. */
bool tc_strided_step_back(tc_strided *s);
void tc_strided_trace_back(tc_strided *s);

/* On through every Reshape, transpose and Cast between floats that is its input's only reader. */
void tc_strided_trace_forward(tc_strided *s);

/* Whether the last axis is made of aligned runs of `lanes` neighbouring elements. */
bool tc_strided_has_vectors(const tc_strided *s, int64_t lanes);

/* Whether the node is a Cast from float16 to float32, or the other way. */
bool tc_is_float_cast(const tc_node *node);
