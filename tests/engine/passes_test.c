/* Each pass leaves the results alone, and leaves the steps that it promises. */
#include "tests/engine/layers.h"

static void expect_only(test_graph *g, size_t steps) {
    test_compare(g);
    if (test_targets_cpu()) test_expect_steps(g, NULL, NULL, steps);
}

static test_value *from_nhwc(test_graph *g, int64_t channels, int64_t side) {
    return TRANSPOSE(g, image(g, 1, side, side, channels), 0, 3, 1, 2);
}

static void to_nhwc(test_graph *g, test_value *y) {
    TRANSPOSE(g, y, 0, 2, 3, 1);
}

enum { ACTIVATIONS = 10 };

static test_value *spell_activation(test_graph *g, test_value *x, int which) {
    if (which == 0) return TEST_OP(g, "Relu", x);
    if (which == 1) return TEST_OP(g, "Min", TEST_OP(g, "Relu", x), scalar(g, 0.6));
    if (which == 2) return TEST_OP(g, "Max", TEST_OP(g, "Mul", x, scalar(g, 0.1)), x);
    if (which == 3) return TEST_OP(g, "Mul", TEST_OP(g, "Sigmoid", x), x);
    if (which == 4) return TEST_OP(g, "Mul", x, TEST_OP(g, "HardSigmoid", x));
    if (which < 8) {
        test_value *gate =
            TEST_OP(g, "Clip", TEST_OP(g, "Add", x, scalar(g, 3)), scalar(g, 0), scalar(g, 6));
        if (which == 5) return TEST_OP(g, "Div", TEST_OP(g, "Mul", x, gate), scalar(g, 6));
        return which == 6 ? TEST_OP(g, "Mul", x, TEST_OP(g, "Div", gate, scalar(g, 6)))
                          : TEST_OP(g, "Mul", gate, scalar(g, 1.0 / 6));
    }
    test_value *gate = TEST_OP(
        g, "Add", TEST_OP(g, "Erf", TEST_OP(g, "Div", x, scalar(g, M_SQRT2))), scalar(g, 1));
    return which == 8 ? TEST_OP(g, "Mul", TEST_OP(g, "Mul", x, gate), scalar(g, 0.5))
                      : TEST_OP(g, "Mul", TEST_OP(g, "Mul", x, scalar(g, 0.5)), gate);
}

static test_value *batch_norm(test_graph *g, test_value *x, int64_t channels) {
    const tc_shape shape = TC_SHAPE(channels);
    return TEST_OP(g, "BatchNormalization", x, weights(g, shape, -2, 2), weights(g, shape, -1, 1),
                   weights(g, shape, -1, 1), weights(g, shape, 0.5, 2));
}

/* Pointwise, direct, Winograd and depthwise each have their own epilogue. */
Test(passes, a_layer_takes_its_pad_norm_residual_and_activation) {
    static const conv_shape kinds[] = {{20, 20, 1}, {20, 20, 5}, {20, 20, 3}, {20, 20, 3, 1, 20}};
    TEST_CASES(g, 2 * ACTIVATIONS * TC_COUNT(kinds)) {
        test_value *x =
            TEST_OP(g, "Pad", from_nhwc(g, 20, 9), TEST_INTEGERS(g, 0, 0, 1, 0, 0, 0, 1, 2));
        test_value *y = batch_norm(g, conv(g, x, kinds[test_case / (2 * ACTIVATIONS)]), 20);
        test_value *residual = from_nhwc(g, 20, 11);
        const int which = test_case / 2 % ACTIVATIONS;
        to_nhwc(g, test_case % 2 ? TEST_OP(g, "Add", residual, spell_activation(g, y, which))
                                 : spell_activation(g, TEST_OP(g, "Add", y, residual), which));
        expect_only(g, 1);
    }
}

/* As at the end of a text detector or a segmenter, and with more channels than those have. */
Test(passes, a_transposed_layer_takes_its_norm_residual_and_activation) {
    TEST_CASES(g, 12) {
        const int64_t channels = (int64_t[]){1, 2, 3, 20}[test_case % 4];
        test_value *y =
            TEST_OP_WITH(g, "ConvTranspose", TC_ATTRIBUTES(TEST_INTS("strides", 2, 2)),
                         from_nhwc(g, 6, 5), weights(g, TC_SHAPE(6, channels, 2, 2), -1, 1));
        test_value *residual = TEST_OP(g, "Abs", from_nhwc(g, channels, 10));
        y = TEST_OP(g, "Add", batch_norm(g, y, channels), residual);
        to_nhwc(g, spell_activation(g, y, test_case / 4));
        expect_only(g, 2);
    }
}

Test(passes, what_does_not_commute_stays_outside_the_layer) {
    TEST_CASES(g, 4) {
        test_value *y = CONV(g, from_nhwc(g, 8, 6), 8, 8, 1),
                   *vector = weights(g, TC_SHAPE(8, 1, 1), 1, 2);
        if (test_case == 0) y = TEST_OP(g, "Sub", vector, y);
        if (test_case == 1) y = TEST_OP(g, "Add", TEST_OP(g, "Relu", y), vector);
        if (test_case == 2) y = TEST_OP(g, "Mul", TEST_OP(g, "Add", y, from_nhwc(g, 8, 6)), vector);
        if (test_case == 3) y = TEST_OP(g, "Mul", y, weights(g, TC_SHAPE(6), 1, 2));
        to_nhwc(g, y);
        test_compare(g);
        test_expect_steps(g, "tercel.Copy", NULL, 0);
    }
}

Test(passes, levels_of_a_pyramid_pack_their_weights_once) {
    size_t bytes[2] = {0};
    TEST_CASES(g, 2) {
        test_value *w = weights(g, TC_SHAPE(64, 64, 3, 3), -0.1, 0.1);
        for (int64_t side = 23; side >= (test_case ? 1 : 23); side /= 2)
            batch_norm(g,
                       TEST_OP_WITH(g, "Conv", TC_ATTRIBUTES(TEST_INTS("pads", 1, 1, 1, 1)),
                                    image(g, 3, 64, side, side), w),
                       64);
        test_compare(g);
        bytes[test_case] = test_run_target(g).plan.weight_bytes;
    }
    if (test_targets_cpu()) cr_assert_eq(bytes[1], bytes[0]);
}

/* The depth takes several blocks, each of which reads the output of the last. */
Test(passes, a_layer_writes_over_its_residual_only_if_that_is_spent) {
    enum { SIDE = 24, CHANNELS = 80, DEPTH = 600, BYTES = SIDE * SIDE * CHANNELS * 4 };
    TEST_CASES(g, 4) {
        test_value *x = from_nhwc(g, DEPTH, SIDE), *residual = CONV(g, x, DEPTH, CHANNELS, 1);
        test_value *y = test_case == 1 ? CONV(g, residual, CHANNELS, CHANNELS, 1)
                                       : CONV(g, x, DEPTH, CHANNELS, 1);
        y = TEST_OP(g, "Add", test_case == 2 ? TEST_OP(g, "Relu", y) : y, residual);
        to_nhwc(g, CONV(g, y, CHANNELS, 4, 1));
        if (test_case == 3) to_nhwc(g, CONV(g, residual, CHANNELS, 4, 1));
        test_compare(g);
        if (test_case == 0 && test_targets_cpu())
            cr_assert_lt(test_run_target(g).plan.arena_bytes, 2 * BYTES);
    }
}

Test(passes, a_guard_against_nan_is_one_step) {
    TEST_CASE(g) {
        test_value *x = TEST_INPUT(g, TERCEL_FLOAT32, TC_SHAPE(4), 1, NAN, -INFINITY, -2);
        TEST_OP(g, "Where", TEST_OP(g, "IsNaN", x), scalar(g, 7), x);
        TEST_EXPECT(g, TEST_TENSOR(g, TERCEL_FLOAT32, TC_SHAPE(4), 1, 7, -INFINITY, -2));
        expect_only(g, 1);
    }
    TEST_CASE(g) {
        test_value *x = TEST_INPUT(g, TERCEL_FLOAT32, TC_SHAPE(2), 1, NAN);
        test_value *other = TEST_INPUT(g, TERCEL_FLOAT32, TC_SHAPE(2), NAN, 3);
        TEST_OP(g, "Where", TEST_OP(g, "IsNaN", x), scalar(g, 7), other);
        TEST_EXPECT(g, TEST_TENSOR(g, TERCEL_FLOAT32, TC_SHAPE(2), NAN, 7));
    }
}

/* Corners in any order, and two stacks that are not whole squares. */
Test(passes, a_stack_of_corners_gives_the_same_layer) {
    static const int corners[][4] = {{0, 2, 1, 3}, {3, 1, 0, 2}, {0, 1, 1, 3}, {0, 1, 2, 4}};
    TEST_CASES(g, 8) {
        test_value *x = image(g, 2, 3, 12, 56), *parts[4];
        for (int i = 0; i < 4; i++) {
            const int corner = corners[test_case % 4][i];
            parts[i] =
                TEST_OP(g, "Slice", corner == 4 ? image(g, 2, 3, 12, 56) : x,
                        TEST_INTEGERS(g, corner / 2 % 2, corner % 2), TEST_INTEGERS(g, 99, 99),
                        TEST_INTEGERS(g, 2, 3), TEST_INTEGERS(g, 2, 2));
        }
        test_value *stack = CONCAT(g, 1, parts[0], parts[1], parts[2], parts[3]);
        to_nhwc(g, batch_norm(g, CONV(g, stack, 12, 16, 3, 1 + test_case / 4), 16));
        test_compare(g);
        const tercel_options wide = {TERCEL_INIT(tercel_options), .device = "cpu",
                                     .instruction_set = "avx512"};
        const test_result result = test_run(g, &wide, NULL, 0);
        if (result.status != TERCEL_ERROR_DEVICE)
            cr_assert_eq(result.plan.step_count == 2, test_case % 4 < 2);
    }
}

Test(passes, shared_weights_keep_a_scale_for_each_use) {
    TEST_CASE(g) {
        test_value *x = image(g, 1, 8, 5, 5), *w = weights(g, TC_SHAPE(8, 8, 1, 1), -1, 1);
        for (int use = 0; use < 2; use++)
            batch_norm(g, TEST_OP(g, "Conv", x, w, weights(g, TC_SHAPE(8), -1, 1)), 8);
        test_compare(g);
    }
}

Test(passes, zero_padding_joins_a_maximum_only_after_a_relu) {
    TEST_CASES(g, 2) {
        test_value *x = from_nhwc(g, 8, 7);
        x = TEST_OP(g, "Pad", test_case ? TEST_OP(g, "Relu", x) : x,
                    TEST_INTEGERS(g, 0, 0, 1, 1, 0, 0, 1, 1));
        to_nhwc(g, TEST_OP_WITH(g, "MaxPool", TC_ATTRIBUTES(TEST_INTS("kernel_shape", 2, 2)), x));
        test_compare(g);
        test_expect_steps(g, "tercel.Pad", NULL, test_case ? 0 : 1);
    }
}

Test(passes, splits_and_concatenations_of_channels_are_views) {
    TEST_CASE(g) {
        test_value *x = CONV(g, from_nhwc(g, 8, 6), 8, 32, 1);
        test_value **halves =
            TEST_NODE(g, "Split", TC_ATTRIBUTES(TC_INT("axis", 1)), 2, x, TEST_INTEGERS(g, 16, 16));
        to_nhwc(g, CONV(g, CONCAT(g, 1, halves[0], halves[1], CONV(g, halves[1], 16, 16, 3)), 48, 8,
                        1));
        expect_only(g, 3);
    }
}

Test(passes, a_channel_shuffle_is_one_copy) {
    TEST_CASE(g) {
        test_value *x = RESHAPE(g, CONV(g, from_nhwc(g, 8, 6), 8, 24, 1), 1, 2, 12, 6, 6);
        to_nhwc(g, CONV(g, RESHAPE(g, TRANSPOSE(g, x, 0, 2, 1, 3, 4), 1, 24, 6, 6), 24, 8, 1));
        expect_only(g, 3);
    }
}

Test(passes, layer_normalization_is_found) {
    TEST_CASE(g) {
        test_value *x = test_input(g, TERCEL_FLOAT32, TC_SHAPE(2, 5, 19), 3, 5),
                   *last = TEST_INTEGERS(g, -1);
        test_value *d = TEST_OP(g, "Sub", x, TEST_OP(g, "ReduceMean", x, last));
        test_value *variance = TEST_OP(g, "ReduceMean", TEST_OP(g, "Pow", d, scalar(g, 2)), last);
        test_value *y =
            TEST_OP(g, "Div", d, TEST_OP(g, "Sqrt", TEST_OP(g, "Add", variance, scalar(g, 1e-2))));
        TEST_OP(g, "Add", TEST_OP(g, "Mul", y, weights(g, TC_SHAPE(19), 1, 2)),
                weights(g, TC_SHAPE(19), -1, 1));
        expect_only(g, 1);
    }
}

Test(passes, a_chain_longer_than_a_program_is_cut) {
    TEST_CASE(g) {
        test_value *y = image(g, 1, 3, 4, 5);
        for (int i = 0; i < 30; i++)
            y = TEST_OP(g, "Sub", weights(g, TC_SHAPE(5), -1, 1), TEST_OP(g, "Abs", y));
        test_compare(g);
        cr_assert_eq(test_count_steps(g, "tercel.Elementwise", NULL), 5); /* seven constants each */
    }
}

Test(passes, depthwise_layers_run_in_bands_with_their_neighbours) {
    size_t chained = 0;
    TEST_CASES(g, 10) {
        const int64_t wide = TEST_ONE_OF(g, 68, 72, 80), stride = test_pick(g, 1, 2),
                      narrow = test_pick(g, 3, 9);
        test_value *x =
            image(g, test_pick(g, 1, 2), narrow, test_pick(g, 97, 104), test_pick(g, 19, 44));
        test_value *y = TEST_OP(g, "Relu", CONV(g, x, narrow, wide, TEST_ONE_OF(g, 1, 1, 2)));
        y = TEST_OP(g, "HardSwish", CONV(g, y, wide, wide, TEST_ONE_OF(g, 3, 5), stride, wide));
        if (test_case % 3) y = CONV(g, y, wide, narrow, 1);
        if (test_case % 3 == 2)
            TEST_OP(g, "Add", y, TEST_OP(g, "Neg", test_output(g, CONV(g, y, narrow, narrow, 1))));
        test_compare(g);
        chained += test_count_steps(g, "tercel.ConvChain", NULL);
    }
    cr_assert(chained > 0 || !test_targets_cpu());
}

Test(passes, a_chain_adds_its_residual) {
    TEST_CASE(g) {
        test_value *x = image(g, 1, 8, 120, 40), *y = TEST_OP(g, "Relu", CONV(g, x, 8, 96, 1));
        TEST_OP(g, "Add", x, CONV(g, TEST_OP(g, "Relu", CONV(g, y, 96, 96, 3, 1, 96)), 96, 8, 1));
        test_compare(g);
        test_expect_steps(g, "tercel.Elementwise", NULL, 0);
    }
}

Test(passes, can_be_disabled_by_name) {
    TEST_CASE(g) {
        TEST_OP(g, "Relu", CONV(g, image(g, 1, 32, 16, 16), 32, 32, 3));
        if (test_targets_cpu()) test_expect_steps(g, NULL, "winograd", 1);
        g->options.disable = "winograd, fuse-epilogues,finish-layers";
        test_compare(g);
        test_expect_steps(g, NULL, "winograd", 0);
        cr_assert_geq(test_count_steps(g, "tercel.Elementwise", NULL), 1);
        g->options.disable = "fuse";
        test_expect_error(g, TERCEL_ERROR_ARGUMENT, "cannot disable 'fuse'");
    }
}
