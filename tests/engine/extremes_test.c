/* A fast path may round differently, but may not give another kind of answer. */
#include "tests/engine/layers.h"

#include <stdlib.h>
#include <string.h>

static void need_float32(void) {
    const char *precision = getenv("TERCEL_TEST_PRECISION");
    if (precision && strcmp(precision, "fp32") != 0) cr_skip_test("for float32");
}

TestSuite(extremes, .init = need_float32);

#define FLOATS(g, ...)                                                                             \
    test_tensor(g, TERCEL_FLOAT32, TC_SHAPE(TC_COUNT(((double[]){__VA_ARGS__}))),                  \
                TEST_REALS(__VA_ARGS__))
#define FLOAT_INPUT(g, ...) test_input_of(g, FLOATS(g, __VA_ARGS__))

static test_value *cast(test_graph *g, test_value *x, tercel_type to) {
    return TEST_OP_WITH(g, "Cast", TC_ATTRIBUTES(TC_INT("to", to)), x);
}

static tc_tensor filled(test_graph *g, tc_shape shape, float number) {
    const tc_tensor tensor = {TERCEL_FLOAT32, shape,
                              test_allocate(g, (size_t)tc_shape_count(&shape), sizeof(float))};
    for (int64_t i = 0; i < tc_count(&tensor); i++) ((float *)tensor.data)[i] = number;
    return tensor;
}

static test_value *padded_conv(test_graph *g, test_value *x, test_value *w) {
    return TEST_OP_WITH(g, "Conv", TC_ATTRIBUTES(TEST_INTS("pads", 1, 1, 1, 1)), x, w);
}

/* ---- Step functions -------------------------------------------------------------------------- */

Test(extremes, every_reader_of_a_float16_sees_one_number) {
    TEST_CASES(g, 2) {
        test_value *y =
            TEST_OP(g, "Sigmoid", test_input(g, TERCEL_FLOAT16, TC_SHAPE(2, 20), -2, 2));
        test_value *copy = cast(g, cast(g, RESHAPE(g, y, 40), TERCEL_FLOAT32), TERCEL_FLOAT16);
        y = RESHAPE(g, y, 40);
        if (test_case) y = TEST_OP(g, "Sub", y, copy);
        if (test_case) copy = TEST_CONSTANT(g, TERCEL_FLOAT16, TEST_SCALAR, 0);
        cast(g, TEST_OP(g, "Equal", y, copy), TERCEL_FLOAT32);
        TEST_EXPECT(g, filled(g, TC_SHAPE(40), 1));
    }
}

static test_value *through_a_branch(test_graph *g, test_value *x) {
    test_graph *branches[] = {test_subgraph(g), test_subgraph(g)};
    test_output(branches[0], TEST_OP(branches[0], "Identity", x));
    test_output(branches[1], TEST_OP(branches[1], "Neg", x));
    return TEST_OP_WITH(g, "If",
                        TC_ATTRIBUTES(TEST_GRAPH_ATTRIBUTE("then_branch", branches[0]),
                                      TEST_GRAPH_ATTRIBUTE("else_branch", branches[1])),
                        TEST_INPUT(g, TERCEL_BOOL, TEST_SCALAR, 1));
}

static test_value *through_another_segment(test_graph *g, test_value *x) {
    return TEST_OP(g, "Compress", x, TEST_INPUT(g, TERCEL_BOOL, TC_SHAPE(4), 1, 1, 1, 1));
}

/* In float32, 61 times the reciprocal of 61 is below 1. */
Test(extremes, a_quotient_is_exact_before_a_step) {
    TEST_CASES(g, 5) {
        test_value *x = TEST_INPUT(g, TERCEL_FLOAT32, TC_SHAPE(2, 2), 61, 0, 183, 61);
        test_value *y =
            TEST_OP(g, "MatMul", x, TEST_CONSTANT(g, TERCEL_FLOAT32, TC_SHAPE(2, 2), 1, 1, 1, -1));
        y = RESHAPE(g, TEST_OP(g, "Div", y, scalar(g, 61)), 4);
        if (test_case == 1) y = TEST_OP(g, "Mul", TEST_OP(g, "Div", y, scalar(g, 2)), scalar(g, 2));
        if (test_case == 2) y = through_a_branch(g, y);
        if (test_case == 3) y = through_another_segment(g, y);
        if (test_case == 4)
            cast(g, cast(g, y, TERCEL_INT32), TERCEL_FLOAT32);
        else
            TEST_OP(g, "Floor", y);
        TEST_EXPECT(g, FLOATS(g, 1, 1, 4, 2));
    }
}

Test(extremes, a_loop_asks_its_first_trip_for_what_its_second_needs) {
    TEST_CASE(g) {
        test_graph *body = test_subgraph(g);
        test_input(body, TERCEL_INT64, TEST_SCALAR, 0, 0);
        test_value *going = test_input(body, TERCEL_BOOL, TEST_SCALAR, 1, 1),
                   *carried = test_input(body, TERCEL_FLOAT32, TC_SHAPE(1, 1), 0, 0);
        test_value *x = TEST_INPUT(g, TERCEL_FLOAT32, TC_SHAPE(1, 1), 61);
        test_output(body, TEST_OP(body, "Identity", going));
        test_value *product =
            TEST_OP(body, "MatMul", x, TEST_CONSTANT(body, TERCEL_FLOAT32, TC_SHAPE(1, 1), 1));
        test_output(body, TEST_OP(body, "Div", product, scalar(body, 61)));
        test_output(body, TEST_OP(body, "Floor", carried));
        test_value **results =
            TEST_NODE(g, "Loop", TC_ATTRIBUTES(TEST_GRAPH_ATTRIBUTE("body", body)), 2,
                      TEST_CONSTANT(g, TERCEL_INT64, TEST_SCALAR, 2),
                      TEST_CONSTANT(g, TERCEL_BOOL, TEST_SCALAR, 1), x);
        test_output(g, RESHAPE(g, results[1], 2));
        TEST_EXPECT(g, FLOATS(g, 61, 1));
    }
}

Test(extremes, the_average_of_equal_numbers_is_that_number) {
    TEST_CASES(g, 3) {
        test_value *x = test_input_of(g, filled(g, TC_SHAPE(1, 9, 1, 41), 1)), *parts[41];
        for (size_t i = 0; i < TC_COUNT(parts); i++) parts[i] = x;
        if (test_case == 0)
            x = TEST_OP_WITH(g, "AveragePool", TC_ATTRIBUTES(TEST_INTS("kernel_shape", 1, 41)), x);
        if (test_case == 1) x = TEST_OP(g, "GlobalAveragePool", x);
        if (test_case == 2) x = test_add_node(g, "Mean", NULL, 1, parts, TC_COUNT(parts))[0];
        TEST_OP(g, "Floor", x);
        TEST_EXPECT(g, filled(g, TC_SHAPE(1, 9, 1, test_case == 2 ? 41 : 1), 1));
    }
}

/* Once or twice, by a box of ones or by weights that are merely positive. */
Test(extremes, a_mask_grows_by_exactly_its_window) {
    enum { CHANNELS = 16, SIDE = 16, AT = 6 };
    TEST_CASES(g, 4) {
        const int reach = 1 + test_case / 2;
        const tc_shape shape = TC_SHAPE(1, CHANNELS, SIDE, SIDE);
        const tc_tensor mask = filled(g, shape, 0), grown = filled(g, shape, 0);
        ((float *)mask.data)[AT * SIDE + AT] = 1;
        test_value *y = test_input_of(g, mask);
        for (int i = 0; i < reach; i++)
            y = padded_conv(
                g, y, weights(g, TC_SHAPE(CHANNELS, CHANNELS, 3, 3), test_case % 2 ? 0.1 : 1, 1));
        if (test_case == 1) y = TEST_OP(g, "Tanh", y);
        cast(g, TEST_OP(g, "Greater", y, scalar(g, 0)), TERCEL_FLOAT32);
        for (int i = 0; i < CHANNELS * SIDE * SIDE; i++)
            ((float *)grown.data)[i] =
                abs(i % SIDE - AT) <= reach && abs(i / SIDE % SIDE - AT) <= reach ? 1 : 0;
        TEST_EXPECT(g, grown);
    }
}

/* As in a partial convolution, which divides by how much of each window the mask covers. */
Test(extremes, an_empty_window_counts_nothing_beside_an_epsilon) {
    TEST_CASE(g) {
        const tc_tensor mask = filled(g, TC_SHAPE(1, 16, 16, 16), 0);
        for (int i = 0; i < 16 * 16; i += 23) ((float *)mask.data)[i] = 1;
        test_value *count =
            padded_conv(g, test_input_of(g, mask), weights(g, TC_SHAPE(16, 16, 3, 3), 1, 1));
        TEST_OP(g, "Div", count, TEST_OP(g, "Add", count, scalar(g, 1e-8)));
        test_compare(g);
    }
}

Test(extremes, trained_layers_keep_winograd_before_a_ranking) {
    if (!test_targets_cpu()) cr_skip_test("for the CPU");
    TEST_CASES(g, 2) {
        test_value *y =
            CONV(g, TEST_OP(g, "Relu", CONV(g, image(g, 1, 32, 16, 16), 32, 32, 3)), 32, 32, 3);
        TEST_OP(g, "ArgMax", test_case ? TEST_OP(g, "Sigmoid", y) : y);
        test_expect_steps(g, NULL, "winograd", 2);
    }
}

/* ---- Quantization ---------------------------------------------------------------------------- */

static test_value *quantized(test_graph *g, test_value *x, double scale, test_value *zero) {
    test_value *step = scalar(g, scale);
    return TEST_OP(g, "DequantizeLinear", TEST_OP(g, "QuantizeLinear", x, step, zero), step, zero);
}

Test(extremes, a_scale_of_zero_gives_zeros) {
    TEST_CASE(g) {
        quantized(g, FLOAT_INPUT(g, 0, 1, -1), 0, TEST_CONSTANT(g, TERCEL_INT8, TEST_SCALAR, 0));
        TEST_EXPECT(g, FLOATS(g, 0, 0, 0));
    }
}

Test(extremes, a_subnormal_scale_is_a_scale) {
    TEST_CASE(g) {
        TEST_OP(g, "QuantizeLinear", FLOAT_INPUT(g, 0, 0x3p-140, 1), scalar(g, 0x1p-140));
        TEST_EXPECT(g, TEST_TENSOR(g, TERCEL_UINT8, TC_SHAPE(3), 0, 3, 255));
    }
}

Test(extremes, a_level_has_no_negative_zero) {
    TEST_CASES(g, 4) {
        g->options.disable = test_case / 2 ? "integer-layers" : NULL;
        test_value *zero = test_case % 2 ? TEST_CONSTANT(g, TERCEL_UINT8, TEST_SCALAR, 117) : NULL;
        TEST_OP(g, "Reciprocal", quantized(g, FLOAT_INPUT(g, -0.1, 0.1, 0.5), 0.5, zero));
        TEST_EXPECT(g, FLOATS(g, INFINITY, INFINITY, 2));
    }
}

/* ---- Tiny numbers and zeros ------------------------------------------------------------------ */

Test(extremes, a_logarithm_sees_subnormal_numbers) {
    static const char *const makers[] = {"Softmax", "Exp", "Sigmoid", "Softplus"};
    enum { COUNT = 40000 }; /* enough for several threads */
    TEST_CASES(g, 3 * TC_COUNT(makers)) {
        const int64_t length = (int64_t[]){4, 40, 40}[test_case % 3],
                      inner = test_case % 3 == 2 ? 5 : 1;
        const tc_tensor x = filled(
            g, TC_SHAPE((test_targets_cpu() ? COUNT : 200) / length / inner, length, inner), -90);
        for (int64_t i = 0; test_case < 3 && i < tc_count(&x); i++)
            if (i / inner % length == 0) ((float *)x.data)[i] = 0;
        TEST_OP(g, "Log",
                TEST_OP_WITH(g, makers[test_case / 3],
                             test_case < 3 ? TC_ATTRIBUTES(TC_INT("axis", 1)) : NULL,
                             test_input_of(g, x)));
        TEST_EXPECT(g, x);
    }
}

Test(extremes, a_layer_keeps_the_tail_of_its_activation_for_a_logarithm) {
    TEST_CASES(g, 3) {
        test_value *x = TEST_OP(g, "MatMul", TEST_INPUT(g, TERCEL_FLOAT32, TC_SHAPE(1, 1), -90),
                                TEST_CONSTANT(g, TERCEL_FLOAT32, TC_SHAPE(1, 1), 1));
        test_value *y = TEST_OP(g, test_case == 2 ? "Swish" : "Sigmoid", x);
        TEST_OP(g, "Log", TEST_OP(g, "Abs", test_case == 1 ? TEST_OP(g, "Mul", x, y) : y));
        TEST_EXPECT(g, filled(g, TC_SHAPE(1, 1), test_case ? logf(90) - 90 : -90));
    }
}

Test(extremes, subnormal_inputs_are_not_zero) {
    TEST_CASE(g) {
        g->tolerance = TEST_EXACT;
        test_value *x = FLOAT_INPUT(g, 0x1p-140);
        TEST_OP(g, "Add", x, x);
        TEST_OP(g, "Sqrt", x);
        TEST_OP(g, "Div", x, x);
        TEST_OP(g, "Mul", x, FLOAT_INPUT(g, 0x1p120));
        TEST_OP(g, "MatMul", x, TEST_CONSTANT(g, TERCEL_FLOAT32, TC_SHAPE(1, 1), 0x1p120));
        cast(g, TEST_OP(g, "Greater", TEST_OP(g, "Relu", x), scalar(g, 0)), TERCEL_FLOAT32);
        TEST_EXPECT(g, FLOATS(g, 0x1p-139), FLOATS(g, 0x1p-70), FLOATS(g, 1), FLOATS(g, 0x1p-20),
                    FLOATS(g, 0x1p-20), FLOATS(g, 1));
    }
}

/* They would slow many processors a hundredfold, and trained weights often hold some. */
Test(extremes, layers_flush_subnormal_numbers_that_nothing_magnifies) {
    if (!test_targets_cpu()) cr_skip_test("for the CPU");
    TEST_CASE(g) {
        TEST_OP(g, "MatMul", FLOAT_INPUT(g, 1),
                TEST_CONSTANT(g, TERCEL_FLOAT32, TC_SHAPE(1, 1), 0x1p-140));
        const test_result result = test_run_target(g);
        cr_assert(result.status == TERCEL_OK && tc_real_at(&result.outputs[0], 0) == 0);
    }
}

Test(extremes, zeros_keep_their_sign_for_a_divisor) {
    TEST_CASE(g) {
        TEST_OP(g, "Reciprocal", TEST_OP(g, "Ceil", FLOAT_INPUT(g, -0.7, -0.2, 0)));
        test_value *sum = TEST_OP(g, "MatMul", FLOAT_INPUT(g, 1, 1),
                                  TEST_CONSTANT(g, TERCEL_FLOAT32, TC_SHAPE(2, 1), 1, -1));
        TEST_OP(g, "Reciprocal", TEST_OP(g, "Mul", sum, scalar(g, -2)));
        TEST_EXPECT(g, FLOATS(g, -INFINITY, -INFINITY, INFINITY), FLOATS(g, -INFINITY));
    }
}

/* ---- Huge numbers, infinities and NaN -------------------------------------------------------- */

/* Both sizes of tile, partial vectors and tiles, two blocks of depth, and taps of zero. */
Test(extremes, an_outlier_stays_inside_its_windows) {
    static const float outliers[] = {INFINITY, -INFINITY, NAN, 3e38F, 1e9F};
    static const int64_t sizes[][3] = {{12, 21, 13}, {67, 70, 4}, {400, 16, 8}};
    size_t tiles[2] = {0};
    TEST_CASES(g, TC_COUNT(outliers) * (test_targets_cpu() ? TC_COUNT(sizes) : 1)) {
        const int64_t *size = sizes[test_case / TC_COUNT(outliers)];
        const double bound = 1 / sqrt(9.0 * (double)size[0]);
        test_value *x = image(g, 2, size[0], size[2], size[2]),
                   *w = weights(g, TC_SHAPE(size[1], size[0], 3, 3), -bound, bound);
        ((float *)x->tensor.data)[test_pick(g, 0, tc_count(&x->tensor) - 1)] =
            outliers[test_case % TC_COUNT(outliers)];
        for (int64_t i = 0; i < tc_count(&w->tensor); i += 7) ((float *)w->tensor.data)[i] = 0;
        TEST_OP(g, "Tanh", padded_conv(g, x, w));
        test_compare(g);
        tiles[0] += test_count_steps(g, NULL, "winograd_2x2");
        tiles[1] += test_count_steps(g, NULL, "winograd_4x4");
    }
    cr_assert((tiles[0] && tiles[1]) || !test_targets_cpu());
}

Test(extremes, huge_constants_stay_outside_a_layer) {
    TEST_CASE(g) {
        g->tolerance = TEST_EXACT;
        test_value *x = FLOAT_INPUT(g, 0, 1.25),
                   *w = TEST_CONSTANT(g, TERCEL_FLOAT32, TC_SHAPE(2, 1), 0x1p30, 1);
        TEST_OP(g, "Mul", TEST_OP(g, "MatMul", x, w), scalar(g, 0x1p100));
        test_value *rounder = scalar(g, 0x1p23), *other = FLOAT_INPUT(g, 0, 1.25);
        TEST_OP(g, "Sub", TEST_OP(g, "Add", TEST_OP(g, "MatMul", other, w), rounder), rounder);
        TEST_EXPECT(g, FLOATS(g, 0x1.4p100), FLOATS(g, 1));
    }
}

Test(extremes, normalization_survives_squares_that_overflow) {
    TEST_CASE(g) {
        TEST_OP(g, "LayerNormalization", FLOAT_INPUT(g, 3e30, 1e30),
                TEST_CONSTANT(g, TERCEL_FLOAT32, TC_SHAPE(2), 2, 3));
        TEST_EXPECT(g, FLOATS(g, 2, -3));
    }
}

Test(extremes, a_pixel_without_a_share_does_not_count) {
    TEST_CASE(g) {
        TEST_OP_WITH(g, "Resize",
                     TC_ATTRIBUTES(TC_STRING("mode", "linear"),
                                   TC_STRING("coordinate_transformation_mode", "asymmetric")),
                     TEST_INPUT(g, TERCEL_FLOAT32, TC_SHAPE(1, 1, 1, 2), 1, INFINITY), NULL,
                     TEST_CONSTANT(g, TERCEL_FLOAT32, TC_SHAPE(4), 1, 1, 1, 2));
        TEST_EXPECT(g, TEST_TENSOR(g, TERCEL_FLOAT32, TC_SHAPE(1, 1, 1, 4), 1, INFINITY, INFINITY,
                                   INFINITY));
    }
}

Test(extremes, nan_hides_no_maximum_of_a_window) {
    TEST_CASE(g) {
        TEST_OP_WITH(
            g, "MaxPool", TC_ATTRIBUTES(TEST_INTS("kernel_shape", 2, 2)),
            TEST_INPUT(g, TERCEL_FLOAT32, TC_SHAPE(1, 1, 2, 4), 1, NAN, NAN, NAN, 2, 3, NAN, NAN));
        TEST_EXPECT(g, TEST_TENSOR(g, TERCEL_FLOAT32, TC_SHAPE(1, 1, 1, 3), 3, 3, NAN));
    }
}

Test(extremes, a_log_softmax_keeps_small_terms_beside_its_peak) {
    TEST_CASE(g) {
        test_value *y = TEST_OP(g, "LogSoftmax", FLOAT_INPUT(g, 0, -18, -18));
        TEST_OP(g, "Mul", TEST_OP(g, "ReduceMax", y), scalar(g, exp(18)));
        TEST_EXPECT(g, FLOATS(g, -2));
    }
}

Test(extremes, a_half_power_is_not_quite_a_root) {
    TEST_CASE(g) {
        TEST_OP(g, "Pow", FLOAT_INPUT(g, -INFINITY, -0.0, -1, 4), scalar(g, -0.5));
        TEST_EXPECT(g, FLOATS(g, 0, INFINITY, NAN, 0.5));
    }
}

Test(extremes, an_exponential_unit_keeps_small_numbers) {
    TEST_CASE(g) {
        test_value *x = FLOAT_INPUT(g, -1e-30, -1e-4, -0.29, -0.31, -200);
        TEST_OP(g, "Div", TEST_OP(g, "Elu", x), x);
        TEST_EXPECT(g, FLOATS(g, 1, 0.99995, expm1(-0.29) / -0.29, expm1(-0.31) / -0.31, 0.005));
    }
}
