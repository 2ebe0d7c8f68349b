/* Attention as one step on the CPU. */
#include "tests/engine/attention.h"

TestSuite(attention, .init = test_require_cpu);

static void expect_one_step(test_graph *g) {
    test_compare(g);
    test_expect_steps(g, "Attention", "attention", 1);
    test_expect_steps(g, "Softmax", NULL, 0);
}

Test(attention, matches_the_reference_across_panel_edges) {
    static const sizes cases[] = {
        {1, 2, 8, 9, 8, 8},     {2, 2, 15, 31, 16, 16},  {1, 3, 17, 33, 12, 5},
        {1, 2, 24, 64, 32, 64}, {1, 1, 33, 65, 3, 40},   {1, 1, 9, 801, 7, 16},
        {1, 1, 70, 2, 800, 9},  {3, 2, 130, 20, 17, 33},
    };
    TEST_CASES(g, TC_COUNT(cases)) {
        const sizes n = cases[test_case];
        attend(g, n, TEST_OP(g, "Softmax", scores_of(g, n)));
        expect_one_step(g);
        test_expect_steps(g, "Copy", NULL, 0);
    }
}

Test(attention, rows_that_a_mask_blanks_are_nan_or_cleared) {
    const sizes n = {2, 2, 11, 70, 16, 16};
    TEST_CASES(g, 4) {
        test_value *masked = TEST_OP(g, "Add", scores_of(g, n), hiding_mask(g, n, test_case % 2));
        test_value *p = TEST_OP(g, "Softmax", masked);
        attend(g, n,
               test_case / 2 ? TEST_OP(g, "Where", TEST_OP(g, "IsNaN", p), scalar(g, 0), p) : p);
        expect_one_step(g);
    }
}

Test(attention, masks_may_have_any_shape) {
    const sizes n = {2, 2, 21, 19, 8, 16};
    const tc_shape shapes[] = {TC_SHAPE(19), TC_SHAPE(2, 2, 21, 19), TC_SHAPE(21, 19),
                               TC_SHAPE(2, 1, 1, 19)};
    TEST_CASES(g, TC_COUNT(shapes)) {
        test_value *mask = test_input(g, TERCEL_FLOAT32, shapes[test_case], -3, 3);
        attend(g, n, TEST_OP(g, "Softmax", TEST_OP(g, "Add", scores_of(g, n), mask)));
        expect_one_step(g);
    }
}

Test(attention, numbers_that_are_not_finite_reach_only_their_own_results) {
    static const float values[] = {NAN, INFINITY, -INFINITY};
    TEST_CASES(g, 3 * TC_COUNT(values)) {
        test_value *operands[3];
        for (int i = 0; i < 3; i++) operands[i] = UNIT_INPUT(g, 2, 13, 6);
        ((float *)operands[test_case % 3]->tensor.data)[27] = values[test_case / 3];
        test_value *scores = TEST_OP(g, "MatMul", operands[0], TRANSPOSE(g, operands[1], 0, 2, 1));
        TEST_OP(g, "MatMul", TEST_OP(g, "Softmax", TEST_OP(g, "Mul", scores, scalar(g, -2))),
                operands[2]);
        expect_one_step(g);
    }
}

/* As in YOLO11, where a depthwise layer adds a position code that it makes from the values. */
Test(attention, one_image_may_hold_the_queries_keys_and_values) {
    TEST_CASES(g, 2) {
        const int64_t batch = 1 + test_case, heads = 2, key = 16, value = 20, wide = heads * value;
        test_value *packed = CONV(g, image(g, batch, 8, 5, 7), 8, heads * (2 * key + value), 1);
        test_value **qkv =
            TEST_NODE(g, "Split", TC_ATTRIBUTES(TC_INT("axis", 2)), 3,
                      RESHAPE(g, packed, batch, heads, -1, 35), TEST_INTEGERS(g, key, key, value));
        test_value *p =
            TEST_OP(g, "Softmax", TEST_OP(g, "MatMul", TRANSPOSE(g, qkv[0], 0, 1, 3, 2), qkv[1]));
        test_value *y = TEST_OP(g, "MatMul", qkv[2], TRANSPOSE(g, p, 0, 1, 3, 2));
        test_value *code = CONV(g, RESHAPE(g, qkv[2], batch, -1, 5, 7), wide, wide, 3, 1, wide);
        CONV(g, TEST_OP(g, "Add", RESHAPE(g, y, batch, -1, 5, 7), code), wide, 8, 1);
        expect_one_step(g);
        test_expect_steps(g, "Copy", NULL, 2);
    }
}

Test(attention, keys_and_values_may_be_constant_and_the_result_transposed) {
    const sizes n = {1, 2, 9, 20, 16, 8};
    TEST_CASE(g) {
        test_value *keys = weights(g, TC_SHAPE(16, 20), -0.5, 0.5);
        test_value *p = TEST_OP(g, "Softmax", TEST_OP(g, "MatMul", heads_of(g, n, 9, 16), keys));
        TRANSPOSE(g, TEST_OP(g, "MatMul", p, weights(g, TC_SHAPE(20, 8), -1, 1)), 0, 1, 3, 2);
        expect_one_step(g);
    }
}

Test(attention, a_few_queries_are_left_alone) {
    const sizes n = {1, 2, 3, 20, 16, 8};
    TEST_CASE(g) {
        attend(g, n, TEST_OP(g, "Softmax", scores_of(g, n)));
        test_compare(g);
        test_expect_steps(g, "Softmax", NULL, 1);
    }
}
