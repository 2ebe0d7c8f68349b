/* Softmax, normalization and reductions, around the sizes of their vectors, warps and blocks. */
#include "tests/cuda/gpu.h"

#include <math.h>

TestSuite(kernels_axes, .init = gpu_require);

#define AXIS(axis) TC_ATTRIBUTES(TC_INT("axis", axis))

static const int64_t lengths[] = {2, 7, 8, 12, 33, 256, 257, 260, 264, 2048, 2049, 2052};

static tercel_precision precision_of(int test_case) {
    return test_case % 2 ? TERCEL_PRECISION_FP16 : TERCEL_PRECISION_FP32;
}

static const char *type_of(int test_case) {
    return test_case % 2 ? "float16" : "float32";
}

static test_value *constant(test_graph *g, tc_shape shape, double low, double high) {
    return test_constant(g, TERCEL_FLOAT32, shape, low, high);
}

/* Only what lies between two layers is computed in float16. */
static test_value *layer(test_graph *g, test_value *x, int64_t inputs, int64_t outputs) {
    const double bound = sqrt(3.0 / (double)inputs);
    return TEST_OP(g, "MatMul", x, constant(g, TC_SHAPE(inputs, outputs), -bound, bound));
}

static test_value *rows_of(test_graph *g, int64_t length) {
    return layer(g, GPU_INPUT(g, length > 300 ? 2 : 11, 33), 33, length);
}

Test(kernels_axes, softmax_holds_short_rows) {
    TEST_CASES(g, 2 * TC_COUNT(lengths)) {
        const int64_t length = lengths[test_case / 2];
        layer(g, TEST_OP(g, "Softmax", rows_of(g, length)), length, 33);
        TEST_OP(g, "LogSoftmax", GPU_INPUT(g, 2, length));
        const test_result result = gpu_compare(g, precision_of(test_case));
        cr_assert_eq(gpu_count_steps(&result, "softmax_in_registers", ""), length <= 2048 ? 2 : 0);
        cr_assert_gt(gpu_count_steps(&result, "softmax", type_of(test_case)), 0);
    }
}

Test(kernels_axes, softmax_holds_short_columns) {
    static const int64_t heights[] = {3, 16, 17, 256, 257};
    TEST_CASES(g, TC_COUNT(heights)) {
        test_value *x = GPU_INPUT(g, 2, heights[test_case], 9);
        TEST_OP_WITH(g, "Softmax", AXIS(1), x);
        TEST_OP_WITH(g, "LogSoftmax", AXIS(1), x);
        const test_result result = gpu_compare(g, TERCEL_PRECISION_FP32);
        cr_assert_eq(gpu_count_steps(&result, "in_registers", ""),
                     heights[test_case] > 256 ? 0 : 2);
    }
}

Test(kernels_axes, rows_keep_infinities_nan_and_extreme_scales) {
    TEST_CASES(g, 2) {
        if (test_case) g->options.disable = "tuning";
        test_value *x = TEST_INPUT(g, TERCEL_FLOAT32, TC_SHAPE(7, 3), 1, NAN, 2, -INFINITY, 0, 1,
                                   -INFINITY, -INFINITY, -INFINITY, 1, INFINITY, 2, 3e30, 1e30,
                                   -2e30, 3e-30, 1e-30, -2e-30, 5, 4, 2);
        TEST_OP(g, "Softmax", x);
        TEST_OP_WITH(g, "LayerNormalization", TC_ATTRIBUTES(TC_FLOAT("epsilon", 0)), x,
                     constant(g, TC_SHAPE(3), 1, 2));
        const test_result result = gpu_compare(g, TERCEL_PRECISION_FP32);
        cr_assert_eq(gpu_count_steps(&result, "in_registers", ""), test_case ? 0 : 2);
    }
}

Test(kernels_axes, norms_hold_short_rows) {
    TEST_CASES(g, 2 * TC_COUNT(lengths)) {
        const int64_t length = TC_MAX(lengths[test_case / 2], 3);
        test_value *x = rows_of(g, length), *scale = constant(g, TC_SHAPE(length), 0.5, 1);
        test_value *y = test_case / 2 % 2 ? TEST_OP(g, "RMSNormalization", x, scale)
                                          : TEST_OP(g, "LayerNormalization", x, scale,
                                                    constant(g, TC_SHAPE(length), -1, 1));
        layer(g, TEST_OP(g, "Gelu", y), length, 33);
        const test_result result = gpu_compare(g, precision_of(test_case));
        cr_assert_eq(gpu_count_steps(&result, "normalize", type_of(test_case)), 1);
        cr_assert_eq(gpu_count_steps(&result, "in_registers", ""), length <= 2048);
        cr_assert_eq(gpu_count_steps(&result, "elementwise", ""), 0);
    }
}

Test(kernels_axes, norms_read_a_split_and_write_into_a_concat) {
    TEST_CASES(g, 4) {
        g->options.disable = test_case < 2 ? "fuse-rows" : "tuning";
        test_value **halves =
            TEST_NODE(g, "Split", AXIS(1), 2, rows_of(g, 40), TEST_INTEGERS(g, 16, 24));
        test_value *first =
            TEST_OP(g, "RMSNormalization", halves[0], constant(g, TC_SHAPE(16), 1, 2));
        test_value *second =
            TEST_OP(g, "LayerNormalization", halves[1], constant(g, TC_SHAPE(24), 1, 2));
        layer(g, TEST_OP_WITH(g, "Concat", AXIS(1), second, first), 40, 8);
        const test_result result = gpu_compare(g, precision_of(test_case));
        cr_assert_eq(gpu_count_steps(&result, "normalize", type_of(test_case)), 2);
        cr_assert_eq(gpu_count_steps(&result, "in_registers", ""), test_case < 2 ? 2 : 0);
        cr_assert_eq(gpu_count_steps(&result, "co", ""), 0, "neither a copy nor a concat");
    }
}

enum { CHANNELS = 24 };

/* As PyTorch exports it, before opset 18. */
static test_value *spell_group_norm(test_graph *g, test_value *x, int64_t groups) {
    test_value *rows = TEST_OP(g, "Reshape", x, TEST_INTEGERS(g, 0, groups, -1));
    rows = TEST_OP(g, "InstanceNormalization", rows, constant(g, TC_SHAPE(groups), 1, 1),
                   constant(g, TC_SHAPE(groups), 0, 0));
    test_value *y = TEST_OP(g, "Reshape", rows, TEST_OP(g, "Shape", x));
    return TEST_OP(g, "Add", TEST_OP(g, "Mul", y, constant(g, TC_SHAPE(CHANNELS, 1, 1), 0.5, 1)),
                   constant(g, TC_SHAPE(CHANNELS, 1, 1), -1, 1));
}

static test_value *group_norm(test_graph *g, test_value *x, int64_t groups) {
    test_value *scale = constant(g, TC_SHAPE(CHANNELS), 0.5, 1);
    test_value *bias = constant(g, TC_SHAPE(CHANNELS), -1, 1);
    if (groups == CHANNELS) return TEST_OP(g, "InstanceNormalization", x, scale, bias);
    return TEST_OP_WITH(g, "GroupNormalization", TC_ATTRIBUTES(TC_INT("num_groups", groups)), x,
                        scale, bias);
}

Test(kernels_axes, a_group_norm_is_one_step_between_its_layers) {
    static const int64_t groups[] = {1, 2, 3, 6, 8, CHANNELS};
    TEST_CASES(g, 2 * TC_COUNT(groups)) {
        const int64_t count = groups[test_case / 2], side = count <= 2 ? 15 : test_pick(g, 2, 7);
        test_value *x = gpu_conv(g, GPU_INPUT(g, 2, 8, side, side + 1), 8, CHANNELS, 1, 1);
        test_value *y = test_case % 3 ? group_norm(g, x, count) : spell_group_norm(g, x, count);
        gpu_conv(g, TEST_OP(g, "Relu", y), CHANNELS, 8, 1, 1);
        const test_result result = gpu_compare(g, precision_of(test_case));
        cr_assert_eq(gpu_count_steps(&result, "normalize", type_of(test_case)), 1);
        cr_assert_eq(gpu_count_steps(&result, "elementwise", ""), 0, "%s", test_describe(g));
        cr_assert_eq(gpu_count_steps(&result, "copy", "24"), 0, "%s", test_describe(g));
    }
}

Test(kernels_axes, reductions_read_vectors_along_and_across_lines) {
    static const int64_t shapes[][3] = {{70, 80, 1}, {3, 4, 1},    {1, 70000, 1}, {9, 12, 32},
                                        {2, 37, 12}, {1, 2100, 8}, {5, 33, 1},    {2, 2100, 3}};
    TEST_CASES(g, TC_COUNT(shapes)) {
        const int64_t *dims = shapes[test_case];
        test_value *x = test_input(g, TERCEL_FLOAT32, TC_SHAPE(dims[0], dims[1], dims[2]), 1, 2);
        if (dims[0] > 2) ((float *)x->tensor.data)[2] = NAN;
        TEST_OP(g, "ReduceMean", x, TEST_INTEGERS(g, 1));
        TEST_OP(g, test_case % 2 ? "ReduceMax" : "ReduceMin", x, TEST_INTEGERS(g, 1));
        const test_result result = gpu_compare(g, TERCEL_PRECISION_FP32);
        cr_assert_eq(gpu_count_steps(&result, "reduce", ""), 2);
    }
}

Test(kernels_axes, global_pooling_of_float16) {
    TEST_CASES(g, 2) {
        test_value *x = gpu_conv(g, GPU_INPUT(g, 1, 8, test_case ? 46 : 5, 46), 8, 16, 1, 1);
        gpu_conv(g, TEST_OP(g, "GlobalAveragePool", x), 16, 8, 1, 1);
        const test_result result = gpu_compare(g, TERCEL_PRECISION_FP16);
        cr_assert_eq(gpu_count_steps(&result, "reduce", "float16"), 1);
    }
}

Test(kernels_axes, a_norm_takes_the_sum_that_only_it_reads) {
    TEST_CASES(g, 4) {
        const int64_t length = test_case < 2 ? 264 : 1027;
        test_value *first = rows_of(g, length), *second = rows_of(g, length);
        test_value *sum = TEST_OP(g, "Add", first, second);
        layer(g, TEST_OP(g, "LayerNormalization", sum, constant(g, TC_SHAPE(length), 1, 2)), length,
              8);
        layer(g, first, length, 8); /* so that neither layer can take the sum in */
        layer(g, second, length, 8);
        const test_result result = gpu_compare(g, precision_of(test_case));
        cr_assert_eq(gpu_count_steps(&result, "normalize_in_registers", type_of(test_case)), 1);
        cr_assert_eq(gpu_count_steps(&result, "elementwise", ""), 0);
        cr_assert_eq(gpu_count_steps(&result, "rows", ""), 0);
    }
}
