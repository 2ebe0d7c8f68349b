/* An offset in a dense tensor is a number whose digits are the positions along its axes. A step
 * gives each digit another weight, which is linear as long as no digit ever carries. */
#include "engine/passes/strided.h"

#include "engine/passes/match.h"

#include <string.h>

tc_strided tc_strided_whole(tc_value *value, tc_shape shape) {
    tc_strided s = {.value = value, .shape = shape};
    tc_shape_strides(&shape, s.strides);
    for (int k = 0; k < shape.rank; k++) tc_strided_set_axis(&s, k, shape.dims[k], s.strides[k]);
    return s;
}

void tc_strided_set_axis(tc_strided *s, int axis, int64_t size, int64_t stride) {
    s->shape.dims[axis] = size;
    s->strides[axis] = size > 1 ? stride : 0;
}

typedef struct digits {
    tc_shape bases;
    int64_t weights[1][TC_MAX_RANK];
    int64_t highest[TC_MAX_RANK]; /* that each has reached */
} digits;

/* Gives a distance with the new weights, and notes that it is gone so many times. */
static int64_t reweigh(digits *d, int64_t distance, int64_t times) {
    int64_t sum = 0;
    for (int axis = d->bases.rank - 1; axis >= 0; axis--) {
        const int64_t digit = distance % d->bases.dims[axis];
        distance /= d->bases.dims[axis];
        d->highest[axis] += digit * times;
        sum += digit * d->weights[0][axis];
    }
    return sum;
}

bool tc_strided_move(tc_strided *s, tc_value *other, int64_t offset, const int64_t *strides) {
    if (tc_count(&s->value->tensor) == 0) return false;
    digits d = {.bases = s->value->tensor.shape};
    memcpy(d.weights[0], strides, (size_t)d.bases.rank * sizeof *strides);
    tc_merge_axes(&d.bases, d.weights, 1);
    tc_strided moved = *s;
    moved.value = other;
    moved.offset = offset + reweigh(&d, s->offset, 1);
    for (int k = 0; k < s->shape.rank; k++) {
        moved.strides[k] = reweigh(&d, s->strides[k], s->shape.dims[k] - 1);
        if (moved.strides[k] < 0) return false;
    }
    for (int axis = 0; axis < d.bases.rank; axis++)
        if (d.highest[axis] >= d.bases.dims[axis]) return false;
    *s = moved;
    return true;
}

bool tc_strided_enter(tc_strided *s, tc_value *operand) {
    int64_t strides[TC_MAX_RANK] = {0};
    tc_broadcast_strides(&operand->tensor, &s->value->tensor.shape, strides);
    return tc_strided_move(s, operand, 0, strides);
}

bool tc_strided_enter_softmax(tc_strided *s, int axis) {
    const tc_node *softmax = tc_made_by(s->value, TC_PRIM_Softmax);
    if (!softmax) return false;
    const int64_t along = ((const tc_axis_params *)softmax->params)->axis;
    int64_t position[TC_MAX_RANK] = {0}, line[TC_MAX_RANK] = {0};
    position[along] = 1;
    tc_shape_strides(&s->value->tensor.shape, line);
    tc_strided in_line = *s;
    if (s->shape.dims[axis] != s->value->tensor.shape.dims[along] ||
        (s->shape.dims[axis] > 1 && s->strides[axis] != line[along]) ||
        !tc_strided_move(&in_line, s->value, 0, position))
        return false;
    s->value = softmax->inputs[0];
    return true;
}

static bool is_float(const tc_value *value) {
    return value->tensor.type == TERCEL_FLOAT16 || value->tensor.type == TERCEL_FLOAT32;
}

bool tc_is_float_cast(const tc_node *node) {
    return tc_node_is(node, TC_ONNX_Cast) && is_float(node->inputs[0]) &&
           is_float(node->outputs[0]);
}

bool tc_strided_step_back(tc_strided *s) {
    const tc_node *node = s->value->producer;
    if (tc_node_is(node, TC_PRIM_Reshape) ||
        (tc_is_float_cast(node) && node->inputs[0]->tensor.type == TERCEL_FLOAT16)) {
        s->value = node->inputs[0];
        return true;
    }
    if (!tc_node_is(node, TC_PRIM_Copy)) return false;
    int64_t strides[TC_MAX_RANK] = {0};
    const int64_t offset = tc_copy_strides(node->params, &node->inputs[0]->tensor, strides);
    if (!tc_strided_move(s, node->inputs[0], offset, strides)) return false;
    s->copies++;
    return true;
}

void tc_strided_trace_back(tc_strided *s) {
    while (tc_strided_step_back(s)) {
    }
}

/* A Copy that keeps the count and repeats nothing only reorders, though it may drop axes of 1. */
static bool step_through_copy(tc_strided *s, const tc_node *node) {
    const tc_copy_params *copy = node->params;
    int64_t dense[TC_MAX_RANK] = {0}, strides[TC_MAX_RANK] = {0};
    if (tc_shape_count(&copy->shape) != tc_count(&s->value->tensor)) return false;
    tc_shape_strides(&copy->shape, dense);
    for (int k = 0; k < copy->shape.rank; k++) {
        if (copy->shape.dims[k] == 1) continue;
        if (copy->step[k] != 1) return false;
        strides[copy->source[k]] = dense[k];
    }
    if (!tc_strided_move(s, node->outputs[0], 0, strides)) return false;
    s->copies++;
    return true;
}

void tc_strided_trace_forward(tc_strided *s) {
    for (const tc_node *node; (node = tc_sole_consumer(s->value));) {
        if (tc_node_is(node, TC_PRIM_Reshape) || tc_is_float_cast(node))
            s->value = node->outputs[0];
        else if (!tc_node_is(node, TC_PRIM_Copy) || !step_through_copy(s, node))
            return;
    }
}

bool tc_strided_has_vectors(const tc_strided *s, int64_t lanes) {
    const int last = s->shape.rank - 1;
    for (int k = 0; k < last; k++)
        if (s->strides[k] % lanes) return false;
    return s->strides[last] == 1 && s->shape.dims[last] % lanes == 0 && s->offset % lanes == 0;
}
