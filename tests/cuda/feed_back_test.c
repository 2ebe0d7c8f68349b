/* States that stay in device memory from run to run, and device memory over runs of many sizes. */
#include "tests/cuda/gpu.h"

TestSuite(feed_back, .init = gpu_require_simulated);

enum { DEVICE_TO_HOST = 2 };

#define OK(call) cr_assert_eq((call), 0, "%s", tercel_last_error())

static float read_first(const gpu_session *s, size_t output) {
    float value;
    void *stream = tercel_context_stream(s->context);
    OK(rig.copy(&value, tercel_context_output(s->context, output)->data, sizeof value,
                DEVICE_TO_HOST, stream));
    OK(rig.wait(stream));
    return value;
}

Test(feed_back, states_change_places_on_the_device_in_one_graph_launch) {
    TEST_CASE(g) {
        test_value *a = TEST_INPUT(g, TERCEL_FLOAT32, TC_SHAPE(1), 1);
        test_value *b = TEST_INPUT(g, TERCEL_FLOAT32, TC_SHAPE(1), 1);
        test_output(g, b);
        test_output(g, TEST_OP(g, "Add", a, b));
        gpu_session s = gpu_open(g, "cuda", NULL);
        for (size_t i = 0; i < 2; i++)
            OK(tercel_context_bind_output(s.context, tercel_model_output(s.model, i)->name,
                                          TERCEL_DEVICE, NULL, 0));
        OK(gpu_run(&s));
        sim_counters before;
        for (int run = 0; run < 6; run++) {
            OK(tercel_context_set_input(s.context, a->name, tercel_context_output(s.context, 0)));
            OK(tercel_context_set_input(s.context, b->name, tercel_context_output(s.context, 1)));
            before = gpu_counters();
            OK(tercel_context_run(s.context));
        }
        cr_assert_eq(gpu_counters().graph_launches, before.graph_launches + 1);
        cr_assert_eq(gpu_counters().allocations, before.allocations);
        cr_assert(read_first(&s, 0) == 21 && read_first(&s, 1) == 34);
        gpu_close(&s);
    }
}

Test(feed_back, device_memory_makes_way_under_its_limit_and_is_given_back) {
    enum { LARGEST = 1 << 16, LARGEST_BYTES = 4 * LARGEST };
    TEST_CASE(g) {
        test_value *x = GPU_INPUT(g, LARGEST);
        x->has_no_shape = true;
        TEST_OP(g, "Neg", x);
        g->options.limits =
            &(tercel_limits){TERCEL_INIT(tercel_limits), .device_bytes = 2 * LARGEST_BYTES + 8192};
        gpu_session s = gpu_open(g, "cuda", NULL);
        for (int64_t part = 5; part <= 8; part++) {
            x->tensor.shape.dims[0] = LARGEST / 8 * part;
            OK(gpu_run(&s));
        }
        x->tensor.shape.dims[0] = 4;
        for (int run = 0; run < 20; run++) OK(gpu_run(&s));
        gpu_expect_output(&s, test_run_reference(g).outputs);
        cr_assert_lt(tercel_model_memory(s.model, TERCEL_DEVICE), LARGEST_BYTES / 4);
        gpu_close(&s);
    }
}
