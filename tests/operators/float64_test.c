/* The CPU's kernels for float64. */
#include "tests/support/harness.h"

Test(float64, arithmetic_between_casts_is_exact) {
    static const char *const ops[] = {"Add", "Sub", "Mul", "Div"};
    TEST_CASES(g, 5 * TC_COUNT(ops)) {
        const tc_shape whole = TC_SHAPE(7, 3);
        const tc_shape others[] = {whole, TEST_SCALAR, TC_SHAPE(1, 1), TC_SHAPE(3), TC_SHAPE(7, 1)};
        test_value *x = TEST_OP_WITH(g, "Cast", TC_ATTRIBUTES(TC_INT("to", TERCEL_FLOAT64)),
                                     test_input(g, TERCEL_FLOAT32, whole, -9, 9));
        test_value *other = test_input(g, TERCEL_FLOAT64, others[test_case % 5], -9, 9);
        const char *op = ops[test_case / 5];
        test_value *y = test_output(g, test_case % 5 == 2 ? TEST_OP(g, op, other, x)
                                                          : TEST_OP(g, op, x, other));
        test_output(g, TEST_OP_WITH(g, "Cast", TC_ATTRIBUTES(TC_INT("to", TERCEL_FLOAT32)), y));
        g->tolerance = TEST_EXACT;
        test_compare(g);
        if (test_targets_cpu()) test_expect_steps(g, NULL, "float64", test_case % 5 == 4 ? 2 : 3);
    }
}
