/* RNN, GRU and LSTM: the unrolled form against the reference kernel, and both against values. */
#include "tests/support/harness.h"

#include <math.h>

static test_value *maybe(test_graph *g, bool is_constant, tc_shape shape) {
    return test_pick(g, 0, 2)
               ? (is_constant ? test_constant : test_input)(g, TERCEL_FLOAT32, shape, -1, 1)
               : NULL;
}

static void add_random_cell(test_graph *g, const char *op, int64_t gates, bool has_lengths) {
    static const char *const directions[] = {"forward", "reverse", "bidirectional"};
    const int64_t direction = test_pick(g, 0, 2), ways = direction == 2 ? 2 : 1,
                  layout = test_pick(g, 0, 1);
    const int64_t steps = test_pick(g, 1, 4), batch = test_pick(g, 1, 3), input = test_edge(g, 9),
                  hidden = test_edge(g, 17);
    const bool is_lstm = gates == 4;
    const tc_shape state = layout ? TC_SHAPE(batch, ways, hidden) : TC_SHAPE(ways, batch, hidden);
    test_value *in[8] = {NULL};
    in[0] =
        test_input(g, TERCEL_FLOAT32,
                   layout ? TC_SHAPE(batch, steps, input) : TC_SHAPE(steps, batch, input), -1, 1);
    in[1] = test_constant(g, TERCEL_FLOAT32, TC_SHAPE(ways, gates * hidden, input), -0.5, 0.5);
    in[2] = (test_pick(g, 0, 3) ? test_constant : test_input)(
        g, TERCEL_FLOAT32, TC_SHAPE(ways, gates * hidden, hidden), -0.4, 0.4);
    in[3] = maybe(g, true, TC_SHAPE(ways, 2 * gates * hidden));
    if (has_lengths) in[4] = test_input(g, TERCEL_INT32, TC_SHAPE(batch), 0, (double)steps);
    in[5] = maybe(g, false, state);
    if (is_lstm) in[6] = maybe(g, false, state);
    if (is_lstm) in[7] = maybe(g, true, TC_SHAPE(ways, 3 * hidden));
    const int64_t option = test_pick(g, 0, 1);
    const tc_attribute variant = TC_INT(is_lstm ? "input_forget" : "linear_before_reset", option),
                       end = {NULL};
    test_add_node(g, op,
                  TC_ATTRIBUTES(TC_INT("hidden_size", hidden),
                                TC_STRING("direction", directions[direction]),
                                TC_INT("layout", layout),
                                TC_FLOAT("clip", test_pick(g, 0, 2) ? INFINITY : 0.7F),
                                gates > 1 ? variant : end),
                  is_lstm ? 3 : 2, in, TC_COUNT(in));
}

Test(recurrent, matches_the_reference) {
    static const char *const ops[] = {"RNN", "GRU", "LSTM"};
    static const int64_t gates[] = {1, 3, 4};
    TEST_CASES(g, 48) {
        const bool has_lengths = test_case % 4 == 0;
        add_random_cell(g, ops[test_case % 3], gates[test_case % 3], has_lengths);
        (has_lengths ? test_compare : test_compare_tuned)(g);
    }
}

/* Forwards h = x + h, and backwards h = 2 * (x + h) + 1. The second sample has one step. */
Test(recurrent, takes_lengths_and_activations) {
    TEST_CASE(g) {
        test_value *ones = TEST_CONSTANT(g, TERCEL_FLOAT32, TC_SHAPE(2, 1, 1), 1, 1);
        TEST_NODE(g, "RNN",
                  TC_ATTRIBUTES(TC_STRING("direction", "bidirectional"),
                                TEST_STRINGS(g, "activations", "Relu", "Affine"),
                                TEST_FLOATS("activation_alpha", 2),
                                TEST_FLOATS("activation_beta", 1)),
                  2, TEST_INPUT(g, TERCEL_FLOAT32, TC_SHAPE(2, 2, 1), 1, 10, 2, 20), ones, ones,
                  NULL, TEST_INPUT(g, TERCEL_INT32, TC_SHAPE(2), 2, 1));
        TEST_EXPECT(g,
                    TEST_TENSOR(g, TERCEL_FLOAT32, TC_SHAPE(2, 2, 2, 1), 1, 10, 13, 21, 3, 0, 5, 0),
                    TEST_TENSOR(g, TERCEL_FLOAT32, TC_SHAPE(2, 2, 1), 3, 10, 13, 21));
    }
}

Test(recurrent, ends_at_zero_without_steps) {
    TEST_CASE(g) {
        test_value *one = TEST_CONSTANT(g, TERCEL_FLOAT32, TC_SHAPE(1, 1, 1), 1);
        test_value *state = TEST_INPUT(g, TERCEL_FLOAT32, TC_SHAPE(1, 2, 1), 5, 7);
        TEST_NODE(g, "RNN", TC_ATTRIBUTES(TEST_STRINGS(g, "activations", "Relu")), 2, state, one,
                  one, NULL, TEST_INPUT(g, TERCEL_INT32, TC_SHAPE(2), 0, 1), state);
        TEST_EXPECT(g, TEST_TENSOR(g, TERCEL_FLOAT32, TC_SHAPE(1, 1, 2, 1), 0, 14),
                    TEST_TENSOR(g, TERCEL_FLOAT32, TC_SHAPE(1, 2, 1), 0, 14));
    }
}

Test(recurrent, refuses_weights_of_another_cell) {
    TEST_CASE(g) {
        test_value *weights = test_constant(g, TERCEL_FLOAT32, TC_SHAPE(1, 6, 2), -1, 1);
        TEST_OP(g, "LSTM", test_input(g, TERCEL_FLOAT32, TC_SHAPE(3, 1, 2), -1, 1), weights,
                weights);
        test_expect_error(g, TERCEL_ERROR_INVALID, "W must have shape [1,8,2]");
    }
}
