/* Attention as one launch: the kernel across its tiles' edges, and the forms that files have. */
#include "tests/cuda/gpu.h"
#include "tests/engine/attention.h"

TestSuite(kernels_attention, .init = gpu_require);
TestSuite(attention_forms, .init = gpu_require);

#define FP16 TERCEL_PRECISION_FP16

static size_t count_op(const test_result *result, const char *op) {
    size_t count = 0;
    for (size_t i = 0; i < result->plan.step_count; i++)
        count += strstr(result->steps[i].op, op) != NULL;
    return count;
}

static test_result expect_one_launch(test_graph *g) {
    g->options.disable = "library-kernels";
    const test_result result = gpu_compare(g, FP16);
    cr_assert_eq(gpu_count_steps(&result, "attention", ""), 1, "%s", test_describe(g));
    cr_assert_eq(count_op(&result, "Softmax") + count_op(&result, "Copy"), 0, "%s",
                 test_describe(g));
    return result;
}

Test(kernels_attention, matches_the_reference_across_tile_edges) {
    static const sizes cases[] = {
        {1, 2, 1, 9, 8, 8},      {2, 2, 15, 31, 16, 16}, {1, 3, 17, 33, 32, 32},
        {1, 2, 16, 64, 32, 64},  {1, 1, 33, 65, 24, 40}, {1, 1, 9, 289, 64, 16},
        {1, 1, 18, 17, 128, 72}, {1, 2, 5, 1, 72, 128},  {1, 1, 3, 130, 104, 8},
    };
    TEST_CASES(g, TC_COUNT(cases)) {
        const sizes n = cases[test_case];
        attend(g, n, TEST_OP(g, "Softmax", scores_of(g, n)));
        expect_one_launch(g);
    }
}

static void count_timings(void *counts, tercel_log_level level TC_UNUSED, const char *message) {
    ((int *)counts)[0] += strstr(message, "timed Attention") && strstr(message, "; attention ");
    ((int *)counts)[1] += strstr(message, "passed over") != NULL;
}

/* The tuner holds every variant that it times to the separate nodes, between guard bands. */
Test(kernels_attention, every_tiling_agrees_with_the_separate_nodes) {
    static const sizes cases[] = {{1, 1, 35, 70, 16, 24}, {1, 1, 35, 70, 40, 64}};
    TEST_CASES(g, TC_COUNT(cases)) {
        const sizes n = cases[test_case];
        int counts[2] = {0};
        attend(g, n, TEST_OP(g, "Softmax", scores_of(g, n)));
        g->options.tune = true;
        g->options.log = count_timings;
        g->options.log_user = counts;
        expect_one_launch(g);
        cr_assert_eq(counts[0], test_case ? 7 : 8, "two tiles of 64 fit only four warps");
        cr_assert_eq(counts[1], 0);
    }
}

Test(kernels_attention, rows_that_a_mask_blanks_are_nan_or_cleared) {
    const sizes n = {2, 2, 6, 70, 16, 16};
    TEST_CASES(g, 4) {
        const bool clears = test_case / 2;
        test_value *masked = TEST_OP(g, "Add", scores_of(g, n), hiding_mask(g, n, test_case % 2));
        test_value *p = TEST_OP(g, "Softmax", masked);
        attend(g, n, clears ? TEST_OP(g, "Where", TEST_OP(g, "IsNaN", p), scalar(g, 0), p) : p);
        const test_result result = expect_one_launch(g);
        const double blanked = tc_real_at(&result.outputs[0], n.heads * n.value_size);
        cr_assert(clears ? blanked == 0 : isnan(blanked));
    }
}

/* The product takes the first as its bias and the second as its residual. The third does nothing.
 */
Test(attention_forms, masks_of_any_shape) {
    const sizes n = {2, 2, 5, 19, 8, 16};
    const tc_shape shapes[] = {TC_SHAPE(19), TC_SHAPE(2, 2, 5, 19), TC_SHAPE(5, 19),
                               TC_SHAPE(2, 1, 1, 19)};
    TEST_CASES(g, TC_COUNT(shapes)) {
        const double reach = test_case == 2 ? 0 : 3;
        test_value *queries = TEST_OP(g, "Mul", heads_of(g, n, 5, 8), scalar(g, 0.3));
        test_value *keys = TRANSPOSE(g, heads_of(g, n, 19, 8), 0, 1, 3, 2);
        test_value *mask = test_constant(g, TERCEL_FLOAT32, shapes[test_case], -reach, reach);
        test_value *scores = TEST_OP(g, "Add", TEST_OP(g, "MatMul", queries, keys), mask);
        attend(g, n, TEST_OP(g, "Softmax", scores));
        expect_one_launch(g);
    }
}

/* One convolution makes each head's queries, keys and values, and another adds a position code. */
Test(attention_forms, values_times_transposed_probabilities_from_one_image) {
    TEST_CASES(g, 2) {
        const int64_t batch = 1 + test_case, heads = 2, key = 16, value = 32 + 32 * test_case;
        test_value *packed =
            gpu_conv(g, GPU_INPUT(g, batch, 8, 5, 7), 8, heads * (2 * key + value), 1, 1);
        test_value **qkv =
            TEST_NODE(g, "Split", TC_ATTRIBUTES(TC_INT("axis", 2)), 3,
                      RESHAPE(g, packed, batch, heads, -1, 35), TEST_INTEGERS(g, key, key, value));
        test_value *queries = TRANSPOSE(g, TEST_OP(g, "Mul", qkv[0], scalar(g, 0.75)), 0, 1, 3, 2);
        test_value *p = TEST_OP(g, "Softmax", TEST_OP(g, "MatMul", queries, qkv[1]));
        test_value *y = TEST_OP(g, "MatMul", qkv[2], TRANSPOSE(g, p, 0, 1, 3, 2));
        test_value *image = RESHAPE(g, y, batch, -1, 5, 7);
        test_value *code = gpu_conv(g, RESHAPE(g, qkv[2], batch, -1, 5, 7), heads * value,
                                    heads * value, 3, heads * value);
        gpu_conv(g, TEST_OP(g, "Add", image, code), heads * value, 8, 1, 1);
        g->options.disable = "library-kernels";
        const test_result result = gpu_compare(g, FP16);
        cr_assert_eq(gpu_count_steps(&result, "attention", ""), 1);
        cr_assert_eq(count_op(&result, "Copy") + count_op(&result, "Rows"), 2,
                     "only the model's input and output are moved");
    }
}

Test(attention_forms, images_and_heads_as_one_batch_with_the_keys_first) {
    const sizes n = {2, 3, 10, 12, 8, 8};
    TEST_CASE(g) {
        test_value *queries = RESHAPE(g, heads_of(g, n, 10, 8), 6, 10, 8);
        test_value *keys = RESHAPE(g, heads_of(g, n, 12, 8), 6, 12, 8);
        test_value *scores = TEST_OP(g, "MatMul", keys, TRANSPOSE(g, queries, 0, 2, 1));
        test_value *p = TEST_OP_WITH(g, "Softmax", TC_ATTRIBUTES(TC_INT("axis", 1)),
                                     TEST_OP(g, "Mul", scalar(g, -0.3), scores));
        attend(g, n, RESHAPE(g, TRANSPOSE(g, p, 0, 2, 1), 2, 3, 10, 12));
        expect_one_launch(g);
    }
}

/* The result is stored with its tokens last. */
Test(attention_forms, constant_keys_and_values_that_the_heads_share) {
    const sizes n = {1, 2, 7, 20, 16, 8};
    TEST_CASE(g) {
        test_value *keys = test_constant(g, TERCEL_FLOAT32, TC_SHAPE(16, 20), -0.5, 0.5);
        test_value *values = test_constant(g, TERCEL_FLOAT32, TC_SHAPE(20, 8), -1, 1);
        test_value *p = TEST_OP(g, "Softmax", TEST_OP(g, "MatMul", heads_of(g, n, 7, 16), keys));
        TRANSPOSE(g, TEST_OP(g, "MatMul", p, values), 0, 1, 3, 2);
        expect_one_launch(g);
    }
}

Test(attention_forms, the_standard_operator) {
    const sizes n = {1, 2, 12, 12, 16, 16};
    TEST_CASE(g) {
        TEST_OP(g, "Attention", heads_of(g, n, 12, 16), heads_of(g, n, 12, 16),
                heads_of(g, n, 12, 16));
        expect_one_launch(g);
    }
}

Test(attention_forms, what_only_looks_like_it_is_left_alone) {
    enum { OVER_QUERIES, SCALED_MASK, SHOWN_SCORES, ODD_HEAD, LARGE_HEAD, CASES };
    TEST_CASES(g, CASES) {
        const int64_t size = test_case == ODD_HEAD ? 12 : test_case == LARGE_HEAD ? 136 : 16;
        const sizes n = {1, 2, 9, 9, size, 16};
        test_value *scores = scores_of(g, n);
        if (test_case == SHOWN_SCORES) test_output(g, scores);
        if (test_case == SCALED_MASK)
            scores = TEST_OP(g, "Mul", TEST_OP(g, "Add", scores, GPU_INPUT(g, 9, 9)), scalar(g, 2));
        const int64_t axis = test_case == OVER_QUERIES ? 2 : 3;
        test_value *p = TEST_OP_WITH(g, "Softmax", TC_ATTRIBUTES(TC_INT("axis", axis)), scores);
        test_output(g, attend(g, n, p));
        const test_result result = gpu_compare(g, FP16);
        cr_assert_eq(gpu_count_steps(&result, "attention", ""), 0, "case %d", test_case);
    }
}
