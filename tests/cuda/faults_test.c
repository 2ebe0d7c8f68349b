/* Which call reports bad data that a kernel has found. These run on a real GPU too. */
#include "tests/cuda/caller.h"

#include <string.h>

TestSuite(faults, .init = caller_start);

enum { GOOD_INDEX = 1, BAD_INDEX = 9, OTHER_BAD_INDEX = 7 };

/* A Gather from five rows, on the caller's stream. */
typedef struct lookup {
    gpu_session s;
    caller_buffers buffers;
    void *stream;
    int32_t *indices; /* on the device: each number at its own place */
} lookup;

static lookup open_lookup(test_graph *g) {
    static const int32_t numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9};
    TEST_OP(g, "Gather", test_constant(g, TERCEL_FLOAT32, TC_SHAPE(5, 4), -1, 1),
            TEST_INPUT(g, TERCEL_INT32, TC_SHAPE(2), GOOD_INDEX, 2));
    lookup l = {.buffers = caller_allocate(g), .stream = caller_stream(NON_BLOCKING)};
    OK(driver.allocate((void **)&l.indices, sizeof numbers));
    OK(driver.copy(l.indices, numbers, sizeof numbers, l.stream));
    l.s = gpu_open(g, "cuda", l.stream);
    caller_bind(&l.s, &l.buffers);
    OK(tercel_context_run(l.s.context)); /* so later runs replay a CUDA graph */
    OK(tercel_context_wait(l.s.context));
    return l;
}

static void set_index(const lookup *l, int index) {
    OK(driver.copy(l->buffers.input, l->indices + index, sizeof *l->indices, l->stream));
}

static tercel_status queue_run(const lookup *l, int index) {
    set_index(l, index);
    caller_bind(&l->s, &l->buffers);
    return tercel_context_run(l->s.context);
}

/* An output on the host makes a run wait. */
static tercel_status complete_run(const lookup *l, int index) {
    set_index(l, index);
    OK(tercel_context_bind_output(l->s.context, tercel_model_output(l->s.model, 0)->name,
                                  TERCEL_HOST, NULL, 0));
    return tercel_context_run(l->s.context);
}

static void expect_fault(tercel_status status, const char *text) {
    cr_assert_eq(status, TERCEL_ERROR_INVALID);
    cr_assert(strstr(tercel_last_error(), text), "%s", tercel_last_error());
}

Test(faults, a_queued_run_has_its_status_from_the_wait) {
    TEST_CASE(g) {
        lookup l = open_lookup(g);
        OK(queue_run(&l, BAD_INDEX));
        OK(driver.wait(l.stream));
        OK(queue_run(&l, GOOD_INDEX));
        caller_expect(g, l.buffers.output, l.stream);
        OK(tercel_context_prepare(l.s.context));
        expect_fault(tercel_context_wait(l.s.context), "only queued: index 9");
        OK(tercel_context_wait(l.s.context));
        gpu_close(&l.s);
    }
}

Test(faults, a_run_that_waits_behind_a_queued_one_gets_only_its_own) {
    TEST_CASE(g) {
        lookup l = open_lookup(g);
        caller_delay(l.stream);
        OK(queue_run(&l, BAD_INDEX));
        OK(complete_run(&l, GOOD_INDEX));
        gpu_expect_output(&l.s, test_run_reference(g).outputs);
        expect_fault(tercel_context_wait(l.s.context), "index 9");

        caller_delay(l.stream);
        OK(queue_run(&l, BAD_INDEX));
        expect_fault(complete_run(&l, OTHER_BAD_INDEX), "index 7");
        expect_fault(tercel_context_wait(l.s.context), "index 9");

        OK(queue_run(&l, GOOD_INDEX));
        expect_fault(complete_run(&l, OTHER_BAD_INDEX), "index 7");
        OK(tercel_context_wait(l.s.context));
        gpu_close(&l.s);
    }
}

Test(faults, a_run_that_is_refused_does_not_lose_the_fault_of_a_queued_one) {
    TEST_CASE(g) {
        lookup l = open_lookup(g);
        tercel_cancel_flag flag = {0};
        OK(queue_run(&l, BAD_INDEX));
        tercel_cancel_flag_set(&flag, true);
        tercel_context_set_cancel_flag(l.s.context, &flag);
        cr_assert_eq(queue_run(&l, GOOD_INDEX), TERCEL_ERROR_CANCELLED);
        expect_fault(tercel_context_wait(l.s.context), "index 9");
        gpu_close(&l.s);
    }
}

Test(faults, the_callers_graph_has_a_status_of_its_own) {
    TEST_CASE(g) {
        lookup l = open_lookup(g);
        OK(driver.begin_capture(l.stream, CAPTURE_GLOBAL));
        OK(tercel_context_run(l.s.context));
        void *graph = caller_end_capture(l.stream);
        set_index(&l, BAD_INDEX);
        OK(driver.launch(graph, l.stream));
        OK(complete_run(&l, GOOD_INDEX));
        OK(tercel_context_wait(l.s.context));
        expect_fault(tercel_context_graph_status(l.s.context), "caller's graph: index 9");
        OK(driver.launch(graph, l.stream));
        OK(driver.wait(l.stream));
        OK(tercel_context_graph_status(l.s.context));
        OK(driver.destroy_instance(graph));
        gpu_close(&l.s);
    }
}
