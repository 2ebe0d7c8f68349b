/* MaxPool, AveragePool, LpPool and MaxUnpool. */
#include "tests/operators/literals.h"

#include <string.h>

static void compare_pool(test_graph *g, const char *op, tercel_type type, int rank) {
    int64_t kernel[2], strides[2], dilations[2], pads[4];
    tc_shape shape = TC_SHAPE(test_pick(g, 1, 2), test_edge(g, 70));
    for (int k = 0; k < rank; k++) {
        kernel[k] = TEST_ONE_OF(g, 1, 2, 2, 3, 3, 5, 9);
        strides[k] = TEST_ONE_OF(g, 1, 2, 2, 3);
        dilations[k] = TEST_ONE_OF(g, 1, 1, 1, 2);
        pads[k] = test_pick(g, 0, kernel[k] / 2);
        pads[rank + k] = test_pick(g, 0, kernel[k] / 2);
        const int64_t least = (kernel[k] - 1) * dilations[k] + 1 - pads[k] - pads[rank + k];
        shape.dims[shape.rank++] = TC_MAX(least, 1) + test_pick(g, 0, 9);
    }
    const int64_t ceil_mode = test_pick(g, 0, 1), padded = test_pick(g, 0, 1);
    const tc_attribute counts_padding = TC_INT("count_include_pad", padded), end = {NULL};
    /* Mostly negative, so that padding taken for zeros would win a maximum. */
    TEST_OP_WITH(
        g, op,
        TC_ATTRIBUTES(TC_INTS("kernel_shape", kernel, rank), TC_INTS("strides", strides, rank),
                      TC_INTS("dilations", dilations, rank), TC_INTS("pads", pads, 2 * rank),
                      TC_INT("ceil_mode", ceil_mode), strcmp(op, "MaxPool") ? counts_padding : end),
        test_input(g, type, shape, -100, 10));
    test_compare(g);
}

Test(pool, maximum) {
    TEST_CASES(g, 40) {
        g->tolerance = TEST_EXACT;
        compare_pool(g, "MaxPool", test_case % 7 ? TERCEL_FLOAT32 : TERCEL_INT8,
                     test_case % 5 ? 2 : 1);
    }
}

Test(pool, average) {
    TEST_CASES(g, 40) {
        compare_pool(g, "AveragePool", TERCEL_FLOAT32, test_case % 5 ? 2 : 1);
    }
}

Test(pool, padding_counts_but_the_overshoot_of_ceil_mode_does_not) {
    TEST_CASE(g) {
        TEST_OP_WITH(g, "AveragePool",
                     TC_ATTRIBUTES(TEST_INTS("kernel_shape", 3), TEST_INTS("strides", 2),
                                   TEST_INTS("pads", 1, 1), TC_INT("ceil_mode", 1),
                                   TC_INT("count_include_pad", 1)),
                     FLOAT_ROW(TEST_INPUT, g, 3, 6, 9, 12));
        TEST_EXPECT(g, FLOAT_ROW(TEST_TENSOR, g, 3, 9, 6));
    }
}

Test(pool, the_norm_of_opset_1_has_a_real_power) {
    TEST_CASE(g) {
        test_set_opset(g, "", 1);
        TEST_OP_WITH(g, "LpPool", TC_ATTRIBUTES(TEST_INTS("kernel_shape", 2), TC_FLOAT("p", 0.5F)),
                     FLOAT_ROW(TEST_INPUT, g, 4, -9, 16));
        TEST_EXPECT(g, FLOAT_ROW(TEST_TENSOR, g, 25, 49));
    }
}

Test(pool, unpooling_returns_maxima_to_their_places_in_an_odd_size) {
    TEST_CASE(g) {
        const tc_attribute *window =
            TC_ATTRIBUTES(TEST_INTS("kernel_shape", 2), TEST_INTS("strides", 2));
        test_value *x = TEST_INPUT(g, TERCEL_FLOAT32, TC_SHAPE(1, 2, 3), 1, 2, 3, 6, 5, 4);
        test_value **pooled = TEST_NODE(g, "MaxPool", window, 2, x);
        test_output(g, pooled[1]);
        test_output(g, TEST_OP_WITH(g, "MaxUnpool", window, pooled[0], pooled[1],
                                    TEST_INTEGERS(g, 1, 2, 3)));
        TEST_EXPECT(g, TEST_TENSOR(g, TERCEL_INT64, TC_SHAPE(1, 2, 1), 1, 3),
                    TEST_TENSOR(g, TERCEL_FLOAT32, TC_SHAPE(1, 2, 3), 0, 2, 0, 6, 0, 0));
    }
}

Test(pool, unpooling_refuses_an_index_outside_the_output) {
    TEST_CASE(g) {
        test_value *indices = TEST_INPUT(g, TERCEL_INT64, TC_SHAPE(1, 1, 1), 2);
        TEST_OP_WITH(g, "MaxUnpool", TC_ATTRIBUTES(TEST_INTS("kernel_shape", 2)),
                     FLOAT_ROW(TEST_INPUT, g, 1), indices);
        test_expect_error(g, TERCEL_ERROR_INVALID, "index 2 is out of range");
    }
}
