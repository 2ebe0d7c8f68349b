/* Operators with broadcast operands. */
#include "tests/support/harness.h"

#include <math.h>

/* A shape that broadcasts to `shape`: with fewer axes, and some of size 1. */
static tc_shape part_of(test_graph *g, const tc_shape *shape) {
    tc_shape part = {0};
    for (int axis = (int)test_pick(g, 0, shape->rank); axis < shape->rank; axis++)
        part.dims[part.rank++] = test_pick(g, 0, 2) ? shape->dims[axis] : 1;
    return part;
}

static test_value *operand(test_graph *g, tercel_type type, tc_shape shape, double low,
                           double high) {
    return (test_pick(g, 0, 1) ? test_input : test_constant)(g, type, shape, low, high);
}

Test(arithmetic, broadcasts_floats) {
    static const char *const ops[] = {"Add", "Sub", "Mul",  "Div",  "Min",
                                      "Max", "Sum", "Mean", "PRelu"};
    TEST_CASES(g, 8 * TC_COUNT(ops)) {
        const tc_shape shape = test_shape(g, (int)test_pick(g, 1, 5), 70);
        test_value *x =
            test_input(g, TERCEL_FLOAT32, test_pick(g, 0, 2) ? shape : part_of(g, &shape), -3, 3);
        TEST_OP(g, ops[test_case / 8], x, operand(g, TERCEL_FLOAT32, part_of(g, &shape), 0.5, 2));
        test_compare_tuned(g);
    }
}

Test(arithmetic, broadcasts_integers_and_comparisons) {
    static const char *const ops[] = {"Add",        "Sub",   "Mul",  "Div",
                                      "Mod",        "Min",   "Max",  "BitwiseAnd",
                                      "BitwiseXor", "Equal", "Less", "GreaterOrEqual"};
    TEST_CASES(g, 2 * TC_COUNT(ops)) {
        const tercel_type type =
            (tercel_type)TEST_ONE_OF(g, TERCEL_INT8, TERCEL_INT32, TERCEL_INT64);
        const tc_shape shape = test_shape(g, 3, 40);
        test_value *x = test_input(g, type, shape, -20, 20);
        TEST_OP(g, ops[test_case / 2], x, operand(g, type, part_of(g, &shape), 1, 20));
        test_compare(g);
    }
}

Test(arithmetic, takes_more_operands_than_one_program) {
    TEST_CASE(g) {
        test_value *terms[30];
        for (size_t i = 0; i < TC_COUNT(terms); i++)
            terms[i] = TEST_INPUT(g, TERCEL_FLOAT32, TC_SHAPE(2), (double)i, 1);
        test_add_node(g, "Mean", NULL, 1, terms, TC_COUNT(terms));
        TEST_EXPECT(g, TEST_TENSOR(g, TERCEL_FLOAT32, TC_SHAPE(2), 14.5, 1));
    }
}

Test(arithmetic, raises_to_constant_powers) {
    static const double exponents[] = {1, 2, 3, -1, 0.5, -0.5, 1.7, 4, 0};
    TEST_CASES(g, TC_COUNT(exponents)) {
        const double exponent = exponents[test_case], low = exponent == floor(exponent) ? -3 : 0.1;
        TEST_OP(g, "Pow", test_input(g, TERCEL_FLOAT32, test_shape(g, 2, 40), low, 3),
                TEST_CONSTANT(g, TERCEL_FLOAT32, TC_SHAPE(1, 1, 1), exponent));
        test_compare_tuned(g);
    }
}

Test(arithmetic, divides_integers_by_each_rule) {
    TEST_CASE(g) {
        test_value *x = TEST_INPUT(g, TERCEL_INT64, TC_SHAPE(5), 7, -7, 7, -7, -0x1p63);
        test_value *y = TEST_INPUT(g, TERCEL_INT64, TC_SHAPE(5), 2, 2, -2, -2, -1);
        TEST_OP(g, "Div", x, y);
        TEST_OP(g, "Mod", x, y);
        TEST_OP_WITH(g, "Mod", TC_ATTRIBUTES(TC_INT("fmod", 1)), x, y);
        TEST_EXPECT(g, TEST_TENSOR(g, TERCEL_INT64, TC_SHAPE(5), 3, -3, -3, 3, -0x1p63),
                    TEST_TENSOR(g, TERCEL_INT64, TC_SHAPE(5), 1, 1, -1, -1, 0),
                    TEST_TENSOR(g, TERCEL_INT64, TC_SHAPE(5), 1, -1, 1, -1, 0));
    }
    TEST_CASE(g) {
        TEST_OP(g, "Div", test_constant(g, TERCEL_INT32, TC_SHAPE(2), 1, 9),
                TEST_CONSTANT(g, TERCEL_INT32, TC_SHAPE(2), 1, 0));
        test_expect_error(g, TERCEL_ERROR_INVALID, "divided by zero");
    }
}

Test(arithmetic, treats_uint64_as_unsigned) {
    TEST_CASE(g) {
        test_value *x = TEST_INPUT(g, TERCEL_UINT64, TC_SHAPE(2), 0x1p63, 0x1p63);
        test_value *y = TEST_INPUT(g, TERCEL_UINT64, TC_SHAPE(2), 2, 64);
        TEST_OP(g, "Div", x, y);
        TEST_OP(g, "Min", x, y);
        TEST_OP(g, "Greater", x, y);
        TEST_OP_WITH(g, "BitShift", TC_ATTRIBUTES(TC_STRING("direction", "RIGHT")), x, y);
        TEST_EXPECT(g, TEST_TENSOR(g, TERCEL_UINT64, TC_SHAPE(2), 0x1p62, 0x1p57), y->tensor,
                    TEST_TENSOR(g, TERCEL_BOOL, TC_SHAPE(2), 1, 1),
                    TEST_TENSOR(g, TERCEL_UINT64, TC_SHAPE(2), 0x1p61, 0));
    }
}

Test(arithmetic, lets_nan_win_and_never_compare) {
    TEST_CASE(g) {
        test_value *x = TEST_INPUT(g, TERCEL_FLOAT32, TC_SHAPE(3), NAN, 1, 2);
        test_value *y = TEST_INPUT(g, TERCEL_FLOAT32, TC_SHAPE(3), 1, NAN, 2);
        TEST_OP(g, "Max", x, y);
        TEST_OP(g, "Min", x, y);
        TEST_OP(g, "LessOrEqual", x, y);
        const tc_tensor poisoned = TEST_TENSOR(g, TERCEL_FLOAT32, TC_SHAPE(3), NAN, NAN, 2);
        TEST_EXPECT(g, poisoned, poisoned, TEST_TENSOR(g, TERCEL_BOOL, TC_SHAPE(3), 0, 0, 1));
    }
}

Test(arithmetic, lines_operands_up_as_opset_6_did) {
    TEST_CASE(g) {
        test_set_opset(g, "", 6);
        test_value *x = TEST_INPUT(g, TERCEL_FLOAT32, TC_SHAPE(1, 2, 2), -1, -2, -3, 4);
        test_value *y = TEST_INPUT(g, TERCEL_FLOAT32, TC_SHAPE(2), 10, 20);
        TEST_OP_WITH(g, "Add", TC_ATTRIBUTES(TC_INT("broadcast", 1), TC_INT("axis", 1)), x, y);
        TEST_OP_WITH(g, "Add", TC_ATTRIBUTES(TC_INT("broadcast", 1)), x, y);
        TEST_OP(g, "PRelu", x, y);
        TEST_OP_WITH(g, "Clip", TC_ATTRIBUTES(TC_FLOAT("min", -2)), x);
        const tc_shape shape = x->tensor.shape;
        TEST_EXPECT(g, TEST_TENSOR(g, TERCEL_FLOAT32, shape, 9, 8, 17, 24),
                    TEST_TENSOR(g, TERCEL_FLOAT32, shape, 9, 18, 7, 24),
                    TEST_TENSOR(g, TERCEL_FLOAT32, shape, -10, -20, -60, 4),
                    TEST_TENSOR(g, TERCEL_FLOAT32, shape, -1, -2, -2, 4));
    }
}

Test(arithmetic, clips_and_chooses) {
    TEST_CASES(g, 12) {
        const tercel_type type = test_case % 3 ? TERCEL_FLOAT32 : TERCEL_INT32;
        const tc_shape shape = test_shape(g, 3, 40);
        test_value *x = test_input(g, type, shape, -9, 9);
        test_value *low = test_pick(g, 0, 3) ? operand(g, type, TEST_SCALAR, -5, 2) : NULL;
        test_value *high = test_pick(g, 0, 3) ? operand(g, type, TEST_SCALAR, -2, 5) : NULL;
        TEST_OP(g, "Clip", x, low, high);
        test_value *condition = operand(g, TERCEL_BOOL, part_of(g, &shape), 0, 1);
        TEST_OP(g, "Where", condition, x, operand(g, type, part_of(g, &shape), -9, 9));
        test_compare(g);
    }
}

Test(arithmetic, handles_empty_and_mismatched_operands) {
    TEST_CASE(g) {
        TEST_OP(g, "Add", test_input(g, TERCEL_FLOAT32, TC_SHAPE(0, 1), 0, 1),
                test_input(g, TERCEL_FLOAT32, TC_SHAPE(3), 0, 1));
        TEST_EXPECT(g, {TERCEL_FLOAT32, TC_SHAPE(0, 3)});
    }
    TEST_CASE(g) {
        TEST_OP(g, "Mul", test_input(g, TERCEL_FLOAT32, TC_SHAPE(2), 0, 1),
                test_input(g, TERCEL_FLOAT32, TC_SHAPE(3), 0, 1));
        test_expect_error(g, TERCEL_ERROR_INVALID, "[2] and [3] do not broadcast");
    }
}

Test(arithmetic, shares_large_tensors_among_threads) {
    const tc_shape whole = TC_SHAPE(13, 67, 131);
    const tc_shape parts[] = {whole, TC_SHAPE(131), TC_SHAPE(67, 1), TC_SHAPE(13, 1, 131)};
    TEST_CASES(g, TC_COUNT(parts)) {
        test_value *x = test_input(g, TERCEL_FLOAT32, whole, -3, 3);
        TEST_OP(g, "Tanh",
                TEST_OP(g, "Mul", x, operand(g, TERCEL_FLOAT32, parts[test_case], -1, 1)));
        test_compare_tuned(g);
    }
}

/* In float32, 41 * (1 / 41) is just under 1. */
Test(arithmetic, the_mean_of_equal_whole_numbers_is_whole) {
    TEST_CASE(g) {
        test_value *ones[41];
        for (size_t i = 0; i < TC_COUNT(ones); i++)
            ones[i] = i ? ones[0] : TEST_INPUT(g, TERCEL_FLOAT32, TC_SHAPE(1), 1);
        TEST_OP(g, "Floor", *test_add_node(g, "Mean", NULL, 1, ones, TC_COUNT(ones)));
        TEST_EXPECT(g, TEST_TENSOR(g, TERCEL_FLOAT32, TC_SHAPE(1), 1));
    }
}
