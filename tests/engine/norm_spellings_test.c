/* However a file spells a normalization, it becomes one step, and what only resembles one does not.
 */
#include "tests/engine/layers.h"

static test_value *mean(test_graph *g, test_value *x, int64_t axis) {
    return TEST_OP(g, "ReduceMean", x, TEST_INTEGERS(g, axis));
}

static test_value *square(test_graph *g, test_value *x) {
    return TEST_OP(g, "Pow", x, scalar(g, 2));
}

/* Large enough to show in the results, wherever it is added. */
static test_value *guard(test_graph *g, test_value *x) {
    return TEST_OP(g, "Add", x, scalar(g, 0.05));
}

/* On a GPU, a later pass could take the step in, and hide what this one found. */
static void expect_norms(test_graph *g, size_t count) {
    g->options.disable = "fuse-rows";
    test_compare(g);
    test_expect_steps(g, "tercel.Normalize", NULL, count);
}

static void expect_one_step(test_graph *g) {
    expect_norms(g, 1);
    test_expect_steps(g, "tercel.Elementwise", NULL, 0);
    test_expect_steps(g, "tercel.Reduce", NULL, 0);
}

enum { QUOTIENTS = 6 };

static test_value *divide_by_root(test_graph *g, test_value *d, test_value *variance, int which) {
    if (which == 0) return TEST_OP(g, "Div", d, guard(g, TEST_OP(g, "Sqrt", variance)));
    variance = guard(g, variance);
    if (which == 1) return TEST_OP(g, "Mul", TEST_OP(g, "Pow", variance, scalar(g, -0.5)), d);
    if (which == 2) return TEST_OP(g, "Div", d, TEST_OP(g, "Pow", variance, scalar(g, 0.5)));
    test_value *root = TEST_OP(g, "Sqrt", variance);
    if (which == 3) return TEST_OP(g, "Mul", d, TEST_OP(g, "Reciprocal", root));
    if (which == 4) return TEST_OP(g, "Mul", d, TEST_OP(g, "Div", scalar(g, 1), root));
    return TEST_OP(g, "Div", d, root);
}

Test(norm_spellings, every_quotient_with_its_scale_bias_and_activation) {
    TEST_CASES(g, 2 * QUOTIENTS) {
        const int64_t length = test_edge(g, 70) + 1;
        test_value *x = test_input(g, TERCEL_FLOAT32, TC_SHAPE(3, 1, length), -1, 3);
        test_value *d = test_case % 2 ? TEST_OP(g, "Sub", x, mean(g, x, -1)) : x;
        test_value *y = divide_by_root(g, d, mean(g, square(g, d), -1), test_case / 2);
        y = TEST_OP(g, "Mul", weights(g, TC_SHAPE(1, length), 1, 2), y);
        y = TEST_OP(g, "Add", y, weights(g, TC_SHAPE(length), -1, 1));
        if (test_case % 3 == 1) TEST_OP(g, "Relu", y);
        if (test_case % 3 == 2) TEST_OP(g, "Mul", y, TEST_OP(g, "Sigmoid", y));
        expect_one_step(g);
    }
}

static test_value *dropping_mean(test_graph *g, test_value *x) {
    return TEST_OP_WITH(g, "ReduceMean", TC_ATTRIBUTES(TC_INT("keepdims", 0)), x,
                        TEST_INTEGERS(g, 1, 2));
}

Test(norm_spellings, several_axes_that_are_dropped_and_put_back) {
    TEST_CASE(g) {
        test_value *x = test_input(g, TERCEL_FLOAT32, TC_SHAPE(3, 5, 7), 0, 4);
        test_value *d = TEST_OP(g, "Sub", x, RESHAPE(g, dropping_mean(g, x), 3, 1, 1));
        test_value *root = TEST_OP(g, "Sqrt", guard(g, dropping_mean(g, square(g, d))));
        test_value *scaled = TEST_OP(g, "Mul", weights(g, TC_SHAPE(5, 7), 1, 2), d);
        TEST_OP(g, "Add", TEST_OP(g, "Div", scaled, RESHAPE(g, root, 3, 1, 1)),
                weights(g, TC_SHAPE(7), -1, 1));
        expect_one_step(g);
    }
}

Test(norm_spellings, the_product_and_shift_of_tensorflow) {
    TEST_CASE(g) {
        test_value *x = test_input(g, TERCEL_FLOAT32, TC_SHAPE(2, 3, 24), -1, 2);
        test_value *average = mean(g, x, -1), *d = TEST_OP(g, "Sub", x, average);
        test_value *root = TEST_OP(g, "Sqrt", guard(g, mean(g, TEST_OP(g, "Mul", d, d), -1)));
        test_value *f =
            TEST_OP(g, "Mul", TEST_OP(g, "Reciprocal", root), weights(g, TC_SHAPE(24), 1, 2));
        TEST_OP(g, "Add", TEST_OP(g, "Mul", x, f),
                TEST_OP(g, "Sub", weights(g, TC_SHAPE(24), -1, 1), TEST_OP(g, "Mul", average, f)));
        expect_one_step(g);
    }
}

enum { LENGTHS = 4 };

/* As SSD, PyTorch, TensorFlow and ONNX write it. The bounds are among the lengths of the pixels. */
static test_value *to_unit_length(test_graph *g, test_value *x, int which) {
    test_value *channels = TEST_INTEGERS(g, 1);
    if (which == 0) return divide_by_root(g, x, TEST_OP(g, "ReduceSum", square(g, x), channels), 0);
    if (which == 1) {
        test_value *length = TEST_OP(g, "Clip", TEST_OP(g, "ReduceL2", x, channels), scalar(g, 2));
        return TEST_OP(g, "Div", x, TEST_OP(g, "Expand", length, TEST_OP(g, "Shape", x)));
    }
    if (which == 2) {
        test_value *sum =
            TEST_OP(g, "Max", TEST_OP(g, "ReduceSumSquare", x, channels), scalar(g, 4));
        return TEST_OP(g, "Mul", x, TEST_OP(g, "Reciprocal", TEST_OP(g, "Sqrt", sum)));
    }
    return TEST_OP_WITH(g, "LpNormalization", TC_ATTRIBUTES(TC_INT("axis", 1)), x);
}

Test(norm_spellings, pixels_of_unit_length) {
    TEST_CASES(g, LENGTHS) {
        test_value *pixels = image(g, 2, 3, 5, 12);
        for (int c = 0; c < 12; c++) ((float *)pixels->tensor.data)[c] = 0;
        test_value *x = TRANSPOSE(g, pixels, 0, 3, 1, 2);
        test_value *scale = weights(g, TC_SHAPE(1, 12, 1, 1), 10, 20);
        if (test_case == 0) scale = TEST_OP(g, "Expand", scale, TEST_OP(g, "Shape", x));
        TRANSPOSE(g, TEST_OP(g, "Mul", scale, to_unit_length(g, x, test_case)), 0, 2, 3, 1);
        expect_one_step(g);
        test_expect_steps(g, "tercel.Copy", NULL, 0);
    }
}

Test(norm_spellings, lookalikes_keep_their_results) {
    TEST_CASES(g, 6) {
        test_value *x = test_input(g, TERCEL_FLOAT32, TC_SHAPE(6, 6), -1, 3);
        test_value *d = TEST_OP(g, "Sub", x, mean(g, x, test_case == 0 ? 0 : 1));
        test_value *variance = mean(g, square(g, test_case == 1 ? x : d), 1);
        if (test_case == 2) variance = RESHAPE(g, variance, 6); /* now one for each column */
        test_value *y = divide_by_root(g, d, variance, 5);
        if (test_case == 3) y = TEST_OP(g, "Mul", y, weights(g, TC_SHAPE(6, 1), 1, 2));
        if (test_case == 4) y = TEST_OP(g, "Add", y, weights(g, TC_SHAPE(6, 6), 1, 2));
        if (test_case == 5) y = TEST_OP(g, "Relu", y);
        TEST_OP(g, "Mul", y, weights(g, TC_SHAPE(6), -2, 2));
        expect_norms(g, test_case != 1 && test_case != 2);
    }
}
