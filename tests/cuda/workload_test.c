/* A plan's `launches` against the kernels that the simulated GPU executes, and its `device_bytes`
 * against sums by hand. */
#include "tests/cuda/caller.h"

TestSuite(workload, .init = gpu_require_simulated);

static tercel_plan_info plan_info(const gpu_session *s) {
    const tercel_plan_info *plan;
    OK(tercel_context_plan(s->context, &plan));
    return *plan;
}

static size_t kernels_of_a_run(const gpu_session *s) {
    const int64_t before = gpu_counters().executed_kernels;
    OK(gpu_run(s));
    return (size_t)(gpu_counters().executed_kernels - before);
}

/* Returns what is known after a mere prepare. The first run also executes the planner's checks. */
static tercel_plan_info check_launches(test_graph *g, const char *disabled) {
    g->options.disable = disabled;
    gpu_session s = gpu_open(g, "cuda", NULL);
    OK(gpu_run(&s));
    for (int run = 0; run < 2; run++) {
        const size_t executed = kernels_of_a_run(&s);
        cr_assert_eq(plan_info(&s).launches, executed);
    }
    OK(tercel_context_prepare(s.context));
    const tercel_plan_info prepared = plan_info(&s);
    gpu_close(&s);
    return prepared;
}

Test(workload, is_the_same_with_and_without_graphs) {
    TEST_CASE(g) {
        caller_network(g, 2);
        const size_t launches = check_launches(g, NULL).launches;
        cr_assert_gt(launches, 0);
        cr_assert_eq(check_launches(g, "cuda-graphs").launches, launches);
    }
}

Test(workload, has_each_call_of_a_library_and_the_pass_after_them) {
    TEST_CASE(g) {
        test_value *x = GPU_INPUT(g, 2, 1, 4, 16);
        TEST_OP(g, "Sigmoid", TEST_OP(g, "MatMul", x, GPU_INPUT(g, 1, 3, 16, 8)));
        const tercel_plan_info plan = check_launches(g, "tuning");
        cr_assert_eq(plan.launches, 2 + 1);
        cr_assert_eq(plan.device_bytes, sizeof(float) * (2 * 4 * 16 + 3 * 16 * 8 + 3 * 6 * 4 * 8));
    }
}

Test(workload, has_only_the_parts_that_a_concat_copies) {
    TEST_CASE(g) {
        test_value *in_place = TEST_OP(g, "Exp", GPU_INPUT(g, 3, 8));
        TEST_OP_WITH(g, "Concat", TC_ATTRIBUTES(TC_INT("axis", 1)), in_place, GPU_INPUT(g, 3, 4));
        const tercel_plan_info plan = check_launches(g, "tuning");
        cr_assert_eq(plan.launches, 2);
        cr_assert_eq(plan.device_bytes, sizeof(float) * 2 * (3 * 8 + 3 * 4));
    }
}

Test(workload, has_only_what_a_slice_reads) {
    TEST_CASE(g) {
        TEST_OP(g, "Slice", GPU_INPUT(g, 100), TEST_INTEGERS(g, 3), TEST_INTEGERS(g, 10));
        cr_assert_eq(check_launches(g, "tuning").device_bytes, sizeof(float) * 2 * 7);
    }
}

Test(workload, has_every_trip_of_a_loop) {
    TEST_CASE(g) {
        test_graph *body = test_subgraph(g);
        TEST_INPUT(body, TERCEL_INT64, TEST_SCALAR, 0);
        test_output(body, TEST_INPUT(body, TERCEL_BOOL, TEST_SCALAR, 1));
        test_output(body, TEST_OP(body, "Softmax", GPU_INPUT(body, 4)));
        TEST_OP_WITH(g, "Loop", TC_ATTRIBUTES(TEST_GRAPH_ATTRIBUTE("body", body)),
                     TEST_INPUT(g, TERCEL_INT64, TEST_SCALAR, 5), NULL, GPU_INPUT(g, 4));
        gpu_session s = gpu_open(g, "cuda", NULL);
        OK(gpu_run(&s));
        const size_t executed = kernels_of_a_run(&s);
        cr_assert_geq(executed, 5);
        cr_assert_eq(plan_info(&s).launches, executed);
        gpu_close(&s);
    }
}
