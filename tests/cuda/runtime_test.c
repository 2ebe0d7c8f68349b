/* Graphs, streams, devices and failures, seen through the simulated GPU's counters. */
#include "tests/cuda/caller.h"
#include "tests/support/detector.h"
#include "tests/support/ledger.h"

#include <pthread.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

TestSuite(runtime, .init = gpu_require_simulated);

/* CUDA's numbers. */
enum { HOST_TO_DEVICE = 1, DEVICE_TO_HOST = 2 };
enum { OUT_OF_MEMORY = 2, ILLEGAL_ADDRESS = 700, UNKNOWN_ERROR = 999 };

static void run_and_check(const gpu_session *s) {
    OK(gpu_run(s));
    gpu_expect_output(s, test_run_reference(s->g).outputs);
}

Test(runtime, a_repeated_run_is_one_graph_launch_and_allocates_nothing) {
    TEST_CASE(g) {
        const tc_tensor *x = caller_network(g, 2);
        gpu_session s = gpu_open(g, "cuda", NULL);
        run_and_check(&s);
        const sim_counters before = gpu_counters();
        ((float *)x->data)[5] = 3;
        run_and_check(&s);
        const sim_counters after = gpu_counters();
        cr_assert_eq(after.graph_launches, before.graph_launches + 1);
        cr_assert_eq(after.allocations, before.allocations);
        cr_assert_eq(after.kernel_launches + after.matmuls + after.cudnn_executions,
                     before.kernel_launches + before.matmuls + before.cudnn_executions);
        gpu_close(&s);
    }
}

Test(runtime, a_varying_count_of_regions_needs_few_cudnn_plans) {
    TEST_CASE(g) {
        tc_tensor *x = caller_network(g, 100);
        gpu_session s = gpu_open(g, "cuda", NULL);
        OK(gpu_run(&s));
        cr_assert_eq(gpu_counters().cudnn_plans, 1, "the first batch gets a plan of its own");
        for (x->shape.dims[0] = 17; x->shape.dims[0] < 100; x->shape.dims[0] += 3)
            run_and_check(&s);
        cr_assert_eq(gpu_counters().cudnn_plans, 4, "and the others those for 16, 32 and 64");
        gpu_close(&s);
    }
}

Test(runtime, device_pointers_on_the_callers_stream_are_never_waited_for) {
    TEST_CASE(g) {
        const tc_tensor *x = caller_network(g, 2), *expected = test_run_reference(g).outputs;
        tc_tensor actual = {expected->type, expected->shape,
                            test_allocate(g, tc_bytes(expected), 1)};
        void *stream, *input, *output;
        OK(rig.create_stream(&stream) | rig.allocate(&input, tc_bytes(x)) |
           rig.allocate(&output, tc_bytes(expected)));
        gpu_session s = gpu_open(g, "cuda", stream);
        const tercel_tensor bound = {
            TERCEL_INIT(tercel_tensor), x->type, TERCEL_DEVICE, 4, x->shape.dims, input};
        OK(tercel_context_set_input(s.context, tercel_model_input(s.model, 0)->name, &bound));
        OK(tercel_context_bind_output(s.context, tercel_model_output(s.model, 0)->name,
                                      TERCEL_DEVICE, output, tc_bytes(expected)));
        OK(tercel_context_prepare(s.context));
        for (int run = 0; run < 2; run++) {
            ((float *)x->data)[0] = (float)run;
            OK(rig.copy(input, x->data, tc_bytes(x), HOST_TO_DEVICE, stream));
            const sim_counters before = gpu_counters();
            OK(tercel_context_run(s.context));
            cr_assert_eq(gpu_counters().synchronizations, before.synchronizations);
            cr_assert_eq(gpu_counters().copies, before.copies);
            OK(rig.copy(actual.data, output, tc_bytes(expected), DEVICE_TO_HOST, stream));
            OK(rig.wait(stream));
            cr_assert_null(
                test_difference(g, &actual, test_run_reference(g).outputs, g->tolerance));
        }
        gpu_close(&s);
        OK(rig.release(input) | rig.release(output) | rig.destroy_stream(stream));
    }
}

Test(runtime, a_stream_of_another_device_is_refused) {
    TEST_CASE(g) {
        caller_network(g, 1);
        void *stream;
        OK(rig.create_stream(&stream));
        gpu_session s = {g};
        cr_assert_eq(gpu_try_open(&s, "cuda:1", stream), TERCEL_ERROR_ARGUMENT);
        cr_assert(strstr(tercel_last_error(), "belongs to cuda:0"), "%s", tercel_last_error());
        gpu_close(&s);
        OK(rig.destroy_stream(stream));
    }
}

static void *run_often(void *session) {
    for (int run = 0; run < 5; run++) {
        int current = -1;
        if (gpu_run(session) || rig.get_device(&current) || current != 0) return session;
    }
    return NULL;
}

Test(runtime, contexts_run_side_by_side_on_two_devices_and_leave_the_current_one) {
    TEST_CASE(g) {
        caller_network(g, 2);
        gpu_session sessions[4] = {gpu_open(g, "cuda:0", NULL), gpu_open(g, "cuda:1", NULL)};
        for (int i = 2; i < 4; i++) {
            sessions[i].g = g;
            OK(tercel_context_create(sessions[i - 2].model, NULL, &sessions[i].context));
        }
        pthread_t threads[4];
        for (int i = 0; i < 4; i++) OK(pthread_create(&threads[i], NULL, run_often, &sessions[i]));
        for (int i = 0; i < 4; i++) {
            void *failed;
            OK(pthread_join(threads[i], &failed));
            cr_assert_null(failed);
        }
        for (int i = 3; i >= 0; i--) {
            gpu_expect_output(&sessions[i], test_run_reference(g).outputs);
            gpu_close(&sessions[i]);
        }
        int current = -1;
        OK(rig.get_device(&current) | current);
    }
}

Test(runtime, tensors_larger_than_the_pinned_ring_and_many_small_ones_arrive_whole) {
    TEST_CASE(g) {
        test_output(g, TEST_OP(g, "Neg", GPU_INPUT(g, 1200004)));
        for (int i = 0; i < 150; i++) test_output(g, TEST_OP(g, "Neg", GPU_INPUT(g, 1 + i)));
        gpu_compare(g, TERCEL_PRECISION_FP32);
    }
}

Test(runtime, running_out_of_memory_leaves_the_model_usable) {
    TEST_CASE(g) {
        tc_tensor *x = caller_network(g, 2000);
        gpu_session s = gpu_open(g, "cuda", NULL);
        rig.set_memory_limit(1 << 19);
        cr_assert_eq(gpu_run(&s), TERCEL_ERROR_MEMORY);
        cr_assert(strstr(tercel_last_error(), "out of memory on the GPU"), "%s",
                  tercel_last_error());
        x->shape.dims[0] = 1;
        run_and_check(&s);
        gpu_close(&s);
    }
}

Test(runtime, a_bad_index_fails_its_run_and_no_other) {
    TEST_CASE(g) {
        test_value *indices = TEST_INPUT(g, TERCEL_INT32, TC_SHAPE(2), 1, -5);
        TEST_OP(g, "Gather", GPU_INPUT(g, 5, 4), indices);
        gpu_session s = gpu_open(g, "cuda", NULL);
        run_and_check(&s);
        ((int32_t *)indices->tensor.data)[1] = -6;
        cr_assert_eq(gpu_run(&s), TERCEL_ERROR_INVALID);
        cr_assert(strstr(tercel_last_error(), "index -6 of a gather"), "%s", tercel_last_error());
        ((int32_t *)indices->tensor.data)[1] = 4;
        run_and_check(&s);
        gpu_close(&s);
    }
}

static bool fails_with(tc_status status, const char *text) {
    return status == TERCEL_ERROR_DEVICE && strstr(tercel_last_error(), text);
}

Test(runtime, a_sticky_error_at_any_call_says_that_the_process_must_restart) {
    TEST_CASE(g) {
        caller_network(g, 1);
        int64_t nth = 0;
        while (gpu_counters().injected_failures == nth++) {
            gpu_session s = {g};
            rig.fail_call(NULL, nth, ILLEGAL_ADDRESS);
            tc_status status = gpu_try_open(&s, "cuda", NULL);
            for (int run = 0; run < 2 && s.context; run++) status = gpu_run(&s);
            /* An error in the last calls of a run is not seen until the next. */
            if (status == TERCEL_OK && gpu_counters().injected_failures == nth)
                status = gpu_run(&s);
            cr_assert(gpu_counters().injected_failures < nth ||
                          fails_with(status, "process restarts"),
                      "call %lld: %s", (long long)nth, tercel_last_error());
            rig.fail_call(NULL, 0, 0);
            gpu_close(&s);
        }
        cr_assert_gt(nth, 100);
    }
}

static bool refuses_without_calling_cuda(gpu_session *s) {
    tercel_context *context;
    const int64_t calls = gpu_counters().calls, bytes = gpu_counters().device_bytes;
    const bool refused = fails_with(gpu_run(s), "fork()") &&
                         fails_with(tercel_context_create(s->model, NULL, &context), "fork()") &&
                         fails_with(gpu_try_open(&(gpu_session){s->g}, "cuda", NULL), "fork()");
    gpu_close(s);
    return refused && gpu_counters().calls == calls && gpu_counters().device_bytes == bytes;
}

Test(runtime, use_after_fork_is_refused) {
    TEST_CASE(g) {
        caller_network(g, 1);
        gpu_session s = gpu_open(g, "cuda", NULL);
        run_and_check(&s);
        const pid_t child = fork();
        if (child == 0) _exit(!refuses_without_calling_cuda(&s));
        int status = -1;
        cr_assert(waitpid(child, &status, 0) == child && status == 0);
        run_and_check(&s);
        gpu_close(&s);
    }
}

static void expect_counts(const gpu_session *s, const test_ledger *ledger) {
    cr_assert_eq(tercel_model_memory(s->model, TERCEL_DEVICE), (size_t)gpu_counters().device_bytes);
    cr_assert_eq(tercel_model_memory(s->model, TERCEL_HOST),
                 ledger->bytes + (size_t)gpu_counters().pinned_bytes);
}

Test(runtime, device_memory_is_counted_and_held_to_its_limit) {
    TEST_CASE(g) {
        test_ledger ledger = {0};
        const tercel_allocator allocator = test_ledger_allocator(&ledger);
        const tercel_limits limits = {TERCEL_INIT(tercel_limits), .device_bytes = 1 << 19};
        tc_tensor *x = caller_network(g, 2000);
        g->options.allocator = &allocator, g->options.limits = &limits;
        gpu_session s = gpu_open(g, "cuda", NULL);
        cr_assert_eq(gpu_run(&s), TERCEL_ERROR_LIMIT);
        cr_assert(strstr(tercel_last_error(), "of device memory"), "%s", tercel_last_error());
        expect_counts(&s, &ledger);
        x->shape.dims[0] = 1;
        run_and_check(&s);
        expect_counts(&s, &ledger);
        cr_assert_gt(gpu_counters().device_bytes, 0);
        cr_assert_leq(tercel_model_peak_memory(s.model, TERCEL_DEVICE), limits.device_bytes);
        gpu_close(&s);
    }
}

/* Loads, and runs twice so that a graph is replayed, while some call is to fail. */
static void survive_failure(test_graph *g, const tc_tensor *expected, int64_t nth) {
    gpu_session s = {g};
    tc_status status = gpu_try_open(&s, "cuda", NULL);
    for (int run = 0; run < 2 && status == TERCEL_OK; run++) status = gpu_run(&s);
    rig.fail_call(NULL, 0, 0);
    cr_assert(status == TERCEL_OK || status == TERCEL_ERROR_MEMORY || status == TERCEL_ERROR_DEVICE,
              "call %lld: %s", (long long)nth, tercel_last_error());
    if (s.context) {
        if (status != TERCEL_OK) OK(gpu_run(&s));
        gpu_expect_output(&s, expected);
        cr_assert_eq(tercel_model_memory(s.model, TERCEL_DEVICE),
                     (size_t)gpu_counters().device_bytes);
    }
    gpu_close(&s);
    const sim_counters after = gpu_counters();
    cr_assert(after.device_bytes == 0 && after.pinned_bytes == 0 && after.live_objects == 0,
              "failing call %lld leaks", (long long)nth);
    cr_assert_eq(after.refusals, 0, "after failing call %lld", (long long)nth);
}

Test(runtime, every_call_and_every_host_allocation_may_fail) {
    TEST_CASE(g) {
        test_detector_of(g, 2);
        const tc_tensor *expected = test_run_reference(g).outputs;
        cr_assert_gt(tc_count(expected), 0);
        test_ledger ledger = {0};
        const tercel_allocator allocator = test_ledger_allocator(&ledger);
        g->options.allocator = &allocator;
        int64_t nth = 0;
        while (gpu_counters().injected_failures == nth++) {
            rig.fail_call(NULL, nth, nth % 2 ? OUT_OF_MEMORY : UNKNOWN_ERROR);
            survive_failure(g, expected, nth);
            cr_assert_eq(ledger.bytes, 0, "failing call %lld leaks", (long long)nth);
        }
        cr_assert_gt(nth, 100);
        cr_log_info("%lld calls", (long long)nth - 2);
        for (nth = 1; ledger.calls >= ledger.failing_call; nth++) {
            ledger = (test_ledger){.failing_call = nth};
            survive_failure(g, expected, nth);
            cr_assert_eq(ledger.bytes, 0, "failing allocation %lld leaks", (long long)nth);
        }
        cr_assert_gt(nth, 20);
        cr_log_info("%lld allocations", (long long)nth - 2);
    }
}
