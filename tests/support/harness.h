/* The operator suite's harness. A test describes a small model (graph.h), and the harness runs it
 * through the public API:
 *
 *     Test(matmul, matches_the_reference) {
 *         TEST_CASES(g, 20) {
 *             const int64_t rows = test_edge(g, 30), depth = test_edge(g, 40);
 *             test_value *x = test_input(g, TERCEL_FLOAT32, TC_SHAPE(rows, depth), -1, 1);
 *             test_value *w = test_constant(g, TERCEL_FLOAT32, TC_SHAPE(8, depth), -1, 1);
 *             test_value *y = TEST_OP_WITH(g, "Gemm", TC_ATTRIBUTES(TC_INT("transB", 1)), x, w);
 *             TEST_OP(g, "Relu", y);
 *             test_compare(g);
 *         }
 *     }
 *
 *     Test(div, truncates_integers) {
 *         TEST_CASE(g) {
 *             TEST_OP(g, "Div", TEST_INPUT(g, TERCEL_INT32, TC_SHAPE(2), 7, -7),
 *                     TEST_CONSTANT(g, TERCEL_INT32, TEST_SCALAR, 2));
 *             TEST_EXPECT(g, TEST_TENSOR(g, TERCEL_INT32, TC_SHAPE(2), 3, -3));
 *         }
 *     }
 *
 * The targets are `cpu` with each instruction set that the machine has, on 1 and on 3 threads. If
 * TERCEL_TEST_DEVICE is set, that device is the only target, at TERCEL_TEST_PRECISION (fp32, the
 * default, or tf32, fp16 or fast, whose tolerances fit an 11-bit mantissa).
 * TERCEL_TEST_MODELS=N gives a short form, which checks only the first N cases of each TEST_CASES.
 * TERCEL_TEST_DISABLE is the option `disable` of tests that set none themselves.
 *
 * A target runs twice, into outputs bound between guard bytes, and must leave its inputs alone.
 * A failure ends the test, and prints the target, the seed and the model. To run one test:
 *     build/tests/operators --filter 'matmul/matches*' */
#pragma once

#include "tests/support/graph.h"

#include <criterion/criterion.h>

/* Holds every target to `ref`, within g->tolerance. */
void test_compare(test_graph *g);

/* Holds `ref` and every target to these tensors, one for each output. */
void test_expect(test_graph *g, const tc_tensor *expected, size_t count);
#define TEST_EXPECT(g, ...)                                                                        \
    test_expect((g), (const tc_tensor[]){__VA_ARGS__}, TC_COUNT(((const tc_tensor[]){__VA_ARGS__})))

/* Loading or running must fail like this everywhere, with `text` somewhere in the message. */
void test_expect_error(test_graph *g, tercel_status status, const char *text);

/* The steps in the plan of the best target whose operator is `op` ("Conv"; a domain is ignored) and
 * whose kernel's name contains `kernel` ("reference" for the untuned ones). NULL matches all. */
size_t test_count_steps(test_graph *g, const char *op, const char *kernel);
void test_expect_steps(test_graph *g, const char *op, const char *kernel, size_t count);

/* test_compare(), and no step may fall back to a reference kernel. */
void test_compare_tuned(test_graph *g);

/* Whether the targets are on `cpu`, for tests that name its kernels. */
bool test_targets_cpu(void);
/* For a suite's `init`: skips it unless they are. */
void test_require_cpu(void);
void test_require_threads_after_fork(void);
/* The CPU's instruction sets that it lacks are left out of every comparison. */
bool test_machine_has(const char *instruction_set);
/* Whether they compute layers in float16, and whether they are on a Turing GPU. */
bool test_targets_half(void);
bool test_targets_turing(void);

/* ---- For tests that need more ---------------------------------------------------------------- */

/* A copy of all that a run gave, which lasts as long as the graph. */
typedef struct test_result {
    tercel_status status;
    const char *message; /* of a failure */
    size_t output_count;
    tc_tensor *outputs;
    tercel_plan_info plan;
    tercel_step_info *steps;
} test_result;

/* Loads and runs the model once, on `ref` or on the best target, and leaves judging to the test. */
test_result test_run_reference(test_graph *g);
test_result test_run_target(test_graph *g);

/* With options of your own. Given the results to expect, it runs twice into guarded outputs. */
test_result test_run(test_graph *g, const tercel_options *options, const tc_tensor *like,
                     size_t like_count);

/* NULL if the tensors agree, and otherwise how they differ. */
const char *test_difference(test_graph *g, const tc_tensor *actual, const tc_tensor *expected,
                            test_tolerance tolerance);
