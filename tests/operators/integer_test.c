/* Quantized layers on the integer kernels. Where every scale is a power of two no step rounds, so
 * the kernels must give exactly what `ref` does, ties included. */
#include "tests/operators/literals.h"

#include <math.h>
#include <string.h>

typedef struct grid {
    test_value *scale, *zero;
} grid;

static tercel_type any_bytes(test_graph *g) {
    return (tercel_type)TEST_ONE_OF(g, TERCEL_UINT8, TERCEL_INT8);
}

static test_value *any_levels(test_graph *g, tercel_type type, tc_shape shape) {
    const double least = type == TERCEL_INT8 ? -128 : 0;
    return test_input(g, type, shape, least, least + 255);
}

static grid grid_of(test_graph *g, tercel_type type, double scale) {
    const double zero =
        (double)TEST_ONE_OF(g, 0, 128, 128, 77, 255) - (type == TERCEL_INT8 ? 128 : 0);
    return (grid){TEST_CONSTANT(g, TERCEL_FLOAT32, TEST_SCALAR, scale),
                  TEST_CONSTANT(g, type, TEST_SCALAR, zero)};
}

static test_value *dequantize(test_graph *g, test_value *levels, grid on) {
    return TEST_OP(g, "DequantizeLinear", levels, on.scale, on.zero);
}

static test_value *quantize(test_graph *g, test_value *x, grid on) {
    return TEST_OP(g, "QuantizeLinear", x, on.scale, on.zero);
}

static test_value *round_to(test_graph *g, test_value *x, grid on) {
    return dequantize(g, quantize(g, x, on), on);
}

static test_value *dequantized_input(test_graph *g, tc_shape shape, double scale) {
    const tercel_type type = any_bytes(g);
    return dequantize(g, any_levels(g, type, shape), grid_of(g, type, scale));
}

/* Weights of the full range, or of the half that has a kernel of its own, with scales that keep the
 * sums of levels of 1/16 at about 1. */
static test_value *weights(test_graph *g, tc_shape shape, int axis) {
    const int64_t outputs = shape.dims[axis], depth = tc_shape_count(&shape) / outputs;
    const bool by_channel = test_pick(g, 0, 2);
    test_value *scale =
        test_constant(g, TERCEL_FLOAT32, by_channel ? TC_SHAPE(outputs) : TEST_SCALAR, 0, 1);
    for (int64_t c = 0; c < tc_count(&scale->tensor); c++)
        tc_set_real(&scale->tensor, c,
                    ldexp(1, -8 - ilogb((double)depth) / 2 - (int)test_pick(g, 0, 1)));
    test_value *levels = test_pick(g, 0, 1) ? test_constant(g, TERCEL_INT8, shape, -128, 127)
                                            : test_constant(g, TERCEL_INT8, shape, -64, 64);
    return TEST_OP_WITH(g, "DequantizeLinear", TC_ATTRIBUTES(TC_INT("axis", axis)), levels, scale);
}

static test_value *bias_of(test_graph *g, int64_t outputs) {
    test_value *bias = test_constant(g, TERCEL_FLOAT32, TC_SHAPE(outputs), -32, 32);
    for (int64_t c = 0; c < outputs; c++)
        tc_set_real(&bias->tensor, c, rint(tc_real_at(&bias->tensor, c)) / 32);
    return bias;
}

static test_value *pointwise(test_graph *g, test_value *x, int64_t channels, int64_t outputs) {
    return TEST_OP(g, "Conv", x, weights(g, TC_SHAPE(outputs, channels, 1, 1), 0),
                   bias_of(g, outputs));
}

/* With every way of multiplying. */
static void compare_layers(test_graph *g, size_t layers) {
    test_expect_steps(g, "IntegerConv", NULL, layers);
    test_compare_tuned(g);
    g->options.disable = "vnni,dotprod";
    if (test_targets_cpu()) test_compare(g);
    g->options.disable = "i8mm";
    if (test_targets_cpu() && test_machine_has("neon")) test_compare(g);
}

/* A convolution of any window on dequantized levels. */
static test_value *convolve(test_graph *g, int64_t groups, int64_t channels, int64_t outputs) {
    int64_t kernel[2], strides[2], dilations[2], pads[4], size[2];
    const bool pads_any = test_pick(g, 0, 2);
    for (int axis = 0; axis < 2; axis++) {
        kernel[axis] = TEST_ONE_OF(g, 1, 1, 2, 3, 3, 3, 5, 7);
        strides[axis] = TEST_ONE_OF(g, 1, 1, 2, 3);
        dilations[axis] = TEST_ONE_OF(g, 1, 1, 1, 2);
        pads[axis] = pads_any * test_pick(g, 0, kernel[axis]);
        pads[axis + 2] = pads_any * test_pick(g, 0, kernel[axis]);
        size[axis] = (kernel[axis] - 1) * dilations[axis] + test_edge(g, axis ? 36 : 8);
    }
    test_value *x = dequantized_input(
        g, TC_SHAPE(test_pick(g, 1, 2), groups * channels, size[0], size[1]), 1.0 / 16);
    return TEST_OP_WITH(g, "Conv",
                        TC_ATTRIBUTES(TC_INT("group", groups), TC_INTS("strides", strides, 2),
                                      TC_INTS("dilations", dilations, 2), TC_INTS("pads", pads, 4)),
                        x,
                        weights(g, TC_SHAPE(groups * outputs, channels, kernel[0], kernel[1]), 0),
                        test_pick(g, 0, 3) ? bias_of(g, groups * outputs) : NULL);
}

static void end_as_levels_or_floats(test_graph *g, test_value *y) {
    if (test_pick(g, 0, 3)) quantize(g, y, grid_of(g, any_bytes(g), 1.0 / 32));
    g->tolerance = TEST_EXACT;
}

Test(integer, dense_and_grouped_convolutions) {
    TEST_CASES(g, 60) {
        const int64_t channels = test_case % 3 ? test_edge(g, 20) : 4 * test_pick(g, 1, 4);
        end_as_levels_or_floats(
            g, convolve(g, TEST_ONE_OF(g, 1, 1, 1, 2, 3), channels, test_edge(g, 70)));
        compare_layers(g, 1);
    }
}

Test(integer, depthwise_convolutions) {
    TEST_CASES(g, 50) {
        end_as_levels_or_floats(g, convolve(g, 1 + test_edge(g, 130), 1, 1));
        compare_layers(g, 1);
    }
}

Test(integer, matrix_products_around_every_tile_and_block) {
    TEST_CASES(g, 40) {
        const int64_t rows = test_case < 26 ? test_case + 1 : test_edge(g, 520),
                      depth = test_edge(g, 70), columns = test_edge(g, 200);
        test_value *x = dequantized_input(g, TC_SHAPE(rows, depth), 1.0 / 16);
        test_value *y =
            test_case % 2
                ? TEST_OP(g, "MatMul", x, weights(g, TC_SHAPE(depth, columns), 1))
                : TEST_OP_WITH(g, "Gemm", TC_ATTRIBUTES(TC_INT("transB", 1)), x,
                               weights(g, TC_SHAPE(columns, depth), 0), bias_of(g, columns));
        end_as_levels_or_floats(g, y);
        compare_layers(g, 1);
    }
}

Test(integer, weights_too_large_for_the_cache) {
    TEST_CASE(g) {
        test_value *x = dequantized_input(g, TC_SHAPE(1, 260, 7, 37), 1.0 / 16);
        end_as_levels_or_floats(g, pointwise(g, x, 260, 1030));
        compare_layers(g, 1);
    }
}

/* Past a weight of 64, two such products overflow the 16 bits that vpmaddubsw adds them in. */
Test(integer, extreme_levels_do_not_saturate) {
    static const int64_t extremes[] = {127, -128, 65, -65, 64, -64};
    TEST_CASES(g, 4 * TC_COUNT(extremes)) {
        const int64_t groups = test_case & 1 ? 20 : 1, weight = extremes[test_case / 4];
        const bool counts_down = test_case & 2;
        test_value *x = test_input(g, TERCEL_UINT8, TC_SHAPE(1, 20, 3, 3), counts_down ? 0 : 255,
                                   counts_down ? 0 : 255);
        test_value *one = TEST_CONSTANT(g, TERCEL_FLOAT32, TEST_SCALAR, 1);
        test_value *w = test_constant(g, TERCEL_INT8, TC_SHAPE(20, 20 / groups, 3, 3),
                                      (double)weight, (double)weight);
        const grid on = {one, TEST_CONSTANT(g, TERCEL_UINT8, TEST_SCALAR, counts_down ? 255 : 0)};
        TEST_OP_WITH(g, "Conv", TC_ATTRIBUTES(TC_INT("group", groups)), dequantize(g, x, on),
                     TEST_OP(g, "DequantizeLinear", w, one));
        const double sum =
            (counts_down ? -255.0 : 255.0) * (double)weight * 9 * 20 / (double)groups;
        g->tolerance = TEST_EXACT;
        TEST_EXPECT(g, test_constant(g, TERCEL_FLOAT32, TC_SHAPE(1, 20, 1, 1), sum, sum)->tensor);
        compare_layers(g, 1);
    }
}

static test_value *activate(test_graph *g, test_value *x, int kind) {
    switch (kind) {
    case 0: return x;
    case 1: return TEST_OP(g, "Relu", x);
    case 2:
        return TEST_OP(g, "Clip", x, TEST_CONSTANT(g, TERCEL_FLOAT32, TEST_SCALAR, -0.3),
                       TEST_CONSTANT(g, TERCEL_FLOAT32, TEST_SCALAR, 1.7));
    default: return TEST_OP_WITH(g, "LeakyRelu", TC_ATTRIBUTES(TC_FLOAT("alpha", 0.25F)), x);
    }
}

Test(integer, every_epilogue_is_fused) {
    TEST_CASES(g, 48) {
        const int activation = test_case % 4, residual = test_case / 4 % 3;
        const bool rounds = test_case / 12 % 2;
        const int64_t channels = test_edge(g, 20), outputs = test_edge(g, 70),
                      width = test_edge(g, 30);
        test_value *y = pointwise(
            g, dequantized_input(g, TC_SHAPE(1, channels, 1, width), 1.0 / 16), channels, outputs);
        test_value *shortcut = NULL;
        if (residual) {
            test_value *x = dequantized_input(g, TC_SHAPE(1, 4, 1, width), 1.0 / 16);
            shortcut = round_to(g, TEST_OP(g, "Relu", pointwise(g, x, 4, outputs)),
                                grid_of(g, any_bytes(g), 1.0 / 64));
        }
        if (rounds) y = round_to(g, y, grid_of(g, any_bytes(g), 1.0 / 16));
        if (residual == 1) y = TEST_OP(g, "Add", shortcut, y);
        y = activate(g, y, activation);
        if (residual == 2) y = TEST_OP(g, "Add", y, shortcut);
        if (test_case >= 24) quantize(g, y, grid_of(g, any_bytes(g), 1.0 / 32));
        g->tolerance = TEST_EXACT;
        test_expect_steps(g, "Quantize", NULL, 0);
        if (activation || residual || !rounds) test_expect_steps(g, "Elementwise", NULL, 0);
        compare_layers(g, residual ? 2 : 1);
    }
}

/* Only layers of this size go to cuDNN, which takes seconds to compile each. */
Test(integer, large_layers_in_each_form_that_cudnn_takes) {
    static const struct form {
        int64_t channels, outputs, x_zero, y_zero;
        int activation, residual;
        bool floats, rounds;
        const char *kernel;
    } forms[] = {
        {3, 64, .activation = 1, .kernel = "cudnn_int8"},
        {32, 32, -128, -128, .activation = 2, .residual = 1, .kernel = "cudnn_int8"},
        {32, 24, 0, 6, .activation = 3, .residual = 2, .kernel = "cudnn_int8"},
        {20, 21, .floats = true, .kernel = "cudnn_int8"},
        {32, 16, 5, 7, .activation = 1, .residual = 1, .rounds = true,
         .kernel = "cudnn_int8+epilogue"},
    };
    TEST_CASES(g, TC_COUNT(forms)) {
        const struct form *f = &forms[test_case];
        test_value *scale = TEST_CONSTANT(g, TERCEL_FLOAT32, TEST_SCALAR, 1.0 / 16);
        const grid in = {scale, TEST_CONSTANT(g, TERCEL_INT8, TEST_SCALAR, (double)f->x_zero)},
                   out = {scale, TEST_CONSTANT(g, TERCEL_INT8, TEST_SCALAR, (double)f->y_zero)};
        test_value *x =
            dequantize(g, any_levels(g, TERCEL_INT8, TC_SHAPE(2, f->channels, 18, 20)), in);
        test_value *y = TEST_OP_WITH(g, "Conv", TC_ATTRIBUTES(TEST_INTS("pads", 1, 0, 1, 2)), x,
                                     weights(g, TC_SHAPE(f->outputs, f->channels, 3, 3), 0),
                                     bias_of(g, f->outputs));
        test_value *shortcut =
            f->residual
                ? dequantize(g, any_levels(g, TERCEL_INT8, TC_SHAPE(2, 18, 20, f->outputs)), out)
                : NULL;
        if (shortcut)
            shortcut = TEST_OP_WITH(g, "Transpose", TC_ATTRIBUTES(TEST_INTS("perm", 0, 3, 1, 2)),
                                    shortcut);
        if (f->rounds) y = round_to(g, y, in);
        if (f->residual == 1) y = TEST_OP(g, "Add", y, shortcut);
        y = activate(g, y, f->activation);
        if (f->residual == 2) y = TEST_OP(g, "Add", y, shortcut);
        if (!f->floats) quantize(g, y, out);
        g->options.disable = "tuning";
        const test_result got = test_run_target(g), want = test_run_reference(g);
        cr_assert_eq(got.status, TERCEL_OK, "%s", got.message);
        const char *difference = test_difference(g, got.outputs, want.outputs, TEST_EXACT);
        cr_expect_null(difference, "form %d: %s", test_case, difference);
        const bool has_spare_outputs = f->outputs % 16 != 0 && test_targets_turing();
        for (size_t i = 0; i < got.plan.step_count && !test_targets_cpu(); i++)
            if (strstr(got.steps[i].op, "IntegerConv"))
                cr_expect_str_eq(got.steps[i].kernel,
                                 has_spare_outputs ? "cudnn_int8+epilogue" : f->kernel);
    }
}

Test(integer, ordinary_scales_and_smooth_activations_are_within_a_level) {
    TEST_CASES(g, 6) {
        test_value *y = pointwise(g, dequantized_input(g, TC_SHAPE(1, 19, 5, 9), 0.0437), 19, 37);
        y = TEST_OP(g, "Mul", y, TEST_OP(g, "Sigmoid", y));
        if (test_case % 2) quantize(g, y, grid_of(g, any_bytes(g), 0.0171));
        g->tolerance.integer = 1;
        test_expect_steps(g, "Elementwise", NULL, 0);
        compare_layers(g, 1);
    }
}

Test(integer, a_model_trained_with_quantization_is_one_layer) {
    TEST_CASE(g) {
        const grid on = {TEST_CONSTANT(g, TERCEL_FLOAT32, TEST_SCALAR, 1.0 / 512),
                         TEST_CONSTANT(g, TERCEL_INT8, TEST_SCALAR, 0)};
        test_value *w = test_constant(g, TERCEL_FLOAT32, TC_SHAPE(9, 8, 3, 3), -0.3, 0.3);
        test_value *y = TEST_OP(g, "Conv", dequantized_input(g, TC_SHAPE(1, 8, 5, 6), 1.0 / 16),
                                round_to(g, w, on));
        test_value *signs = bias_of(g, 9),
                   *variance = test_constant(g, TERCEL_FLOAT32, TC_SHAPE(9), 0.5, 2);
        TEST_OP(g, "Relu",
                TEST_OP(g, "BatchNormalization", y, signs, bias_of(g, 9), signs, variance));
        test_expect_steps(g, "Elementwise", NULL, 0);
        compare_layers(g, 1);
    }
}

/* The first case is a SiLU as quantizers write it, with its sigmoid rounded too. */
Test(integer, a_function_of_rounded_sums_is_a_table) {
    TEST_CASES(g, 24) {
        const tercel_type type = any_bytes(g);
        const grid on = grid_of(g, type, 1.0 / 16),
                   unit = {TEST_CONSTANT(g, TERCEL_FLOAT32, TEST_SCALAR, 1.0 / 256),
                           TEST_CONSTANT(g, TERCEL_UINT8, TEST_SCALAR, 0)};
        const bool is_depthwise = test_case % 4 == 3;
        test_value *y = is_depthwise ? convolve(g, 1 + test_edge(g, 70), 1, 1)
                                     : convolve(g, 1, test_edge(g, 12), test_edge(g, 70));
        y = round_to(g, y, on);
        if (test_case % 3 == 0)
            y = TEST_OP(g, "Mul", y, round_to(g, TEST_OP(g, "Sigmoid", y), unit));
        else if (test_case % 3 == 1)
            y = TEST_OP(g, "Sub", TEST_OP(g, "Mul", y, y), TEST_OP(g, "Abs", y));
        else
            y = activate(g, y, 3);
        quantize(g, y, grid_of(g, type, 1.0 / 32));
        g->tolerance = TEST_EXACT;
        test_expect_steps(g, "Elementwise", NULL, 0);
        test_expect_steps(g, "Quantize", NULL, 0);
        compare_layers(g, 1);
    }
}

Test(integer, a_float_residual) {
    TEST_CASES(g, 8) {
        const int64_t outputs = test_edge(g, 70);
        test_value *y =
            pointwise(g, dequantized_input(g, TC_SHAPE(1, 8, 3, 5), 1.0 / 16), 8, outputs);
        test_value *shortcut = test_input(g, TERCEL_FLOAT32, TC_SHAPE(1, outputs, 3, 5), -1, 1);
        if (test_case & 1) y = activate(g, y, 3);
        y = TEST_OP(g, "Add", y, shortcut);
        if (test_case & 2) y = TEST_OP(g, "Relu", y);
        if (test_case & 4) quantize(g, y, grid_of(g, any_bytes(g), 1.0 / 32));
        g->tolerance.integer = 1;
        compare_layers(g, 1);
    }
}

Test(integer, tensors_stay_levels_between_layers) {
    TEST_CASES(g, 12) {
        const int64_t left = test_edge(g, 70), right = test_edge(g, 40);
        const grid on = grid_of(g, any_bytes(g), 1.0 / 16);
        test_value *x =
            round_to(g, test_input(g, TERCEL_FLOAT32, TC_SHAPE(2, 3, 8, 10), -9, 9), on);
        test_value *a = round_to(g, pointwise(g, x, 3, left), on), *b = pointwise(g, x, 3, right);
        if (test_case % 2) b = round_to(g, b, on);
        test_value *y = TEST_OP_WITH(g, "Concat", TC_ATTRIBUTES(TC_INT("axis", 1)), a, b);
        y = TEST_OP_WITH(g, "MaxPool",
                         TC_ATTRIBUTES(TEST_INTS("kernel_shape", 3, 2), TEST_INTS("strides", 2, 1),
                                       TEST_INTS("pads", 1, 1, 1, 0)),
                         round_to(g, y, on));
        y = TEST_OP(g, "Resize", y, NULL, FLOAT_VECTOR(TEST_CONSTANT, g, 1, 1, 2, 1.5));
        y = TEST_OP(g, "Pad", y, TEST_INTEGERS(g, 0, 1, 1, 0, 0, 0, 0, 2));
        y = TEST_OP_WITH(g, "Gather", TC_ATTRIBUTES(TC_INT("axis", 1)), y,
                         TEST_INTEGERS(g, 2, 0, -1));
        y = TEST_OP_WITH(g, "Concat", TC_ATTRIBUTES(TC_INT("axis", 1)), y,
                         test_constant(g, TERCEL_FLOAT32, TC_SHAPE(2, 2, 9, 17), -9, 9));
        pointwise(g, round_to(g, y, on), 5, 5);
        pointwise(g, a, left, 7);
        g->tolerance = TEST_EXACT;
        test_expect_steps(g, "Quantize", NULL, 1);
        test_expect_steps(g, "Elementwise", NULL, 0);
        compare_layers(g, 4);
    }
}

Test(integer, qlinear_operators_with_a_pool_of_bytes) {
    TEST_CASES(g, 8) {
        const tercel_type type = any_bytes(g);
        const grid in = grid_of(g, type, 1.0 / 16), out = grid_of(g, type, 1.0 / 8);
        test_value *scale = TEST_CONSTANT(g, TERCEL_FLOAT32, TEST_SCALAR, 1.0 / 1024);
        /* Unsigned weights are centred, which these survive. */
        test_value *w = test_constant(g, TERCEL_UINT8, TC_SHAPE(21, 5, 3, 3), 0, 227);
        test_value *y =
            TEST_OP(g, "QLinearConv", any_levels(g, type, TC_SHAPE(1, 5, 8, 9)), in.scale, in.zero,
                    w, scale, TEST_CONSTANT(g, TERCEL_UINT8, TEST_SCALAR, 100), out.scale, out.zero,
                    test_constant(g, TERCEL_INT32, TC_SHAPE(21), -999, 999));
        y = TEST_OP_WITH(g, "MaxPool", TC_ATTRIBUTES(TEST_INTS("kernel_shape", 2, 2)), y);
        TEST_OP(g, "QLinearMatMul", y, out.scale, out.zero,
                test_constant(g, TERCEL_INT8, TC_SHAPE(6, 11), -128, 127), scale,
                TEST_CONSTANT(g, TERCEL_INT8, TEST_SCALAR, 0), in.scale, in.zero);
        test_expect_steps(g, "Elementwise", NULL, 0);
        compare_layers(g, 2);
    }
}

Test(integer, weights_that_need_nine_bits_are_integers_on_the_cpu) {
    TEST_CASE(g) {
        test_value *w = TEST_CONSTANT(g, TERCEL_UINT8, TC_SHAPE(2, 1), 0, 255);
        const grid on = {TEST_CONSTANT(g, TERCEL_FLOAT32, TEST_SCALAR, 1),
                         TEST_CONSTANT(g, TERCEL_UINT8, TEST_SCALAR, 3)};
        test_value *x = dequantize(g, TEST_INPUT(g, TERCEL_UINT8, TC_SHAPE(1, 2), 4, 5), on);
        TEST_OP(g, "MatMul", x, dequantize(g, w, on));
        TEST_EXPECT(g, TEST_TENSOR(g, TERCEL_FLOAT32, TC_SHAPE(1, 1), -3 + 2 * 252));
        compare_layers(g, test_targets_cpu());
    }
}

Test(integer, sums_with_a_zero_point_that_comes_at_run_time) {
    TEST_CASES(g, 24) {
        const tercel_type type = any_bytes(g);
        const int64_t channels = test_edge(g, 40), outputs = test_edge(g, 70);
        const bool depthwise = test_case % 3 == 2;
        test_value *x = any_levels(g, type, TC_SHAPE(2, channels, 5, channels)),
                   *zero = any_levels(g, type, TEST_SCALAR);
        if (test_case % 3 == 0)
            TEST_OP(g, "MatMulInteger", x,
                    test_constant(g, TERCEL_INT8, TC_SHAPE(channels, outputs), -128, 127), zero);
        else
            TEST_OP_WITH(g, "ConvInteger",
                         TC_ATTRIBUTES(TEST_INTS("pads", 1, 2, 0, 1),
                                       TC_INT("group", depthwise ? channels : 1)),
                         x,
                         test_constant(g, TERCEL_INT8,
                                       depthwise ? TC_SHAPE(channels, 1, 3, 3)
                                                 : TC_SHAPE(outputs, channels, 3, 3),
                                       -128, 127),
                         zero);
        /* Float16 would round the sums, so they are taken in float64, which has no kernel. */
        if (test_targets_half())
            test_compare(g);
        else
            compare_layers(g, test_targets_cpu());
    }
}

/* A layer as ONNX Runtime's quantize_dynamic writes it. */
static test_value *dynamic_layer(test_graph *g, test_value *x, const char *op, int64_t groups,
                                 tc_shape shape, tc_shape bias) {
    const tercel_type type = any_bytes(g);
    const double least = type == TERCEL_INT8 ? -128 : 0;
    test_value *w = test_constant(g, type, shape, least, least + 255),
               *zero = TEST_CONSTANT(g, type, TEST_SCALAR,
                                     least + (double)TEST_ONE_OF(g, 128, 0, 101, 255));
    test_value **parts = TEST_NODE(g, "DynamicQuantizeLinear", NULL, 3, x);
    test_value *sums =
        groups ? TEST_OP_WITH(g, op,
                              TC_ATTRIBUTES(TEST_INTS("pads", 1, 1, 1, 1), TC_INT("group", groups)),
                              parts[0], w, parts[2], zero)
               : TEST_OP(g, op, parts[0], w, parts[2], zero);
    test_value *scale =
        TEST_OP(g, "Mul", parts[1], TEST_CONSTANT(g, TERCEL_FLOAT32, TEST_SCALAR, 0.0007));
    test_value *y = TEST_OP_WITH(g, "Cast", TC_ATTRIBUTES(TC_INT("to", TERCEL_FLOAT32)), sums);
    return TEST_OP(g, "Add", TEST_OP(g, "Mul", y, scale),
                   test_constant(g, TERCEL_FLOAT32, bias, -1, 1));
}

Test(integer, dynamically_quantized_layers_are_fused) {
    TEST_CASES(g, 24) {
        const int64_t channels = 1 + test_edge(g, 40), groups = test_case % 3 == 2 ? channels : 1,
                      outputs = groups > 1 ? groups : 1 + test_edge(g, 70);
        const double low = (double)TEST_ONE_OF(g, -3, -1, 2);
        test_value *x = test_input(g, TERCEL_FLOAT32, TC_SHAPE(2, channels, 9, channels), low,
                                   low + 2),
                   *y = test_case % 3
                            ? dynamic_layer(g, x, "ConvInteger", groups,
                                            TC_SHAPE(outputs, channels / groups, 3, 3),
                                            TC_SHAPE(1, outputs, 1, 1))
                            : dynamic_layer(g, x, "MatMulInteger", 0, TC_SHAPE(channels, outputs),
                                            TC_SHAPE(outputs));
        if (test_case % 2) TEST_OP(g, "Mul", y, TEST_OP(g, "Sigmoid", y));
        if (!test_targets_cpu()) {
            test_compare(g);
            continue;
        }
        test_expect_steps(g, "Elementwise", NULL, 0);
        test_expect_steps(g, "Cast", NULL, 0);
        compare_layers(g, 1);
    }
}

Test(integer, any_pass_can_be_left_out) {
    static const struct {
        const char *passes;
        size_t layers;
    } cases[] = {{"integer-layers,winograd", 0},
                 {"keep-integers,winograd", 0},
                 {"keep-integer-weights,winograd", 0},
                 {"expand", 0},
                 {"all", 0},
                 {"sink-transposes", 1},
                 {"fuse-epilogues", 1},
                 {"fold-constants", 1}};
    TEST_CASES(g, TC_COUNT(cases)) {
        end_as_levels_or_floats(g, TEST_OP(g, "Relu", convolve(g, 1, 4, 8)));
        g->options.disable = cases[test_case].passes;
        test_expect_steps(g, "IntegerConv", NULL, cases[test_case].layers);
        /* A float16 layer rounds, so its levels are not exactly those of `ref`. */
        if (cases[test_case].layers > 0 || !test_targets_half()) test_compare(g);
    }
}
