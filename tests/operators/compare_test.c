/* The CPU's kernels that compare float32. */
#include "tests/support/harness.h"

#include <math.h>

static const char *const ops[] = {"Less", "LessOrEqual", "Greater", "GreaterOrEqual", "Equal"};

/* Few distinct numbers, so that many pairs tie. */
static test_value *awkward_input(test_graph *g, tc_shape shape, size_t stride) {
    static const double numbers[] = {0,   -0.0,     1e-42,     -1e-42, 1, -2,
                                     NAN, INFINITY, -INFINITY, 2e-42,  1};
    const size_t count = (size_t)tc_shape_count(&shape);
    double *values = test_allocate(g, count, sizeof *values);
    for (size_t i = 0; i < count; i++)
        values[i] = numbers[(i + i / TC_COUNT(numbers)) * stride % TC_COUNT(numbers)];
    return test_input_of(g, test_tensor(g, TERCEL_FLOAT32, shape, values, count));
}

Test(float_comparisons, agree_with_the_reference_in_every_broadcast) {
    const tc_shape whole = TC_SHAPE(2, 9, 7);
    const struct {
        tc_shape a, b;
        size_t steps;
    } cases[] = {{whole, whole, 1},
                 {whole, TEST_SCALAR, 1},
                 {TC_SHAPE(1, 1), whole, 1},
                 {whole, TC_SHAPE(7), 1},
                 {TC_SHAPE(9, 7), TC_SHAPE(1, 1, 7), 1},
                 {whole, TC_SHAPE(9, 1), 0},
                 {TC_SHAPE(7, 1), TC_SHAPE(7), 0}};
    TEST_CASES(g, TC_COUNT(ops) * TC_COUNT(cases)) {
        const size_t i = test_case % TC_COUNT(cases);
        test_output(g, TEST_OP(g, ops[test_case / TC_COUNT(cases)], awkward_input(g, cases[i].a, 1),
                               awkward_input(g, cases[i].b, 3)));
        test_compare(g);
        if (test_targets_cpu()) test_expect_steps(g, NULL, "compare", cases[i].steps);
    }
}
