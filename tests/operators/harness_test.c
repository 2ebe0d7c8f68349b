/* The harness itself: its comparison must be able to fail. */
#include "tests/support/harness.h"

#include <math.h>

static bool agree(test_graph *g, tercel_type type, double actual, double expected) {
    const tc_tensor got = TEST_TENSOR(g, type, TC_SHAPE(2), 1, actual);
    const tc_tensor want = TEST_TENSOR(g, type, TC_SHAPE(2), 1, expected);
    return test_difference(g, &got, &want, g->tolerance) == NULL;
}

Test(harness, tells_values_apart) {
    TEST_CASE(g) {
        cr_assert(agree(g, TERCEL_FLOAT32, 1.00001, 1));
        cr_assert(agree(g, TERCEL_FLOAT32, NAN, NAN));
        cr_assert(agree(g, TERCEL_FLOAT32, INFINITY, INFINITY));
        cr_assert_not(agree(g, TERCEL_FLOAT32, 1.0001, 1));
        cr_assert_not(agree(g, TERCEL_FLOAT32, NAN, 1));
        cr_assert_not(agree(g, TERCEL_FLOAT32, 1, NAN));
        cr_assert_not(agree(g, TERCEL_FLOAT32, 1, INFINITY));
        cr_assert_not(agree(g, TERCEL_INT32, 1000001, 1000000));
    }
}

Test(harness, tells_types_and_shapes_apart) {
    TEST_CASE(g) {
        const tc_tensor row = TEST_TENSOR(g, TERCEL_INT32, TC_SHAPE(1, 2), 1, 2);
        const tc_tensor column = TEST_TENSOR(g, TERCEL_INT32, TC_SHAPE(2, 1), 1, 2);
        const tc_tensor wide = TEST_TENSOR(g, TERCEL_INT64, TC_SHAPE(1, 2), 1, 2);
        cr_assert_not_null(test_difference(g, &row, &column, g->tolerance));
        cr_assert_not_null(test_difference(g, &row, &wide, g->tolerance));
    }
}

/* An instruction set is either checked or reported as skipped. */
static void expect_checked(const char *instruction_set, bool processor_has_it) {
    if (!test_machine_has(instruction_set))
        cr_skip_test("this processor or build has no %s kernels to check", instruction_set);
    cr_assert(processor_has_it, "%s kernels load on a processor without them", instruction_set);
}

#ifdef __x86_64__
Test(harness, checks_the_avx2_kernels) {
    expect_checked("avx2", __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"));
}

Test(harness, checks_the_avx512_kernels) {
    expect_checked("avx512", __builtin_cpu_supports("avx512vl") &&
                                 __builtin_cpu_supports("avx512bw") &&
                                 __builtin_cpu_supports("avx512dq"));
}
#elif defined(__aarch64__)
Test(harness, checks_the_neon_kernels) {
    expect_checked("neon", true);
}
#endif

Test(harness, checks_the_portable_kernels) {
    cr_assert(test_machine_has("portable"));
}
