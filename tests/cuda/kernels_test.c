/* The paths of the CUDA kernels that the operator suite's small shapes do not reach. */
#include "tests/cuda/gpu.h"

#include <math.h>

TestSuite(kernels, .init = gpu_require);

#define FP32 TERCEL_PRECISION_FP32
#define AXIS(axis) TC_ATTRIBUTES(TC_INT("axis", axis))

static const tercel_precision precisions[] = {FP32, TERCEL_PRECISION_TF32, TERCEL_PRECISION_FP16};

static test_value *activate(test_graph *g, test_value *x, int kind) {
    static const char *const plain[] = {"Identity",  "Relu", "LeakyRelu",
                                        "HardSwish", "Gelu", "Tanh"};
    if (kind < (int)TC_COUNT(plain)) return TEST_OP(g, plain[kind], x);
    if (kind == TC_COUNT(plain)) return TEST_OP(g, "Mul", x, TEST_OP(g, "Sigmoid", x));
    return TEST_OP(g, "Clip", x, TEST_CONSTANT(g, TERCEL_FLOAT32, TEST_SCALAR, 0),
                   TEST_CONSTANT(g, TERCEL_FLOAT32, TEST_SCALAR, 0.75));
}

Test(kernels, every_epilogue_on_every_kind_of_convolution) {
    static const struct {
        int64_t size, groups;
        const char *kernel;
    } kinds[] = {{3, 1, "cudnn"}, {1, 1, "cublaslt"}, {3, 16, "depthwise"}};
    TEST_CASES(g, 24) {
        const int kind = test_case % 3, residual = (test_case / 3 + kind) % 3;
        test_value *x = gpu_conv(g, GPU_INPUT(g, 2, 16, 5, 7), 16, 16, 1, 1);
        test_value *y = gpu_conv(g, x, 16, 16, kinds[kind].size, kinds[kind].groups);
        y = activate(g, residual == 1 ? TEST_OP(g, "Add", y, x) : y, test_case / 3);
        gpu_conv(g, residual == 2 ? TEST_OP(g, "Add", y, x) : y, 16, 8, 1, 1);
        g->options.disable = "tuning";
        for (size_t i = 0; i < TC_COUNT(precisions); i++) {
            const test_result result = gpu_compare(g, precisions[i]);
            cr_assert(gpu_count_steps(&result, kinds[kind].kernel, "") > 0);
            cr_assert_eq(gpu_count_steps(&result, "elementwise", ""), 0, "%s", test_describe(g));
        }
    }
}

Test(kernels, depthwise_windows_at_the_edges_of_their_spans) {
    TEST_CASES(g, 24) {
        const int64_t size = 3 + 2 * (test_case % 3), stride = 1 + test_case / 3 % 2;
        const int64_t channels = TEST_ONE_OF(g, 8, 12, 9), pad = test_pick(g, 0, size / 2);
        test_value *x = GPU_INPUT(g, 2, channels, size + 2, size + test_pick(g, 0, 10));
        TEST_OP_WITH(g, "Conv",
                     TC_ATTRIBUTES(TC_INT("group", channels), TEST_INTS("strides", stride, stride),
                                   TEST_INTS("pads", pad, pad, size / 2, size / 2)),
                     x, test_constant(g, TERCEL_FLOAT32, TC_SHAPE(channels, 1, size, size), -1, 1));
        gpu_compare(g, test_case < 12 ? FP32 : TERCEL_PRECISION_FP16);
    }
}

Test(kernels, layers_write_into_a_concat_and_read_from_a_split) {
    TEST_CASES(g, 2) {
        test_value *x = gpu_conv(g, GPU_INPUT(g, 2, 8, 6, 5), 8, 32, 1, 1);
        test_value **halves = TEST_NODE(g, "Split", AXIS(1), 2, x, TEST_INTEGERS(g, 16, 16));
        test_value *pooled = TEST_OP_WITH(
            g, "MaxPool",
            TC_ATTRIBUTES(TEST_INTS("kernel_shape", 3, 3), TEST_INTS("pads", 1, 1, 1, 1)),
            halves[0]);
        test_value *narrow = gpu_conv(g, halves[1], 16, 16, 1, 1);
        test_value *dense = TEST_OP(g, "LeakyRelu", gpu_conv(g, x, 32, 8, 3, 1));
        test_value *joined = TEST_OP_WITH(g, "Concat", AXIS(1), pooled, narrow, dense,
                                          gpu_conv(g, halves[1], 16, 16, 3, 16));
        gpu_conv(g, joined, 56, 8, 1, 1);
        const test_result result = gpu_compare(g, test_case ? TERCEL_PRECISION_FP16 : FP32);
        cr_assert_eq(gpu_count_steps(&result, "concat", ""), 0);
        cr_assert_eq(gpu_count_steps(&result, test_case ? "rows" : "copy", ""), 2,
                     "the two changes of layout");
        cr_assert_eq(gpu_count_steps(&result, test_case ? "copy" : "rows", ""), 0);
    }
}

/* cuDNN refuses an output padding that is as long as the stride. */
Test(kernels, a_convolution_that_cudnn_refuses_still_runs) {
    TEST_CASE(g) {
        TEST_OP_WITH(g, "ConvTranspose",
                     TC_ATTRIBUTES(TC_INT("group", 2), TEST_INTS("strides", 2, 1),
                                   TEST_INTS("dilations", 3, 2), TEST_INTS("output_padding", 2, 1)),
                     GPU_INPUT(g, 2, 6, 4, 3),
                     test_constant(g, TERCEL_FLOAT32, TC_SHAPE(6, 5, 2, 3), -1, 1),
                     test_constant(g, TERCEL_FLOAT32, TC_SHAPE(10), -1, 1));
        const test_result result = gpu_compare(g, FP32);
        cr_assert_eq(gpu_count_steps(&result, "direct_conv", ""), 1);
    }
}

Test(kernels, batches_of_products_broadcast_both_ways) {
    TEST_CASES(g, 3) {
        test_value *x = GPU_INPUT(g, 3, 1, 2, 5, 17);
        TEST_OP(g, "MatMul", x, GPU_INPUT(g, 4, 1, 17, 9));
        TEST_OP(g, "MatMul", x, test_constant(g, TERCEL_FLOAT32, TC_SHAPE(2, 17, 8), -1, 1));
        const test_result result = gpu_compare(g, precisions[test_case]);
        cr_assert_eq(gpu_count_steps(&result, "cublaslt", ""), 2);
    }
}

Test(kernels, long_lines_are_shared_by_warps_and_blocks) {
    static const int64_t shapes[][3] = {{1, 20000, 1}, {2, 2500, 5}, {3, 700, 1}, {2, 130, 9}};
    TEST_CASES(g, TC_COUNT(shapes)) {
        const int64_t *dims = shapes[test_case];
        test_value *x = test_input(g, TERCEL_FLOAT32, TC_SHAPE(dims[0], dims[1], dims[2]), 0, 1);
        test_value *whole = test_input(g, TERCEL_INT32, x->tensor.shape, -20, 20);
        test_value *axis = TEST_CONSTANT(g, TERCEL_INT64, TEST_SCALAR, 1);
        TEST_OP(g, "ReduceMean", x, TEST_INTEGERS(g, 1));
        TEST_OP(g, "ReduceMin", x, TEST_INTEGERS(g, 1));
        TEST_OP_WITH(g, "LogSoftmax", AXIS(1), x);
        TEST_OP_WITH(g, "ArgMax", AXIS(1), whole);
        TEST_OP_WITH(g, "ArgMin", TC_ATTRIBUTES(TC_INT("axis", 1), TC_INT("select_last_index", 1)),
                     whole);
        TEST_OP(g, "CumSum", x, axis);
        TEST_OP_WITH(g, "CumSum", TC_ATTRIBUTES(TC_INT("reverse", 1), TC_INT("exclusive", 1)),
                     whole, axis);
        gpu_compare(g, FP32);
    }
}

Test(kernels, transposes_in_whole_and_partial_tiles) {
    static const tercel_type types[] = {TERCEL_UINT8, TERCEL_FLOAT16, TERCEL_FLOAT32, TERCEL_INT64};
    TEST_CASES(g, TC_COUNT(types)) {
        test_value *x = test_input(g, types[test_case], TC_SHAPE(2, 65, 3, 33), 0, 200);
        TEST_OP_WITH(g, "Transpose", TC_ATTRIBUTES(TEST_INTS("perm", 3, 0, 2, 1)), x);
        g->tolerance = TEST_EXACT;
        gpu_compare(g, FP32);
    }
}

Test(kernels, concat_of_more_inputs_than_one_launch_takes) {
    TEST_CASES(g, 3) {
        test_value *parts[35];
        for (size_t i = 0; i < TC_COUNT(parts); i++) {
            tc_shape shape = TC_SHAPE(3, 20, 6);
            shape.dims[test_case] = test_pick(g, 0, 9);
            parts[i] = test_input(g, TERCEL_FLOAT32, shape, -1, 1);
        }
        test_add_node(g, "Concat", AXIS(test_case), 1, parts, TC_COUNT(parts));
        g->tolerance = TEST_EXACT;
        gpu_compare(g, FP32);
    }
}

Test(kernels, a_program_keeps_results_that_it_needs_again) {
    TEST_CASES(g, 3) {
        const int64_t width = 7 + test_case % 2;
        test_value *x = GPU_INPUT(g, 3, 5, width);
        test_value *sum = TEST_OP(g, "Add", x, GPU_INPUT(g, 5, 1));
        test_value *product = TEST_OP(g, "Mul", TEST_OP(g, "Exp", sum), GPU_INPUT(g, width));
        TEST_OP(g, "Sub", TEST_OP(g, "Max", TEST_OP(g, "Tanh", x), product), sum);
        const test_result result = gpu_compare(g, FP32);
        cr_assert_eq(result.plan.step_count, 1);
    }
}

Test(kernels, exact_arithmetic_stays_on_the_device) {
    TEST_CASES(g, 2) {
        g->options.disable = test_case ? "fuse-formulas" : NULL;
        test_value *x = test_input(g, TERCEL_INT64, TC_SHAPE(4, 9), -0x1p60, 0x1p60);
        test_value *y = TEST_INPUT(g, TERCEL_INT64, TC_SHAPE(4, 1), -1, 7, -90, 1000003);
        test_value *odd = TEST_OP(g, "Not", TEST_OP(g, "Less", TEST_OP(g, "Mod", x, y), y));
        TEST_OP(g, "Where", odd, TEST_OP(g, "Div", x, y), TEST_OP(g, "Mul", x, y));
        test_value *real = test_input(g, TERCEL_FLOAT64, TC_SHAPE(9), 0.5, 3);
        TEST_OP(g, "Sqrt", TEST_OP(g, "Exp", TEST_OP(g, "Log", real)));
        g->tolerance = (test_tolerance){1e-14};
        gpu_compare(g, FP32);
    }
}

/* The weights include ties, subnormal numbers and the largest half. Each output is one of them. */
Test(kernels, weights_are_rounded_to_the_nearest_half) {
    TEST_CASE(g) {
        test_value *x = test_input(g, TERCEL_FLOAT32, TC_SHAPE(1, 1), 1, 1);
        test_value *w = test_constant(g, TERCEL_FLOAT32, TC_SHAPE(1, 4096), -1, 1);
        float *weights = w->tensor.data;
        const float special[] = {1 + 0x1p-11F, -1 - 0x3p-11F, 2 - 0x1p-12F, 65504, 0x1p-14F, 0};
        for (int i = 0; i < 4096; i++)
            weights[i] = i < (int)TC_COUNT(special) ? special[i] : ldexpf(weights[i], i % 40 - 24);
        TEST_OP(g, "MatMul", x, w);
        const float *got = gpu_compare(g, TERCEL_PRECISION_FP16).outputs[0].data;
        for (int i = 0; i < 4096; i++)
            cr_assert_eq(got[i], tc_narrow_float_decode(
                                     TERCEL_FLOAT16,
                                     tc_narrow_float_encode(TERCEL_FLOAT16, weights[i], false)));
    }
}
