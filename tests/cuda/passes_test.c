/* What half precision and padded channels do to a plan, and what they must leave alone. */
#include "tests/cuda/gpu.h"

TestSuite(passes, .init = gpu_require);

#define FP16 TERCEL_PRECISION_FP16

static void expect_close(test_graph *g, const test_result *result, test_tolerance tolerance) {
    const char *wrong =
        test_difference(g, &result->outputs[0], &test_run_reference(g).outputs[0], tolerance);
    cr_assert(!wrong, "%s", wrong);
}

static test_value *max_pool(test_graph *g, test_value *x) {
    return TEST_OP_WITH(g, "MaxPool", TC_ATTRIBUTES(TEST_INTS("kernel_shape", 2, 2)), x);
}

/* With a squeeze-and-excitation gate, all in channel counts that no tensor core takes. */
static test_value *odd_network(test_graph *g) {
    test_value *x = TEST_OP(g, "Relu", gpu_conv(g, GPU_INPUT(g, 1, 3, 8, 8), 3, 13, 3, 1));
    x = max_pool(g, gpu_conv(g, x, 13, 13, 3, 13));
    test_value *gate = gpu_conv(g, TEST_OP(g, "GlobalAveragePool", x), 13, 13, 1, 1);
    test_value *gated = TEST_OP(g, "Mul", x, TEST_OP(g, "Sigmoid", gate));
    return gpu_conv(g, TEST_OP(g, "Add", gpu_conv(g, gated, 13, 13, 3, 1), x), 13, 5, 3, 1);
}

Test(passes, a_chain_of_layers_is_padded_once) {
    TEST_CASES(g, 2) {
        odd_network(g);
        g->options.disable = "tuning";
        const test_result result = gpu_compare(g, test_case ? FP16 : TERCEL_PRECISION_FP32);
        cr_assert_eq(gpu_count_steps(&result, "pad", ""), 1);
        cr_assert_eq(gpu_count_steps(&result, "", ",13]"), 0);
        cr_assert_eq(gpu_count_steps(&result, "", ",16]"), 7);
    }
}

Test(passes, spare_channels_never_become_infinite) {
    TEST_CASE(g) {
        test_value *x = gpu_conv(g, GPU_INPUT(g, 1, 8, 4, 4), 8, 10, 3, 1);
        test_value *divisor = TEST_OP(g, "Sigmoid", GPU_INPUT(g, 1, 1, 4, 4));
        test_value *root = TEST_OP(g, "Log", TEST_OP(g, "Abs", TEST_OP(g, "Div", x, divisor)));
        gpu_conv(g, root, 10, 8, 3, 1);
        g->tolerance.relative = 1e-3; /* the logarithm of a sum that nearly cancels */
        gpu_compare(g, TERCEL_PRECISION_FP32);
    }
}

Test(passes, what_lies_between_layers_is_half_too) {
    TEST_CASE(g) {
        odd_network(g);
        gpu_compare(g, FP16);
        g->options.disable = "tuning";
        const test_result result = gpu_compare(g, FP16);
        cr_assert_eq(gpu_count_steps(&result, "", "float16[1,7,7,16]"), 3);
        cr_assert_eq(gpu_count_steps(&result, "cudnn_tensor_cores", "float16"), 3);
        cr_assert_eq(gpu_count_steps(&result, "cast", ""), 2, "one at each end");
    }
}

/* Half has no odd numbers above 2048, and TF32 neither. */
Test(passes, box_decoding_stays_in_float32) {
    TEST_CASES(g, 2) {
        test_value *features = GPU_INPUT(g, 50, 32);
        test_value *head = test_constant(g, TERCEL_FLOAT32, TC_SHAPE(32, 4), -0.1, 0.1);
        test_value *anchors = test_input(g, TERCEL_FLOAT32, TC_SHAPE(50, 4), 2048, 4096);
        test_value *boxes = TEST_OP(g, "Add", TEST_OP(g, "MatMul", features, head), anchors);
        TEST_OP(g, "MatMul", boxes,
                TEST_CONSTANT(g, TERCEL_FLOAT32, TC_SHAPE(4, 4), 0.5, 0, -1, 0, 0, 0.5, 0, -1, 0.5,
                              0, 1, 0, 0, 0.5, 0, 1));
        const test_result result = gpu_compare(g, test_case ? FP16 : TERCEL_PRECISION_TF32);
        cr_assert_eq(gpu_count_steps(&result, test_case ? "mma" : "cublaslt", "float32"), 1);
        expect_close(g, &result, (test_tolerance){0, 0.01});
    }
}

/* Half would round every one of these scores to 1. */
Test(passes, scores_stay_in_float32) {
    TEST_CASE(g) {
        test_value *logits = TEST_OP(g, "Gemm", GPU_INPUT(g, 20, 16),
                                     test_constant(g, TERCEL_FLOAT32, TC_SHAPE(16, 8), -0.1, 0.1),
                                     test_constant(g, TERCEL_FLOAT32, TC_SHAPE(8), 9.5, 10));
        TEST_OP(g, "Sigmoid", logits);
        const test_result result = gpu_compare(g, FP16);
        expect_close(g, &result, (test_tolerance){0, 2e-6});
    }
}

Test(passes, squares_between_layers_do_not_overflow) {
    TEST_CASE(g) {
        test_value *w = test_constant(g, TERCEL_FLOAT32, TC_SHAPE(16, 16), -400, 400);
        test_value *x = TEST_OP(g, "MatMul", GPU_INPUT(g, 4, 16), w);
        test_value *power = TEST_OP(g, "ReduceMean", TEST_OP(g, "Mul", x, x), TEST_INTEGERS(g, 1));
        TEST_OP(g, "MatMul", TEST_OP(g, "Div", x, TEST_OP(g, "Sqrt", power)), w);
        gpu_compare(g, FP16);
    }
}

/* The weights pass 65,504 by themselves, or once the factor after them is multiplied in. */
Test(passes, weights_beyond_half_keep_their_layer_in_float32) {
    TEST_CASES(g, 2) {
        const double reach = test_case ? 1e3 : 1e6;
        test_value *w = test_constant(g, TERCEL_FLOAT32, TC_SHAPE(16, 16), -reach, reach);
        test_value *y = TEST_OP(g, "MatMul", GPU_INPUT(g, 4, 16), w);
        if (test_case)
            TEST_OP(g, "Mul", y, test_constant(g, TERCEL_FLOAT32, TC_SHAPE(16), 1e3, 2e3));
        const test_result result = gpu_compare(g, FP16);
        cr_assert_eq(gpu_count_steps(&result, "cublaslt", "float32"), 1);
    }
}

Test(passes, strict_float32_keeps_off_the_tensor_cores) {
    TEST_CASES(g, 2) {
        gpu_conv(g, GPU_INPUT(g, 1, 32, 9, 9), 32, 32, 3, 1);
        if (test_case) g->options.disable = "tuning";
        const test_result result = gpu_compare(g, test_case ? FP16 : TERCEL_PRECISION_FP32);
        cr_assert_eq(gpu_count_steps(&result, "cudnn", ""), 1);
        cr_assert_eq(gpu_count_steps(&result, "tensor_cores", ""), (size_t)test_case);
    }
}
