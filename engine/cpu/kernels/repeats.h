/* The commonest broadcasts, which need no index arithmetic: an operand is one number, or has the
 * output's last axes, and so only repeats. */
#pragma once

#include "engine/graph/graph.h"

static inline bool tc_only_repeats(const tc_shape *operand, const tc_shape *output) {
    int first = 0;
    while (first < operand->rank && operand->dims[first] == 1) first++;
    for (int axis = first; axis < operand->rank; axis++)
        if (operand->dims[axis] != output->dims[output->rank - operand->rank + axis]) return false;
    return true;
}

static inline bool tc_inputs_only_repeat(const tc_node *node) {
    const tc_shape *output = &node->outputs[0]->tensor.shape;
    return tc_only_repeats(&node->inputs[0]->tensor.shape, output) &&
           tc_only_repeats(&node->inputs[1]->tensor.shape, output);
}

/* Defines the kernel `name`, which does `a operator b` on such inputs. The compiler makes vector
 * loops of the first two cases. */
#define TC_REPEATING_KERNEL(name, input_type, operator, output_type)                               \
    static tc_status name(const tc_launch *launch) {                                               \
        const tc_operands *o = &launch->operands;                                                  \
        const input_type *a = o->inputs[0]->data, *b = o->inputs[1]->data;                         \
        const int64_t a_count = tc_count(o->inputs[0]), b_count = tc_count(o->inputs[1]),          \
                      count = tc_count(o->outputs[0]);                                             \
        typedef output_type result;                                                                \
        result *y = o->outputs[0]->data;                                                           \
        if (a_count == b_count) {                                                                  \
            for (int64_t i = 0; i < count; i++) y[i] = a[i] operator b[i];                         \
        } else if (b_count == 1) {                                                                 \
            const input_type number = *b;                                                          \
            for (int64_t i = 0; i < count; i++) y[i] = a[i] operator number;                       \
        } else {                                                                                   \
            for (int64_t i = 0, j = 0, k = 0; i < count; i++) {                                    \
                y[i] = a[j] operator b[k];                                                         \
                j = j + 1 < a_count ? j + 1 : 0;                                                   \
                k = k + 1 < b_count ? k + 1 : 0;                                                   \
            }                                                                                      \
        }                                                                                          \
        return TERCEL_OK;                                                                          \
    }
