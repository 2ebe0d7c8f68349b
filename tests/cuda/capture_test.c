/* Tercel inside and beside the caller's own stream capture. These run on a real GPU too. */
#include "tests/cuda/caller.h"

#include <pthread.h>
#include <string.h>

TestSuite(capture, .init = caller_start);

static void *capture_run(const gpu_session *s, void *stream) {
    OK(driver.begin_capture(stream, CAPTURE_GLOBAL));
    OK(tercel_context_run(s->context));
    return caller_end_capture(stream);
}

static void launch_and_check(test_graph *g, void *graph, const caller_buffers *buffers,
                             void *stream) {
    caller_change_input(g, buffers, stream);
    OK(driver.launch(graph, stream));
    caller_expect(g, buffers->output, stream);
}

Test(capture, a_warm_run_goes_into_the_callers_graph) {
    TEST_CASE(g) {
        caller_network(g, 2);
        const caller_buffers first = caller_allocate(g), second = caller_allocate(g);
        void *stream = caller_stream(BLOCKING);
        gpu_session s = gpu_open(g, "cuda", stream);
        caller_bind(&s, &first);
        OK(tercel_context_run(s.context));
        void *graph = capture_run(&s, stream);
        caller_bind(&s, &second);
        void *moved = capture_run(&s, stream);
        launch_and_check(g, graph, &first, stream);
        launch_and_check(g, moved, &second, stream);
        caller_change_input(g, &second, stream);
        OK(tercel_context_run(s.context)); /* our own graph holds the first addresses */
        caller_expect(g, second.output, stream);
        OK(driver.destroy_instance(graph) || driver.destroy_instance(moved));
        gpu_close(&s);
    }
}

Test(capture, the_contexts_own_stream_and_output_can_be_captured) {
    TEST_CASE(g) {
        caller_network(g, 2);
        caller_buffers buffers = caller_allocate(g);
        buffers.output = NULL, buffers.output_bytes = 0;
        gpu_session s = gpu_open(g, "cuda", NULL);
        void *stream = tercel_context_stream(s.context);
        caller_bind(&s, &buffers);
        OK(tercel_context_run(s.context));
        void *graph = capture_run(&s, stream);
        buffers.output = (void *)tercel_context_output(s.context, 0)->data;
        launch_and_check(g, graph, &buffers, stream);
        OK(driver.destroy_instance(graph));
        gpu_close(&s);
    }
}

/* It has working memory, and each plan has a constant of its own on the device. */
static tc_tensor *network_of_any_batch(test_graph *g, int64_t batch) {
    test_value *x = GPU_INPUT(g, batch, 64);
    x->has_no_shape = true;
    test_value *ones = TEST_OP(g, "Expand", TEST_CONSTANT(g, TERCEL_FLOAT32, TEST_SCALAR, 1),
                               TEST_OP(g, "Shape", x));
    test_value *rows = TEST_OP(g, "CumSum", ones, TEST_CONSTANT(g, TERCEL_INT64, TEST_SCALAR, 1));
    TEST_OP(g, "Softmax", TEST_OP(g, "Mul", TEST_OP(g, "Softmax", x), rows));
    return &x->tensor;
}

Test(capture, the_graph_outlives_other_shapes_and_trimming) {
    TEST_CASE(g) {
        tc_tensor *x = network_of_any_batch(g, 8);
        g->options.plan_cache_size = 1;
        x->shape.dims[0] = 2;
        caller_buffers buffers = caller_allocate(g);
        buffers.output = NULL, buffers.output_bytes = 0;
        void *stream = caller_stream(NON_BLOCKING);
        gpu_session s = gpu_open(g, "cuda", stream);
        caller_bind(&s, &buffers);
        OK(tercel_context_run(s.context));
        void *graph = capture_run(&s, stream);
        buffers.output = (void *)tercel_context_output(s.context, 0)->data;
        for (x->shape.dims[0] = 3; x->shape.dims[0] <= 8; x->shape.dims[0]++) OK(gpu_run(&s));
        tercel_context_trim(s.context);
        x->shape.dims[0] = 2;
        launch_and_check(g, graph, &buffers, stream);
        OK(driver.destroy_instance(graph));
        gpu_close(&s);
    }
}

static void expect_refusal(tc_status status, const char *why) {
    cr_assert(status == TERCEL_ERROR_ARGUMENT && strstr(tercel_last_error(), "being captured") &&
                  strstr(tercel_last_error(), why),
              "status %d: %s", status, tercel_last_error());
}

/* The graph holds the caller's own copy, and nothing of ours that would write to the output. */
static void expect_capture_intact(test_graph *g, const caller_buffers *buffers, void *stream) {
    const size_t bytes = tc_bytes(&g->inputs.items[0]->tensor);
    OK(driver.copy(buffers->next_input, buffers->input, bytes, stream));
    void *graph = caller_end_capture(stream);
    float *seen = test_allocate(g, 1, TC_MAX(bytes, buffers->output_bytes));
    *seen = 77;
    OK(driver.copy(buffers->output, seen, sizeof *seen, stream));
    OK(driver.launch(graph, stream));
    OK(driver.copy(seen, buffers->output, sizeof *seen, stream) || driver.wait(stream));
    cr_assert_eq(*seen, 77);
    OK(driver.copy(seen, buffers->next_input, bytes, stream) || driver.wait(stream));
    cr_assert_arr_eq(seen, g->inputs.items[0]->tensor.data, bytes);
    OK(driver.destroy_instance(graph));
}

Test(capture, a_cold_run_and_host_data_are_refused) {
    TEST_CASE(g) {
        caller_network(g, 2);
        const caller_buffers buffers = caller_allocate(g);
        void *stream = caller_stream(BLOCKING);
        gpu_session s = gpu_open(g, "cuda", stream);
        caller_bind(&s, &buffers);
        OK(driver.begin_capture(stream, CAPTURE_GLOBAL));
        expect_refusal(tercel_context_prepare(s.context), "has not run these shapes");
        expect_refusal(tercel_context_run(s.context), "has not run these shapes");
        expect_capture_intact(g, &buffers, stream);

        OK(tercel_context_prepare(s.context));
        OK(driver.begin_capture(stream, CAPTURE_GLOBAL));
        expect_refusal(tercel_context_run(s.context), "has not run these shapes");
        expect_capture_intact(g, &buffers, stream);

        OK(tercel_context_run(s.context));
        OK(driver.begin_capture(stream, CAPTURE_GLOBAL));
        expect_refusal(gpu_run(&s), "to the GPU");
        expect_capture_intact(g, &buffers, stream);

        OK(gpu_run(&s));
        caller_expect(g, buffers.output, stream);
        gpu_close(&s);
    }
}

Test(capture, a_wait_late_in_the_run_is_refused_before_anything_is_queued) {
    TEST_CASE(g) {
        test_value *y = TEST_OP(g, "Neg", GPU_INPUT(g, 8));
        test_output(g, y);
        test_output(g, TEST_OP(g, "NonZero", y));
        const caller_buffers buffers = caller_allocate(g);
        void *stream = caller_stream(NON_BLOCKING);
        gpu_session s = gpu_open(g, "cuda", stream);
        caller_bind(&s, &buffers);
        OK(tercel_context_run(s.context));
        OK(driver.begin_capture(stream, CAPTURE_GLOBAL));
        expect_refusal(tercel_context_run(s.context), "to the host");
        expect_capture_intact(g, &buffers, stream);
        gpu_close(&s);
    }
}

Test(capture, a_profiled_run_is_refused) {
    TEST_CASE(g) {
        caller_network(g, 1);
        const caller_buffers buffers = caller_allocate(g);
        void *stream = caller_stream(NON_BLOCKING);
        gpu_session s = gpu_open(g, "cuda", NULL);
        const tercel_context_options timed = {TERCEL_INIT(tercel_context_options), .stream = stream,
                                              .profile = true};
        tercel_context_free(s.context);
        OK(tercel_context_create(s.model, &timed, &s.context));
        caller_bind(&s, &buffers);
        OK(tercel_context_run(s.context));
        OK(driver.begin_capture(stream, CAPTURE_GLOBAL));
        expect_refusal(tercel_context_run(s.context), "times every step");
        expect_capture_intact(g, &buffers, stream);
        gpu_close(&s);
    }
}

Test(capture, a_context_can_be_made_for_a_stream_that_is_being_captured) {
    TEST_CASE(g) {
        caller_network(g, 1);
        const caller_buffers buffers = caller_allocate(g);
        void *stream = caller_stream(NON_BLOCKING);
        OK(driver.begin_capture(stream, CAPTURE_GLOBAL));
        gpu_session s = gpu_open(g, "cuda", stream);
        expect_capture_intact(g, &buffers, stream);
        gpu_close(&s);
    }
}

typedef struct lifetime {
    test_graph *g;
    const caller_buffers *buffers;
    tc_status status;
} lifetime;

static void *load_run_and_free(void *argument) {
    lifetime *l = argument;
    gpu_session s = {l->g};
    l->status = gpu_try_open(&s, "cuda", NULL);
    if (l->status == TERCEL_OK)
        l->status =
            tercel_context_bind_output(s.context, tercel_model_output(s.model, 0)->name,
                                       TERCEL_DEVICE, l->buffers->output, l->buffers->output_bytes);
    for (int run = 0; run < 2 && l->status == TERCEL_OK; run++) l->status = gpu_run(&s);
    gpu_close(&s);
    return NULL;
}

/* Global mode on a blocking stream is the most fragile capture that there is. */
Test(capture, a_whole_life_of_a_model_leaves_a_capture_of_another_stream_intact) {
    TEST_CASE(g) {
        caller_network(g, 2);
        const caller_buffers ours = caller_allocate(g), callers = caller_allocate(g);
        lifetime here = {g, &ours}, elsewhere = {g, &ours};
        void *stream = caller_stream(BLOCKING);
        load_run_and_free(&here); /* lets the libraries start */
        OK(driver.begin_capture(stream, CAPTURE_GLOBAL));
        load_run_and_free(&here);
        OK(here.status);
        pthread_t thread;
        OK(pthread_create(&thread, NULL, load_run_and_free, &elsewhere) ||
           pthread_join(thread, NULL));
        OK(elsewhere.status);
        expect_capture_intact(g, &callers, stream);
        caller_expect(g, ours.output, stream);
    }
}
