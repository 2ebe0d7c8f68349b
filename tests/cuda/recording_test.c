/* Our own graphs, handles and contexts among other users of CUDA, on the simulated GPU. */
#include "tests/cuda/caller.h"

#include <pthread.h>
#include <time.h>

TestSuite(recording, .init = caller_start_simulated);

static void run_and_check(const gpu_session *s) {
    ((float *)s->g->inputs.items[0]->tensor.data)[0] += 0.25F;
    OK(gpu_run(s));
    gpu_expect_output(s, test_run_reference(s->g).outputs);
}

static void *wait_for_device(void *unused) {
    void *primary;
    if (!driver.retain_primary(&primary, 0) && !driver.set_context(primary))
        (void)driver.wait_for_device();
    return unused;
}

static void spoil_from_another_thread(void *unused) {
    pthread_t thread;
    OK(pthread_create(&thread, NULL, wait_for_device, unused) || pthread_join(thread, NULL));
}

Test(recording, a_spoiled_recording_is_made_later) {
    TEST_CASE(g) {
        caller_network(g, 2);
        gpu_session s = gpu_open(g, "cuda", NULL);
        rig.set_capture_hook(spoil_from_another_thread, NULL);
        run_and_check(&s);
        cr_assert_gt(gpu_counters().waits_in_captures, 0);
        rig.set_capture_hook(NULL, NULL);
        run_and_check(&s);
        cr_assert_eq(gpu_counters().graph_launches, 0);
        run_and_check(&s);
        cr_assert_eq(gpu_counters().graph_launches, 1);
        gpu_close(&s);
        cr_assert_eq(gpu_counters().live_objects, 0);
    }
}

Test(recording, recordings_that_keep_being_spoiled_become_rare) {
    TEST_CASE(g) {
        caller_network(g, 1);
        gpu_session s = gpu_open(g, "cuda", NULL);
        rig.set_capture_hook(spoil_from_another_thread, NULL);
        for (int run = 1; run < 64; run++) OK(gpu_run(&s));
        run_and_check(&s);
        cr_assert_eq(gpu_counters().captures, 7, "in runs 1, 2, 4, ... 64");
        gpu_close(&s);
    }
}

Test(recording, our_own_kernels_are_recorded_without_a_capture) {
    TEST_CASE(g) {
        test_value *scattered =
            TEST_OP(g, "ScatterElements", TEST_OP(g, "Exp", GPU_INPUT(g, 6)),
                    TEST_INPUT(g, TERCEL_INT64, TC_SHAPE(2), 4, 1), GPU_INPUT(g, 2));
        TEST_OP(g, "Softmax", scattered);
        gpu_session s = gpu_open(g, "cuda", NULL);
        for (int run = 0; run < 3; run++) run_and_check(&s);
        cr_assert_eq(gpu_counters().graph_launches, 2);
        cr_assert_eq(gpu_counters().captures, 0);
        gpu_close(&s);
    }
}

static int64_t count_early_starts(test_graph *g) {
    const int64_t before = gpu_counters().early_starts;
    gpu_session s = gpu_open(g, "cuda", NULL);
    for (int run = 0; run < 2; run++) run_and_check(&s);
    gpu_close(&s);
    return gpu_counters().early_starts - before;
}

Test(recording, a_kernel_starts_early_only_behind_another_of_ours) {
    TEST_CASE(g) {
        test_value *axis = TEST_CONSTANT(g, TERCEL_INT64, TEST_SCALAR, 1), *x = GPU_INPUT(g, 3, 40);
        for (int i = 0; i < 3; i++) x = TEST_OP(g, "CumSum", x, axis);
        x = TEST_OP(g, "MatMul", x, test_constant(g, TERCEL_FLOAT32, TC_SHAPE(40, 8), 0, 1));
        TEST_OP(g, "CumSum", x, axis);
        int version;
        cr_assert(!rig.get_version(&version));
        cr_assert_eq(count_early_starts(g), version >= 13000 ? 2 : 0);
        g->options.disable = "early-starts";
        cr_assert_eq(count_early_starts(g), 0);
    }
}

Test(recording, a_series_of_library_calls_shares_one_capture) {
    TEST_CASE(g) {
        gpu_conv(g, gpu_conv(g, gpu_conv(g, GPU_INPUT(g, 1, 4, 3, 3), 4, 4, 3, 1), 4, 8, 3, 1), 8,
                 4, 3, 1);
        gpu_session s = gpu_open(g, "cuda", NULL);
        for (int run = 0; run < 2; run++) run_and_check(&s);
        cr_assert_eq(gpu_counters().captures, 1);
        gpu_close(&s);
    }
}

Test(recording, graphs_can_be_turned_off) {
    TEST_CASE(g) {
        caller_network(g, 2);
        g->options.disable = "cuda-graphs";
        gpu_session s = gpu_open(g, "cuda", NULL);
        for (int run = 0; run < 3; run++) run_and_check(&s);
        cr_assert_eq(gpu_counters().captures + gpu_counters().graph_launches, 0);
        gpu_close(&s);
    }
}

typedef struct closing {
    gpu_session session;
    pthread_t thread;
} closing;

static void *close_session(void *session) {
    gpu_close(session);
    return NULL;
}

/* The pause is the other thread's chance to run into the capture. It should be held off. */
static void close_in_another_thread(void *argument) {
    closing *c = argument;
    rig.set_capture_hook(NULL, NULL);
    OK(pthread_create(&c->thread, NULL, close_session, &c->session));
    nanosleep(&(struct timespec){.tv_nsec = 100000000}, NULL);
}

Test(recording, freeing_a_model_waits_for_the_capture_of_another) {
    TEST_CASE(g) {
        caller_network(g, 2);
        closing other = {gpu_open(g, "cuda", NULL)};
        gpu_session s = gpu_open(g, "cuda", NULL);
        run_and_check(&other.session);
        rig.set_capture_hook(close_in_another_thread, &other);
        run_and_check(&s);
        OK(pthread_join(other.thread, NULL));
        run_and_check(&s);
        cr_assert_eq(gpu_counters().waits_in_captures, 0);
        cr_assert_eq(gpu_counters().graph_launches, 1);
        gpu_close(&s);
    }
}

static int64_t handles_after_a_model(test_graph *g) {
    gpu_session s = gpu_open(g, "cuda", NULL);
    run_and_check(&s);
    gpu_close(&s);
    return gpu_counters().library_handles;
}

Test(recording, library_handles_serve_later_models_until_the_device_is_reset) {
    TEST_CASE(g) {
        caller_network(g, 1);
        const int64_t handles = handles_after_a_model(g);
        cr_assert_gt(handles, 0);
        cr_assert_eq(handles_after_a_model(g), handles);
        OK(rig.reset_device());
        cr_assert_eq(handles_after_a_model(g), 2 * handles);
    }
}

Test(recording, the_second_gpu_leaves_no_context_on_the_first) {
    TEST_CASE(g) {
        caller_network(g, 1);
        gpu_session s = gpu_open(g, "cuda:1", NULL);
        for (int run = 0; run < 2; run++) run_and_check(&s);
        gpu_close(&s);
        int active = -1, current = -1;
        OK(driver.primary_state(0, &(unsigned){0}, &active) || rig.get_device(&current));
        cr_assert(active == 0 && current == 0);
    }
}

static void note_call(void *called) {
    *(bool *)called = true;
}

/* The simulated GPU runs only what a wait depends on. */
Test(recording, a_run_waits_for_no_other_context_and_host_data_not_for_the_default_stream) {
    TEST_CASE(g) {
        caller_network(g, 2);
        OK(rig.set_device(0));
        const caller_buffers buffers = caller_allocate(g);
        gpu_session on_device = gpu_open(g, "cuda", NULL), on_host = gpu_open(g, "cuda", NULL);
        caller_bind(&on_device, &buffers);
        OK(tercel_context_run(on_device.context) || gpu_run(&on_host));
        bool other_ran = false, default_ran = false;
        OK(driver.call_on_host(DEFAULT_STREAM, note_call, &default_ran));
        OK(gpu_run(&on_host));
        cr_assert_not(default_ran);
        OK(driver.call_on_host(tercel_context_stream(on_host.context), note_call, &other_ran));
        OK(tercel_context_run(on_device.context));
        cr_assert(default_ran && !other_ran);
        gpu_close(&on_device);
        gpu_close(&on_host);
    }
}

Test(recording, what_a_capture_kept_goes_with_the_context) {
    TEST_CASE(g) {
        tc_tensor *x = caller_network(g, 40);
        g->options.plan_cache_size = 1;
        x->shape.dims[0] = 1;
        OK(rig.set_device(0));
        const caller_buffers buffers = caller_allocate(g);
        void *stream = caller_stream(NON_BLOCKING);
        const sim_counters before = gpu_counters();
        gpu_session s = gpu_open(g, "cuda", stream);
        caller_bind(&s, &buffers);
        OK(tercel_context_run(s.context) || driver.begin_capture(stream, CAPTURE_GLOBAL));
        OK(tercel_context_run(s.context));
        OK(driver.destroy_instance(caller_end_capture(stream)));
        x->shape.dims[0] = 40;
        OK(tercel_context_bind_output(s.context, tercel_model_output(s.model, 0)->name, TERCEL_HOST,
                                      NULL, 0));
        run_and_check(&s);
        gpu_close(&s);
        cr_assert_eq(gpu_counters().device_bytes, before.device_bytes);
        cr_assert_eq(gpu_counters().live_objects, before.live_objects);
    }
}
