/* Finds an old size that arithmetic uses as a number, such as the width in box decoding. */
#include "tools/edit/resizing.h"

#include <math.h>

static bool is_about(double a, double b) {
    return fabs(a - b) <= 0x1p-10 * b; /* in float16 too */
}

/* As it scales, clips, mirrors or centres coordinates. Small sizes are too like strides and other
 * factors, and 255 is a range of colours. */
static bool stands_for_side(double number, int64_t size) {
    enum { LEAST_SIDE = 8, LEAST_HALVED_SIDE = 128, COLOURS = 255 };
    for (int64_t side = size - 1; size >= LEAST_SIDE && side <= size; side++) {
        if (side == COLOURS && size != COLOURS) continue;
        if (number == (double)side || is_about(number, 1.0 / (double)side)) return true;
        if (size >= LEAST_HALVED_SIDE &&
            (2 * number == (double)side || is_about(number, 2.0 / (double)side)))
            return true;
    }
    return false;
}

/* `divides_positions` is how a flat index becomes a row and a column, in a map of any level. */
static bool stands_for_size(const tc_resizing *r, double number, bool divides_positions) {
    enum { LEAST_DIVISOR = 4 };
    for (size_t i = 0; i < r->step->changes.count; i++) {
        const tc_size_change *c = &r->step->changes.items[i];
        if (c->of_input && stands_for_side(fabs(number), c->from)) return true;
        if (divides_positions && number >= LEAST_DIVISOR &&
            (number == (double)c->from || number == (double)c->from - 1))
            return true;
    }
    return false;
}

bool tc_holds_sizes(const tc_resizing *r, const tc_tensor *numbers, bool divides_positions) {
    enum { MOST_NUMBERS = 512 };
    int64_t matches = 0;
    for (int64_t i = 0; tc_count(numbers) <= MOST_NUMBERS && i < tc_count(numbers); i++)
        matches += stands_for_size(r, tc_real_at(numbers, i), divides_positions);
    return matches > 0 && 4 * matches >= tc_count(numbers);
}

/* A mean that is written as a sum and the old count. */
static bool divides_by_old_count(const tc_resizing *r, const tc_value *sum,
                                 const tc_tensor *number) {
    if (!sum || !sum->producer || !tc_node_is(sum->producer, TC_ONNX_ReduceSum) ||
        tc_count(number) != 1)
        return false;
    double counts[2];
    const tc_inference *inferences[] = {&r->before, &r->after};
    for (size_t i = 0; i < 2; i++) {
        const tc_tensor *x = tc_inferred(inferences[i], sum->producer->inputs[0]),
                        *y = tc_inferred(inferences[i], sum);
        if (!x || !y || tc_count(y) == 0) return false;
        counts[i] = (double)tc_count(x) / (double)tc_count(y);
    }
    const double value = tc_real_at(number, 0);
    return counts[0] != counts[1] && (value == counts[0] || is_about(value, 1 / counts[0]));
}

static bool is_shape_arithmetic(const tc_resizing *r, const tc_node *node) {
    const tc_tensor *result = tc_inferred(&r->before, node->outputs[0]);
    return result && result->data && result->shape.rank <= 1 && tc_count(result) <= 4;
}

tc_status tc_check_numbers(const tc_resizing *r, const tc_node *node) {
    const tc_trail result = tc_trail_of(r, node->outputs[0]);
    /* Normalisation and activations have numbers of their own. */
    const bool of_features =
        (result.feeds_layer && !result.positions) || is_shape_arithmetic(r, node);
    for (size_t i = 0; i < node->input_count; i++) {
        const tc_tensor *numbers = tc_hard_coded(r, node->inputs[i]);
        if (!numbers) continue;
        const bool divides_positions =
            result.positions && i == 1 && TC_NODE_IS_ANY(node, TC_ONNX_Div, TC_ONNX_Mod);
        if ((!of_features && tc_holds_sizes(r, numbers, divides_positions)) ||
            (TC_NODE_IS_ANY(node, TC_ONNX_Div, TC_ONNX_Mul) &&
             divides_by_old_count(r, tc_node_input(node, !i), numbers)))
            return tc_refuse_constant(r, node->inputs[i]);
    }
    const bool clips = !of_features && stands_for_size(r, tc_written_number(node, "max", 0), false);
    return clips ? tc_refuse_attribute("max") : TERCEL_OK;
}
