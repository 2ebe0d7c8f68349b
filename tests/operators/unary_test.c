/* Operators of one operand. */
#include "tests/support/harness.h"

#include <math.h>

typedef struct unary_case {
    const char *op;
    double low, high;
} unary_case;

static const unary_case tuned[] = {
    {"Abs", -9, 9},
    {"Ceil", -9, 9},
    {"Celu", -9, 9},
    {"Cos", -40, 40},
    {"Elu", -9, 9},
    {"Erf", -5, 5},
    {"Exp", -5, 5},
    {"Floor", -9, 9},
    {"Gelu", -9, 9},
    {"HardSigmoid", -5, 5},
    {"HardSwish", -5, 5},
    {"LeakyRelu", -9, 9},
    {"Log", 1e-3, 90},
    {"Mish", -20, 20},
    {"Neg", -9, 9},
    {"Reciprocal", 0.1, 9},
    {"Relu", -9, 9},
    {"Round", -9, 9},
    {"Selu", -9, 9},
    {"Sigmoid", -20, 20},
    {"Sin", -40, 40},
    {"Softplus", -30, 30},
    {"Softsign", -9, 9},
    {"Sqrt", 0, 90},
    {"Swish", -20, 20},
    {"Tanh", -9, 9},
    {"com.microsoft.FastGelu", -9, 9},
    {"com.microsoft.Gelu", -9, 9},
    {"com.microsoft.QuickGelu", -9, 9},
};

Test(unary, matches_the_reference) {
    TEST_CASES(g, 2 * TC_COUNT(tuned)) {
        const unary_case *c = &tuned[test_case / 2];
        const tc_shape shape = test_shape(g, test_case % 2 ? 1 : 3, 100);
        TEST_OP(g, c->op, test_input(g, TERCEL_FLOAT32, shape, c->low, c->high));
        test_compare_tuned(g);
    }
}

Test(unary, takes_its_attributes) {
    const tc_attribute alpha = TC_FLOAT("alpha", 0.3F);
    const struct {
        const char *op;
        tc_attribute attributes[3];
    } cases[] = {
        {"Celu", {alpha}},
        {"Elu", {alpha}},
        {"HardSigmoid", {alpha, TC_FLOAT("beta", 0.6F)}},
        {"LeakyRelu", {alpha}},
        {"Selu", {alpha, TC_FLOAT("gamma", 2)}},
        {"Swish", {alpha}},
        {"Gelu", {TC_STRING("approximate", "tanh")}},
    };
    TEST_CASES(g, TC_COUNT(cases)) {
        TEST_OP_WITH(g, cases[test_case].op, cases[test_case].attributes,
                     test_input(g, TERCEL_FLOAT32, test_shape(g, 2, 70), -4, 4));
        test_compare_tuned(g);
    }
}

Test(unary, passes_nan_on) {
    TEST_CASES(g, TC_COUNT(tuned)) {
        TEST_OP(g, tuned[test_case].op, TEST_INPUT(g, TERCEL_FLOAT32, TC_SHAPE(1), NAN));
        TEST_EXPECT(g, TEST_TENSOR(g, TERCEL_FLOAT32, TC_SHAPE(1), NAN));
    }
}

Test(unary, saturates_far_from_zero) {
    static const struct {
        const char *op;
        double below, above;
    } cases[] = {{"Sigmoid", 0, 1},    {"Tanh", -1, 1},       {"Erf", -1, 1},
                 {"Exp", 0, INFINITY}, {"Softplus", 0, 1000}, {"Swish", 0, 1000},
                 {"Mish", 0, 1000},    {"Gelu", 0, 1000},     {"Elu", -1, 1000}};
    TEST_CASES(g, TC_COUNT(cases)) {
        TEST_OP(g, cases[test_case].op, TEST_INPUT(g, TERCEL_FLOAT32, TC_SHAPE(1), -1000));
        TEST_OP(g, cases[test_case].op, TEST_INPUT(g, TERCEL_FLOAT32, TC_SHAPE(1), 1000));
        TEST_EXPECT(g, TEST_TENSOR(g, TERCEL_FLOAT32, TC_SHAPE(1), cases[test_case].below),
                    TEST_TENSOR(g, TERCEL_FLOAT32, TC_SHAPE(1), cases[test_case].above));
    }
}

Test(unary, rounds_halves_to_even) {
    TEST_CASE(g) {
        TEST_OP(g, "Round", TEST_INPUT(g, TERCEL_FLOAT32, TC_SHAPE(5), 0.5, 1.5, 2.5, -3.5, 1000));
        TEST_EXPECT(g, TEST_TENSOR(g, TERCEL_FLOAT32, TC_SHAPE(5), 0, 2, 2, -4, 1000));
    }
}

Test(unary, keeps_int64_exact) {
    int64_t given[] = {-INT64_MAX, (INT64_C(1) << 53) + 1}, magnitudes[] = {INT64_MAX, given[1]};
    TEST_CASE(g) {
        TEST_OP(g, "Abs", test_input_of(g, (tc_tensor){TERCEL_INT64, TC_SHAPE(2), given}));
        TEST_EXPECT(g, {TERCEL_INT64, TC_SHAPE(2), magnitudes});
    }
}

Test(unary, refuses_a_wrong_type) {
    TEST_CASE(g) {
        TEST_OP(g, "Sqrt", test_input(g, TERCEL_INT32, TC_SHAPE(3), 0, 9));
        test_expect_error(g, TERCEL_ERROR_INVALID, "must be a float type, not int32");
    }
}
