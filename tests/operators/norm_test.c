/* The normalizations. */
#include "tests/support/harness.h"

#include <math.h>

enum { X, SCALE, BIAS, MEAN, VARIANCE, BATCH_NORM_INPUTS };

static test_value *weights(test_graph *g, tc_shape shape) {
    return (test_pick(g, 0, 2) ? test_constant : test_input)(g, TERCEL_FLOAT32, shape, 0.5, 2);
}

static void spell_out_batch_norm(test_graph *g, test_value *const *in, float epsilon) {
    test_value *padded =
        TEST_OP(g, "Add", in[VARIANCE], TEST_CONSTANT(g, TERCEL_FLOAT32, TEST_SCALAR, epsilon));
    test_value *factor =
        TEST_OP(g, "Mul", TEST_OP(g, "Reciprocal", TEST_OP(g, "Sqrt", padded)), in[SCALE]);
    test_value *shift = TEST_OP(g, "Sub", in[BIAS], TEST_OP(g, "Mul", in[MEAN], factor));
    TEST_OP(g, "Add", TEST_OP(g, "Mul", in[X], factor), shift);
}

/* At this scale epsilon matters, and an absolute tolerance would hide everything. */
Test(batch_norm, is_accurate_on_tiny_run_time_inputs_in_both_spellings) {
    enum { ROWS = 4, CHANNELS = 16 };
    const float epsilon = 1e-4F;
    TEST_CASES(g, 4) {
        test_value *in[BATCH_NORM_INPUTS];
        for (int i = 0; i < BATCH_NORM_INPUTS; i++)
            in[i] = test_input(g, TERCEL_FLOAT32,
                               i == X ? TC_SHAPE(ROWS, CHANNELS) : TC_SHAPE(CHANNELS),
                               i == VARIANCE ? 0 : -2e-3, 2e-3);
        float expected[ROWS * CHANNELS];
        for (int i = 0; i < ROWS * CHANNELS; i++) {
            double at[BATCH_NORM_INPUTS];
            for (int j = 0; j < BATCH_NORM_INPUTS; j++)
                at[j] = tc_real_at(&in[j]->tensor, j == X ? i : i % CHANNELS);
            expected[i] =
                (float)((at[X] - at[MEAN]) / sqrt(at[VARIANCE] + epsilon) * at[SCALE] + at[BIAS]);
        }
        if (test_case % 2)
            spell_out_batch_norm(g, in, epsilon);
        else
            test_add_node(g, "BatchNormalization", TC_ATTRIBUTES(TC_FLOAT("epsilon", epsilon)), 1,
                          in, BATCH_NORM_INPUTS);
        g->tolerance = (test_tolerance){.relative = 1e-6};
        TEST_EXPECT(g, {TERCEL_FLOAT32, TC_SHAPE(ROWS, CHANNELS), expected});
        test_expect_steps(g, NULL, "reference", 0);
    }
}

Test(batch_norm, matches_the_reference) {
    TEST_CASES(g, 12) {
        tc_shape shape = test_shape(g, 2 + test_case % 4, 17);
        shape.dims[1] = test_edge(g, 40);
        test_value *in[BATCH_NORM_INPUTS] = {test_input(g, TERCEL_FLOAT32, shape, -3, 3)};
        for (int i = SCALE; i < BATCH_NORM_INPUTS; i++) in[i] = weights(g, TC_SHAPE(shape.dims[1]));
        test_add_node(g, "BatchNormalization", NULL, 1, in, BATCH_NORM_INPUTS);
        test_compare_tuned(g);
    }
}

Test(batch_norm, refuses_statistics_of_another_size) {
    TEST_CASE(g) {
        test_value *three = weights(g, TC_SHAPE(3));
        TEST_OP(g, "BatchNormalization", test_input(g, TERCEL_FLOAT32, TC_SHAPE(1, 3, 2), 0, 1),
                three, three, weights(g, TC_SHAPE(2)), three);
        test_expect_error(g, TERCEL_ERROR_INVALID, "the mean must have shape [3]");
    }
}

Test(layer_norm, matches_the_reference) {
    TEST_CASES(g, 24) {
        const tc_shape shape =
            TC_SHAPE(test_pick(g, 1, 3), test_pick(g, 1, 5), 3 + test_edge(g, 100));
        const tc_shape forms[] = {TC_SHAPE(shape.dims[2]), TC_SHAPE(shape.dims[1], shape.dims[2]),
                                  TC_SHAPE(shape.dims[1], 1), shape};
        const bool is_rms = test_case % 3 == 0;
        test_value *x = test_input(g, TERCEL_FLOAT32, shape, -2, 3),
                   *scale = weights(g, forms[TEST_ONE_OF(g, 0, 0, 1, 2, 3)]);
        test_value *bias =
            is_rms || test_case % 4 == 0 ? NULL : weights(g, forms[TEST_ONE_OF(g, 0, 0, 1, 2)]);
        TEST_NODE(g, is_rms ? "RMSNormalization" : "LayerNormalization",
                  TC_ATTRIBUTES(TC_INT("axis", TEST_ONE_OF(g, -1, -1, 1, 0))),
                  is_rms ? 1 : (size_t)test_pick(g, 1, 3), x, scale, bias);
        test_compare_tuned(g);
    }
}

/* The variance as a difference of mean squares would cancel to nothing here. */
Test(layer_norm, keeps_a_small_spread_around_a_large_mean) {
    TEST_CASE(g) {
        TEST_OP_WITH(g, "LayerNormalization", TC_ATTRIBUTES(TC_FLOAT("epsilon", 0)),
                     TEST_INPUT(g, TERCEL_FLOAT32, TC_SHAPE(4), 32736, 32752, 32736, 32752),
                     TEST_CONSTANT(g, TERCEL_FLOAT32, TC_SHAPE(4), 1, 1, 2, 2));
        TEST_EXPECT(g, TEST_TENSOR(g, TERCEL_FLOAT32, TC_SHAPE(4), -1, 1, -2, 2));
    }
}

Test(layer_norm, adds_a_skip_connection) {
    TEST_CASES(g, 2) {
        const bool is_simplified = test_case == 1;
        test_value *x = TEST_INPUT(g, TERCEL_FLOAT32, TC_SHAPE(1, 1, 2), 0, 2),
                   *skip = TEST_INPUT(g, TERCEL_FLOAT32, TC_SHAPE(1, 2), 2, 3);
        test_value *gamma = TEST_CONSTANT(g, TERCEL_FLOAT32, TC_SHAPE(2), 5, 10),
                   *bias = TEST_CONSTANT(g, TERCEL_FLOAT32, TC_SHAPE(2), -1, 2);
        test_value **y = is_simplified
                             ? TEST_NODE(g, "com.microsoft.SkipSimplifiedLayerNormalization", NULL,
                                         4, x, skip, gamma, bias)
                             : TEST_NODE(g, "com.microsoft.SkipLayerNormalization", NULL, 4, x,
                                         skip, gamma, gamma, bias);
        test_output(g, y[0]);
        test_output(g, y[3]);
        TEST_EXPECT(g,
                    TEST_TENSOR(g, TERCEL_FLOAT32, x->tensor.shape, is_simplified ? 1 : 0,
                                is_simplified ? 14 : 20),
                    TEST_TENSOR(g, TERCEL_FLOAT32, x->tensor.shape, 1, 7));
    }
}

Test(group_norm, matches_the_reference) {
    TEST_CASES(g, 12) {
        const int64_t groups = test_pick(g, 1, 4), channels = groups * test_edge(g, 9);
        const bool per_group = test_case % 3 == 0;
        if (per_group) test_set_opset(g, "", 18);
        test_value *x =
            test_input(g, TERCEL_FLOAT32, TC_SHAPE(2, channels, 3, 1 + test_edge(g, 17)), -2, 3);
        const tc_shape shape = TC_SHAPE(per_group ? groups : channels);
        TEST_OP_WITH(g, test_case % 3 == 1 ? "InstanceNormalization" : "GroupNormalization",
                     test_case % 3 == 1 ? NULL : TC_ATTRIBUTES(TC_INT("num_groups", groups)), x,
                     weights(g, shape), weights(g, shape));
        test_compare_tuned(g);
    }
}

Test(lrn, matches_the_reference) {
    TEST_CASES(g, 10) {
        test_value *x = test_input(g, TERCEL_FLOAT32,
                                   TC_SHAPE(2, test_pick(g, 3, 9), 2, test_edge(g, 17)), -3, 3);
        TEST_OP_WITH(g, "LRN",
                     TC_ATTRIBUTES(TC_INT("size", 1 + test_case / 2), TC_FLOAT("alpha", 0.3F),
                                   TC_FLOAT("beta", test_case % 2 ? 0.75F : 0.6F)),
                     x);
        test_compare_tuned(g);
    }
}

Test(lp_norm, uses_magnitudes_and_leaves_zeros) {
    TEST_CASE(g) {
        test_value *x = TEST_INPUT(g, TERCEL_FLOAT32, TC_SHAPE(2, 2), -3, 4, 0, 0);
        TEST_OP_WITH(g, "LpNormalization", TC_ATTRIBUTES(TC_INT("p", 1)), x);
        TEST_OP(g, "LpNormalization", x);
        TEST_EXPECT(g, TEST_TENSOR(g, TERCEL_FLOAT32, TC_SHAPE(2, 2), -3.0 / 7, 4.0 / 7, 0, 0),
                    TEST_TENSOR(g, TERCEL_FLOAT32, TC_SHAPE(2, 2), -0.6, 0.8, 0, 0));
    }
}

Test(layer_norm, shares_many_rows_among_threads) {
    TEST_CASE(g) {
        const tc_shape row = TC_SHAPE(385);
        TEST_OP(g, "LayerNormalization", test_input(g, TERCEL_FLOAT32, TC_SHAPE(197, 385), -2, 3),
                weights(g, row), weights(g, row));
        test_compare_tuned(g);
    }
}
