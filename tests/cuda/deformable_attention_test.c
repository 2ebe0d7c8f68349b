/* Deformable attention as one launch. */
#include "tests/cuda/gpu.h"
#include "tests/engine/deformable_attention.h"

TestSuite(kernels_deformable_attention, .init = gpu_require);

#define FP16 TERCEL_PRECISION_FP16
#define FP32 TERCEL_PRECISION_FP32

/* No step of the pattern may be left, but for so many programs. */
static void expect_launches(test_graph *g, tercel_precision precision, size_t count,
                            size_t programs) {
    const test_result result = gpu_compare(g, precision);
    cr_assert_eq(gpu_count_steps(&result, "deformable_attention", ""), count, "%s",
                 test_describe(g));
    static const char *const gone[] = {"grid_sample", "softmax", "reduce", "copy", "concat"};
    for (size_t i = 0; i < TC_COUNT(gone); i++)
        cr_assert_eq(gpu_count_steps(&result, gone[i], ""), 0, "%s in\n%s", gone[i],
                     test_describe(g));
    cr_assert_eq(gpu_count_steps(&result, "elementwise", ""), programs, "%s", test_describe(g));
}

Test(kernels_deformable_attention, matches_the_reference_across_block_edges) {
    static const layer cases[] = {
        {1, 8, 5, 8, 2, {4, 2}},     {2, 2, 9, 32, 3, {4, 4, 4}, .stacks = true},
        {1, 3, 7, 24, 3, {3, 9, 1}}, {3, 1, 33, 16, 1, {2}},
        {1, 2, 2, 128, 2, {64, 64}},
    };
    TEST_CASES(g, 2 * TC_COUNT(cases)) {
        const layer *l = &cases[test_case / 2];
        attend(g, l, values_of(g, l), grid_from_boxes(g, l), softmax_weights(g, l));
        expect_launches(g, test_case % 2 ? FP16 : FP32, 1, 0);
    }
}

Test(kernels_deformable_attention, borders_and_wild_locations_are_grid_samples) {
    static const char *const paddings[] = {"zeros", "border", "reflection"};
    static const float wild[] = {NAN, 0, 0, INFINITY, -INFINITY, 0, 1e30F, -1e30F, -1, -1, 1, 1};
    TEST_CASES(g, 6) {
        const layer l = {
            1, 2, 6, 8, 2, {2, 3}, paddings[test_case / 2], .align_corners = test_case % 2};
        test_value *grid = given_grid(g, &l, 1.6), *shares = GPU_INPUT(g, 1, 6, 2, 5);
        memcpy(grid->tensor.data, wild, sizeof wild);
        ((float *)shares->tensor.data)[0] = NAN;
        attend(g, &l, values_of(g, &l), grid, shares);
        expect_launches(g, FP32, 1, 0);
    }
}

Test(kernels_deformable_attention, layers_that_share_their_values_leave_no_copy) {
    const layer l = {1, 4, 5, 8, 2, {4, 2}};
    TEST_CASE(g) {
        test_value *values = values_of(g, &l);
        for (int i = 0; i < 2; i++) {
            test_value *y = attend(g, &l, values, grid_from_boxes(g, &l), softmax_weights(g, &l));
            TEST_OP(g, "MatMul", y, test_constant(g, TERCEL_FLOAT32, TC_SHAPE(32, 8), -1, 1));
        }
        expect_launches(g, FP16, 2, 0);
    }
}

/* The last transpose must not move on past the gate, where it would multiply. */
Test(kernels_deformable_attention, a_gate_reads_the_result_in_its_own_order) {
    const layer l = {1, 2, 5, 8, 1, {2}};
    TEST_CASE(g) {
        test_value *y =
            attend(g, &l, values_of(g, &l), grid_from_boxes(g, &l), softmax_weights(g, &l));
        TEST_OP(g, "Mul", GPU_INPUT(g, 1, 5, 16), y);
        expect_launches(g, FP32, 1, 1);
    }
}

Test(kernels_deformable_attention, each_map_may_have_its_own_reference_point) {
    const layer l = {2, 2, 3, 8, 3, {2, 2, 2}, .stacks = true};
    TEST_CASE(g) {
        test_value *offsets = TEST_OP(g, "Div", GPU_INPUT(g, 2, 3, 2, 3, 2, 2),
                                      test_constant(g, TERCEL_FLOAT32, TC_SHAPE(3, 1, 2), 2, 5));
        test_value *grid = TEST_OP(g, "Add", GPU_INPUT(g, 2, 3, 1, 3, 1, 2), offsets);
        attend(g, &l, values_of(g, &l), RESHAPE(g, grid, 0, 0, 0, -1, 2), softmax_weights(g, &l));
        expect_launches(g, FP32, 1, 0);
    }
}

Test(kernels_deformable_attention, other_arithmetic_and_other_softmaxes_stay_steps) {
    const layer l = {1, 2, 4, 8, 2, {2, 2}};
    TEST_CASE(g) {
        test_value *grid =
            TEST_OP(g, "Sub", scalar(g, 0.5), TEST_OP(g, "Abs", given_grid(g, &l, 2)));
        test_value *shares =
            TEST_OP_WITH(g, "Softmax", TC_ATTRIBUTES(TC_INT("axis", 1)), GPU_INPUT(g, 1, 4, 2, 4));
        attend(g, &l, values_of(g, &l), grid, shares);
        g->options.disable = "fuse-rows";
        const test_result result = gpu_compare(g, FP32);
        cr_assert_eq(gpu_count_steps(&result, "deformable_attention", ""), 1);
        cr_assert_eq(gpu_count_steps(&result, "softmax", ""), 1);
        cr_assert_eq(gpu_count_steps(&result, "elementwise", ""), 1);
    }
}

Test(kernels_deformable_attention, other_sampling_and_odd_channels_are_left_alone) {
    static const layer cases[] = {{1, 2, 4, 8, 2, {2, 2}, .mode = "cubic"},
                                  {1, 2, 4, 6, 2, {2, 2}}};
    TEST_CASES(g, TC_COUNT(cases)) {
        const layer *l = &cases[test_case];
        attend(g, l, values_of(g, l), given_grid(g, l, 1), softmax_weights(g, l));
        const test_result result = gpu_compare(g, FP32);
        cr_assert_eq(gpu_count_steps(&result, "grid_sample", ""), 2);
    }
}
