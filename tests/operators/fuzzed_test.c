/* What the model fuzzer has found, each in its smallest form. */
#include "tests/support/harness.h"

#include <math.h>
#include <string.h>

#define FLOATS(g, ...) test_input((g), TERCEL_FLOAT32, TC_SHAPE(__VA_ARGS__), 0, 1)

Test(fuzzed, attention_refuses_an_empty_past_of_another_shape) {
    TEST_CASE(g) {
        test_value *x = FLOATS(g, 0, 2, 3, 4), *past = FLOATS(g, 0, 0, 3, 4);
        TEST_NODE(g, "Attention", NULL, 3, x, x, x, NULL, past, past);
        test_expect_error(g, TERCEL_ERROR_INVALID, "past_key must have shape [0,2,3,4]");
    }
}

/* No rows, of room for four. */
static test_value *no_rows(test_graph *g, tercel_type type) {
    test_value *x = test_input(g, type, TC_SHAPE(4, 1), 0, 9);
    return TEST_OP_WITH(g, "Compress", TC_ATTRIBUTES(TC_INT("axis", 0)), x,
                        test_input(g, TERCEL_BOOL, TC_SHAPE(4), 0, 0));
}

Test(fuzzed, concat_counts_the_columns_of_an_input_without_rows) {
    TEST_CASE(g) {
        TEST_OP_WITH(g, "Concat", TC_ATTRIBUTES(TC_INT("axis", 1)), FLOATS(g, 0, 2),
                     no_rows(g, TERCEL_FLOAT32));
        test_compare(g);
    }
}

Test(fuzzed, log_sum_exp_of_no_integers_ignores_their_padding) {
    TEST_CASE(g) {
        TEST_OP(g, "ReduceLogSumExp", no_rows(g, TERCEL_INT32), TEST_INTEGERS(g, 0));
        test_compare(g);
    }
}

Test(fuzzed, max_pool_prefers_minus_infinity_to_nan) {
    TEST_CASE(g) {
        test_value *x = FLOATS(g, 1, 1, 1, 4);
        memcpy(x->tensor.data, (float[]){NAN, NAN, -INFINITY, NAN}, 4 * sizeof(float));
        TEST_OP_WITH(g, "MaxPool", TC_ATTRIBUTES(TEST_INTS("kernel_shape", 1, 2)), x);
        test_compare(g);
    }
}

Test(fuzzed, a_computed_bound_of_nan_clips_nothing) {
    TEST_CASE(g) {
        test_value *bound = FLOATS(g, 1);
        *(float *)bound->tensor.data = NAN;
        TEST_OP(g, "Clip", FLOATS(g, 5), bound, bound);
        test_compare(g);
    }
}
