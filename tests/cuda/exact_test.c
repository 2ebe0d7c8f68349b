/* The operators and types beside a network's own, which must stay on the GPU too. */
#include "tests/cuda/gpu.h"

#include <math.h>

TestSuite(kernels_exact, .init = gpu_require);

static const tercel_type types[] = {TERCEL_INT64,  TERCEL_INT32,   TERCEL_INT8,   TERCEL_UINT8,
                                    TERCEL_UINT32, TERCEL_FLOAT64, TERCEL_FLOAT32};

static test_value *numbers(test_graph *g, tercel_type type, tc_shape shape, double most) {
    return test_input(g, type, shape, tc_type_is(type, TC_UNSIGNED) ? 0 : -most, most);
}

/* Each node by its own kernel. */
static test_result compare(test_graph *g) {
    g->options.disable = "fuse-formulas,fuse-rows";
    return gpu_compare(g, TERCEL_PRECISION_FP32);
}

static void reduce(test_graph *g, const char *op, test_value *x) {
    int64_t axes[4];
    size_t count = 0;
    for (int axis = 0; axis < x->tensor.shape.rank; axis++)
        if (test_pick(g, 0, 1)) axes[count++] = axis - test_pick(g, 0, 1) * x->tensor.shape.rank;
    TEST_OP_WITH(g, op, TC_ATTRIBUTES(TC_INT("keepdims", test_pick(g, 0, 1))), x,
                 test_integers(g, axes, count));
}

Test(kernels_exact, reductions_take_any_type_and_any_axes) {
    static const char *const ops[] = {"ReduceSum",       "ReduceMean",     "ReduceMax",
                                      "ReduceMin",       "ReduceL1",       "ReduceL2",
                                      "ReduceSumSquare", "ReduceLogSumExp"};
    TEST_CASES(g, TC_COUNT(types)) {
        const tercel_type type = types[test_case];
        test_value *x = numbers(g, type, test_shape(g, 4, 20), 9);
        for (size_t i = 0; i < TC_COUNT(ops); i++) reduce(g, ops[i], x);
        reduce(g, "ReduceLogSum", test_input(g, type, test_shape(g, 3, 20), 1, 9));
        reduce(g, "ReduceProd", test_input(g, type, TC_SHAPE(3, 2, 4), 1, 3));
        reduce(g, "ReduceMax", test_input(g, TERCEL_BOOL, TC_SHAPE(3, 2, 2), 0, 1));
        reduce(g, "ReduceMin", test_input(g, TERCEL_BOOL, TC_SHAPE(3, 2, 2), 0, 1));
        compare(g);
    }
}

Test(kernels_exact, long_lines_are_reduced_in_parts) {
    static const char *const ops[] = {"ReduceMean", "ReduceL2", "ReduceMin"};
    TEST_CASES(g, TC_COUNT(ops)) {
        const tercel_type type = test_case == 1 ? TERCEL_FLOAT64 : TERCEL_INT64;
        TEST_OP(g, ops[test_case], numbers(g, type, TC_SHAPE(2, 17001), 1e9), TEST_INTEGERS(g, 1));
        TEST_OP(g, ops[test_case], numbers(g, type, TC_SHAPE(2101, 3), 1e9), TEST_INTEGERS(g, 0));
        cr_assert_eq(compare(g).plan.launches, 4);
    }
}

Test(kernels_exact, top_k_sorts_the_other_types) {
    TEST_CASES(g, 8) {
        const tercel_type type = (tercel_type[]){TERCEL_INT64, TERCEL_FLOAT64, TERCEL_UINT8,
                                                 TERCEL_INT16}[test_case % 4];
        const int64_t length = test_case == 0 ? 1100 : test_edge(g, 70);
        test_value *x = numbers(g, type, TC_SHAPE(test_case ? 2 : 1, length, test_case ? 2 : 1),
                                type == TERCEL_INT64 ? 1e15 : 20);
        for (int i = 0; type == TERCEL_FLOAT64 && i < 8; i++)
            tc_set_real(&x->tensor, test_pick(g, 0, tc_count(&x->tensor) - 1),
                        (double[]){NAN, 0.0, -0.0, -INFINITY}[i % 4]);
        TEST_NODE(g, "TopK", TC_ATTRIBUTES(TC_INT("axis", 1), TC_INT("largest", test_case < 4)), 2,
                  x, TEST_INTEGERS(g, test_pick(g, 1, length)));
        g->tolerance = TEST_EXACT;
        compare(g);
    }
}

/* Halves of small whole numbers, so that the order of the updates does not show. */
Test(kernels_exact, scatters_reduce_float16_and_float64) {
    static const char *const reductions[] = {"add", "mul", "max", "min"};
    TEST_CASES(g, 2) {
        const tercel_type type = test_case ? TERCEL_FLOAT64 : TERCEL_FLOAT16;
        test_value *x = TEST_INPUT(g, type, TC_SHAPE(3), 1.5, -2, 3);
        test_value *indices = TEST_INPUT(g, TERCEL_INT64, TC_SHAPE(5), 2, 0, -1, 2, 0);
        test_value *updates = TEST_INPUT(g, type, TC_SHAPE(5), 0.5, -3, 4, 2.5, 2);
        for (size_t i = 0; i < TC_COUNT(reductions); i++)
            TEST_OP_WITH(g, "ScatterElements", TC_ATTRIBUTES(TC_STRING("reduction", reductions[i])),
                         x, indices, updates);
        g->tolerance = TEST_EXACT;
        compare(g);
    }
}

Test(kernels_exact, functions_of_floats) {
    static const char *const ops[] = {"Tan",   "Asin",  "Acos",  "Atan",       "Sinh", "Cosh",
                                      "Asinh", "Atanh", "Log1p", "Sin",        "Cos",  "Tanh",
                                      "Floor", "Ceil",  "Round", "Reciprocal", "Relu"};
    TEST_CASES(g, 2) {
        const tercel_type type = test_case ? TERCEL_FLOAT64 : TERCEL_FLOAT32;
        test_value *x = numbers(g, type, TC_SHAPE(3, 11), 0.99);
        for (size_t i = 0; i < TC_COUNT(ops); i++) TEST_OP(g, ops[i], x);
        TEST_OP(g, "Acosh", test_input(g, type, TC_SHAPE(9), 1, 50));
        TEST_OP(g, "Mean", x, x, numbers(g, type, TC_SHAPE(11), 5));
        compare(g);
    }
}

Test(kernels_exact, arithmetic_and_masks_of_any_type) {
    TEST_CASES(g, TC_COUNT(types)) {
        const tercel_type type = types[test_case];
        test_value *x = numbers(g, type, TC_SHAPE(2, 5, 7), 3),
                   *y = numbers(g, type, TC_SHAPE(7), 3);
        TEST_OP(g, "Pow", x, numbers(g, TERCEL_INT64, TC_SHAPE(5, 1), 4));
        TEST_OP(g, "Sum", x, y, x);
        TEST_OP(g, "Min", y, x, numbers(g, type, TC_SHAPE(5, 1), 3));
        TEST_OP(g, "Max", x);
        TEST_OP(g, "Relu", x);
        TEST_OP_WITH(g, "CumProd",
                     TC_ATTRIBUTES(TC_INT("exclusive", test_case & 1),
                                   TC_INT("reverse", test_case >> 1 & 1)),
                     test_input(g, type, TC_SHAPE(2, 19), 1, 2),
                     TEST_CONSTANT(g, TERCEL_INT64, TEST_SCALAR, -1));
        TEST_OP_WITH(g, "Trilu", TC_ATTRIBUTES(TC_INT("upper", test_case & 1)), x,
                     test_case < 2 ? NULL : numbers(g, TERCEL_INT64, TEST_SCALAR, 3));
        TEST_OP_WITH(g, "OneHot", TC_ATTRIBUTES(TC_INT("axis", test_pick(g, -3, 2))),
                     numbers(g, type, TC_SHAPE(3, 8), 7), TEST_INTEGERS(g, 5),
                     numbers(g, type, TC_SHAPE(2), 90));
        compare(g);
    }
}

Test(kernels_exact, hardmax_and_thresholded_relu) {
    TEST_CASE(g) {
        test_value *x = TEST_INPUT(g, TERCEL_FLOAT32, TC_SHAPE(2, 3), 1, 3, 3, 2, NAN, 0.5);
        TEST_OP(g, "Hardmax", x);
        TEST_OP(g, "ThresholdedRelu", x);
        const test_result result = compare(g);
        const tc_tensor expected[] = {
            TEST_TENSOR(g, TERCEL_FLOAT32, TC_SHAPE(2, 3), 0, 1, 0, 0, 1, 0),
            TEST_TENSOR(g, TERCEL_FLOAT32, TC_SHAPE(2, 3), 0, 3, 3, 2, 0, 0)};
        for (size_t i = 0; i < TC_COUNT(expected); i++)
            cr_assert_null(test_difference(g, &result.outputs[i], &expected[i], TEST_EXACT));
    }
}
