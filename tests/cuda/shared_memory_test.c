/* A GPU that shares the host's memory, as a Jetson's does. The simulated one writes that as late as
 * it may, so a missing wait shows as wrong numbers. */
#include "tests/cuda/gpu.h"

#define OK(call) cr_assert_eq((call), TERCEL_OK, "%s", tercel_last_error())

static void start_orin(void) {
    gpu_require_simulated();
    rig.set_architecture(87);
}

TestSuite(shared_memory, .init = start_orin);

enum { COUNT = 5000, BYTES = COUNT * sizeof(float) };

/* Each run has another input, so that a stale result shows. Gives the bytes that CUDA copied down.
 */
static int64_t run_thrice(const gpu_session *s) {
    const int64_t before = gpu_counters().downloaded_bytes;
    for (int run = 0; run < 3; run++) {
        ((float *)s->g->inputs.items[0]->tensor.data)[run] *= -1;
        OK(gpu_run(s));
        gpu_expect_output(s, test_run_reference(s->g).outputs);
    }
    return gpu_counters().downloaded_bytes - before;
}

static void bind_output(const gpu_session *s, void *data) {
    OK(tercel_context_bind_output(s->context, tercel_model_output(s->model, 0)->name, TERCEL_HOST,
                                  data, BYTES));
}

Test(shared_memory, kernels_write_results_where_the_host_reads_them) {
    TEST_CASES(g, 4) {
        TEST_OP(g, "Neg", GPU_INPUT(g, COUNT));
        if (test_case == 3) g->options.disable = "zero-copy";
        gpu_session s = gpu_open(g, "cuda", NULL);
        tercel_buffer *pinned;
        OK(tercel_buffer_create_pinned(s.model, BYTES, &pinned));
        void *places[] = {NULL, tercel_buffer_data(pinned), test_allocate(g, BYTES, 1), NULL};
        bind_output(&s, places[test_case]);
        const int64_t launches = gpu_counters().graph_launches;
        cr_assert_eq(run_thrice(&s), test_case == 3 ? 3 * BYTES : 0);
        cr_assert_eq(gpu_counters().graph_launches - launches, 2);
        if (places[test_case])
            cr_assert_eq(tercel_context_output(s.context, 0)->data, places[test_case]);
        gpu_close(&s);
        tercel_buffer_free(pinned);
        cr_assert_eq(gpu_counters().pinned_bytes, 0);
    }
}

Test(shared_memory, a_pinned_target_holds_the_result_without_a_buffer_between) {
    TEST_CASE(g) {
        TEST_OP(g, "Neg", GPU_INPUT(g, COUNT));
        gpu_session s = gpu_open(g, "cuda", NULL);
        tercel_buffer *pinned;
        OK(tercel_buffer_create_pinned(s.model, BYTES, &pinned));
        bind_output(&s, tercel_buffer_data(pinned));
        const int64_t held = gpu_counters().pinned_bytes;
        run_thrice(&s);
        cr_assert_eq(gpu_counters().pinned_bytes, held);
        gpu_close(&s);
        tercel_buffer_free(pinned);
    }
}

Test(shared_memory, a_result_whose_size_follows_the_data_is_not_copied_either) {
    TEST_CASE(g) {
        test_value *zero = TEST_CONSTANT(g, TERCEL_FLOAT32, TEST_SCALAR, 0);
        TEST_OP(g, "NonZero", TEST_OP(g, "Greater", GPU_INPUT(g, COUNT), zero));
        gpu_session s = gpu_open(g, "cuda", NULL);
        cr_assert_leq(run_thrice(&s), 3 * (int64_t)sizeof(int64_t), "only its size");
        gpu_close(&s);
    }
}
