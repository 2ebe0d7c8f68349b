/* Reductions, global pools, softmax and running totals. */
#include "tests/support/harness.h"

#include <math.h>

/* With the long axis anywhere, since kernels treat the last axis and the others differently. */
static tc_shape any_shape(test_graph *g, int rank) {
    tc_shape shape = test_shape(g, rank, 100);
    const int64_t axis = test_pick(g, 0, rank - 1), moved = shape.dims[axis];
    shape.dims[axis] = shape.dims[rank - 1];
    shape.dims[rank - 1] = test_pick(g, 0, 1) ? moved : test_edge(g, 33);
    return shape;
}

static test_value *some_axes(test_graph *g, int rank) {
    int64_t axes[TC_MAX_RANK];
    size_t count = 0;
    for (int axis = 0; axis < rank; axis++)
        if (test_pick(g, 0, 1)) axes[count++] = axis - rank * test_pick(g, 0, 1);
    return count ? test_integers(g, axes, count) : NULL;
}

Test(reduce, matches_the_reference) {
    static const char *const ops[] = {"ReduceLogSum", "ReduceSum",       "ReduceMean",
                                      "ReduceMax",    "ReduceMin",       "ReduceL1",
                                      "ReduceL2",     "ReduceSumSquare", "ReduceLogSumExp"};
    TEST_CASES(g, 6 * TC_COUNT(ops)) {
        const int rank = (int)test_pick(g, 1, 4);
        test_value *x =
            test_input(g, TERCEL_FLOAT32, any_shape(g, rank), test_case < 6 ? 1 : -1, 2);
        TEST_OP_WITH(g, ops[test_case / 6], TC_ATTRIBUTES(TC_INT("keepdims", test_case % 2)), x,
                     some_axes(g, rank));
        test_compare_tuned(g);
    }
}

Test(reduce, pools_globally) {
    static const char *const ops[] = {"GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool"};
    TEST_CASES(g, 12) {
        tc_shape shape = test_shape(g, (int)TEST_ONE_OF(g, 3, 4, 4, 5), 15);
        shape.dims[1] = test_edge(g, 70);
        TEST_OP_WITH(g, ops[test_case % 3],
                     test_case % 3 == 2 ? TC_ATTRIBUTES(TC_INT("p", 3)) : NULL,
                     test_input(g, TERCEL_FLOAT32, shape, -1, 2));
        test_compare_tuned(g);
    }
}

Test(reduce, gives_identities_over_nothing) {
    TEST_CASE(g) {
        test_value *reals = test_input(g, TERCEL_FLOAT32, TC_SHAPE(0), 0, 1);
        test_value *bytes = test_input(g, TERCEL_INT8, TC_SHAPE(0), 0, 1);
        TEST_OP(g, "ReduceProd", reals);
        TEST_OP(g, "ReduceLogSumExp", reals);
        TEST_OP(g, "ReduceMax", bytes);
        TEST_OP(g, "ReduceMin", bytes);
        TEST_EXPECT(g, TEST_TENSOR(g, TERCEL_FLOAT32, TC_SHAPE(1), 1),
                    TEST_TENSOR(g, TERCEL_FLOAT32, TC_SHAPE(1), -INFINITY),
                    TEST_TENSOR(g, TERCEL_INT8, TC_SHAPE(1), -128),
                    TEST_TENSOR(g, TERCEL_INT8, TC_SHAPE(1), 127));
    }
}

Test(reduce, survives_extreme_values) {
    TEST_CASE(g) {
        test_value *x =
            TEST_INPUT(g, TERCEL_FLOAT32, TC_SHAPE(3, 2), 1000, 1000, -INFINITY, -INFINITY, NAN, 1);
        TEST_OP(g, "ReduceLogSumExp", x, TEST_INTEGERS(g, 1));
        TEST_OP(g, "ReduceMax", x, TEST_INTEGERS(g, 1));
        TEST_EXPECT(g, TEST_TENSOR(g, TERCEL_FLOAT32, TC_SHAPE(3, 1), 1000 + M_LN2, -INFINITY, NAN),
                    TEST_TENSOR(g, TERCEL_FLOAT32, TC_SHAPE(3, 1), 1000, -INFINITY, NAN));
    }
}

Test(reduce, keeps_int64_exact) {
    int64_t terms[] = {INT64_C(1) << 60, 1, 2}, total = terms[0] + 3;
    TEST_CASE(g) {
        TEST_OP(g, "ReduceSum", test_input_of(g, (tc_tensor){TERCEL_INT64, TC_SHAPE(3), terms}));
        TEST_EXPECT(g, {TERCEL_INT64, TC_SHAPE(1), &total});
    }
}

Test(reduce, refuses_an_axis_out_of_range) {
    TEST_CASE(g) {
        TEST_OP(g, "ReduceSum", test_input(g, TERCEL_FLOAT32, TC_SHAPE(2, 3), 0, 1),
                TEST_INTEGERS(g, 2));
        test_expect_error(g, TERCEL_ERROR_INVALID, "axis 2 is out of range");
    }
}

Test(softmax, matches_the_reference) {
    TEST_CASES(g, 32) {
        const int rank = (int)test_pick(g, 1, 4);
        test_set_opset(g, "", TEST_ONE_OF(g, 11, 13));
        TEST_OP_WITH(g, test_case % 2 ? "Softmax" : "LogSoftmax",
                     TC_ATTRIBUTES(TC_INT("axis", test_pick(g, -rank, rank - 1))),
                     test_input(g, TERCEL_FLOAT32, any_shape(g, rank), -6, 6));
        test_compare_tuned(g);
    }
}

Test(softmax, flattens_before_opset_13) {
    TEST_CASES(g, 2) {
        test_set_opset(g, "", test_case ? 13 : 12);
        TEST_OP_WITH(g, "Softmax", TC_ATTRIBUTES(TC_INT("axis", 1)),
                     TEST_INPUT(g, TERCEL_FLOAT32, TC_SHAPE(1, 2, 2), 900, 900, 900, -INFINITY));
        const double third = 1.0 / 3;
        TEST_EXPECT(g, test_case ? TEST_TENSOR(g, TERCEL_FLOAT32, TC_SHAPE(1, 2, 2), 0.5, 1, 0.5, 0)
                                 : TEST_TENSOR(g, TERCEL_FLOAT32, TC_SHAPE(1, 2, 2), third, third,
                                               third, 0));
    }
}

Test(cumulative, matches_the_reference) {
    TEST_CASES(g, 8) {
        test_value *x = test_input(g, (tercel_type)TEST_ONE_OF(g, TERCEL_FLOAT32, TERCEL_INT64),
                                   any_shape(g, 3), -5, 9);
        TEST_OP_WITH(g, "CumSum",
                     TC_ATTRIBUTES(TC_INT("exclusive", test_case & 1),
                                   TC_INT("reverse", test_case >> 1 & 1)),
                     x, test_constant(g, TERCEL_INT64, TEST_SCALAR, -3, 2));
        test_compare(g);
    }
}

Test(loss, refuses_a_target_that_is_no_class) {
    TEST_CASE(g) {
        TEST_OP(g, "SoftmaxCrossEntropyLoss", test_input(g, TERCEL_FLOAT32, TC_SHAPE(2, 3), 0, 1),
                TEST_INPUT(g, TERCEL_INT64, TC_SHAPE(2), 0, 3));
        test_expect_error(g, TERCEL_ERROR_INVALID, "target 3 is not one of the 3 classes");
    }
}

/* Small cases stay on one thread, however many there are. */
Test(reduce, shares_large_tensors_among_threads) {
    static const char *const ops[] = {"ReduceMean", "ReduceMax", "Softmax", "LogSoftmax"};
    TEST_CASES(g, 3 * TC_COUNT(ops)) {
        const int64_t axis = test_case % 3;
        const char *op = ops[test_case / 3];
        test_value *x = test_input(g, TERCEL_FLOAT32, TC_SHAPE(13, 67, 131), -3, 4);
        if (test_case < 6)
            TEST_OP(g, op, x, TEST_INTEGERS(g, axis));
        else
            TEST_OP_WITH(g, op, TC_ATTRIBUTES(TC_INT("axis", axis)), x);
        test_compare_tuned(g);
    }
}

/* One float32 accumulator would drift by far more than the tolerance over this many terms. */
Test(reduce, stays_accurate_over_a_whole_image) {
    TEST_CASES(g, 2) {
        const tc_shape shape = test_case ? TC_SHAPE(640 * 640, 2) : TC_SHAPE(640 * 640, 1);
        TEST_OP(g, "ReduceMean", test_input(g, TERCEL_FLOAT32, shape, 0.7, 0.7),
                TEST_INTEGERS(g, 0));
        TEST_EXPECT(g, test_tensor(g, TERCEL_FLOAT32, TC_SHAPE(1, shape.dims[1]),
                                   (const double[]){0.7, 0.7}, (size_t)shape.dims[1]));
    }
}
