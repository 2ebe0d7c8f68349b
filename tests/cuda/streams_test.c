/* Device pointers, and the order of our work and the caller's. These run on a real GPU too. */
#include "tests/cuda/caller.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>

TestSuite(streams, .init = caller_start);

/* With both libraries, our own kernels, and the clearing of memory that a scatter does. */
Test(streams, a_repeated_run_is_replayed_from_a_graph) {
    TEST_CASE(g) {
        test_value *x = GPU_INPUT(g, 1, 4, 3, 3);
        test_value *y = gpu_conv(g, TEST_OP(g, "Exp", gpu_conv(g, x, 4, 4, 3, 1)), 4, 20, 1, 1);
        TEST_OP(g, "ScatterElements", y, TEST_INPUT(g, TERCEL_INT64, TC_SHAPE(1, 1, 1, 1), 0),
                GPU_INPUT(g, 1, 1, 1, 1));
        gpu_session s = gpu_open(g, "cuda", NULL);
        OK(gpu_run(&s));
        *(float *)x->tensor.data += 1;
        OK(gpu_run(&s));
        gpu_expect_output(&s, test_run_reference(g).outputs);
        const tercel_plan_info *plan;
        OK(tercel_context_plan(s.context, &plan));
        cr_assert(plan->graph_launches == 1 && plan->direct_steps == 0);
        gpu_close(&s);
    }
}

static caller_buffers network_with_buffers(test_graph *g) {
    caller_network(g, 2);
    return caller_allocate(g);
}

static void follow_changes(test_graph *g, caller_buffers buffers, void *ours, void *callers) {
    gpu_session s = gpu_open(g, "cuda", ours);
    caller_bind(&s, &buffers);
    for (int run = 0; run < 3; run++) {
        caller_change_input(g, &buffers, callers);
        OK(tercel_context_run(s.context));
        caller_expect(g, buffers.output, callers);
    }
    gpu_close(&s);
}

Test(streams, a_run_takes_its_place_in_the_callers_stream) {
    void *stream = caller_stream(NON_BLOCKING);
    TEST_CASE(g) follow_changes(g, network_with_buffers(g), stream, stream);
}

Test(streams, without_a_stream_a_run_follows_the_default_one) {
    TEST_CASE(g) follow_changes(g, network_with_buffers(g), NULL, DEFAULT_STREAM);
}

Test(streams, without_a_stream_a_run_follows_blocking_ones) {
    TEST_CASE(g) follow_changes(g, network_with_buffers(g), NULL, caller_stream(BLOCKING));
}

Test(streams, a_run_follows_the_default_stream_of_the_callers_own_context) {
    TEST_CASE(g) {
        const caller_buffers of_primary = network_with_buffers(g);
        OK(driver.create_context(&(void *){0}, 0, 0));
        follow_changes(g, of_primary, NULL, DEFAULT_STREAM);
    }
}

Test(streams, an_output_is_not_overwritten_while_the_default_stream_reads_it) {
    TEST_CASE(g) {
        const tc_tensor *x = caller_network(g, 2);
        const caller_buffers buffers = caller_allocate(g), saved = caller_allocate(g);
        gpu_session s = gpu_open(g, "cuda", NULL);
        caller_bind(&s, &buffers);
        OK(gpu_run(&s)); /* with the input on the host */
        caller_delay(DEFAULT_STREAM);
        OK(driver.copy(saved.output, buffers.output, saved.output_bytes, DEFAULT_STREAM));
        const float first = *(float *)x->data;
        *(float *)x->data = 5;
        OK(gpu_run(&s));
        *(float *)x->data = first;
        caller_expect(g, saved.output, DEFAULT_STREAM);
        gpu_close(&s);
    }
}

/* ---- The driver's contexts ------------------------------------------------------------------- */

static void *current_context(void) {
    void *context;
    OK(driver.get_context(&context));
    return context;
}

/* Goes through every way into the backend, failures and frees included. */
static void expect_context_to_stay(test_graph *g) {
    void *before = current_context();
    tc_tensor *x = caller_network(g, 40);
    g->options.plan_cache_size = 1;
    gpu_session s = gpu_open(g, "cuda", NULL);
    cr_assert_eq(current_context(), before, "after loading");
    for (x->shape.dims[0] = 1; x->shape.dims[0] <= 40; x->shape.dims[0] += 39) {
        OK(gpu_run(&s));
        gpu_expect_output(&s, test_run_reference(g).outputs);
        OK(tercel_context_prepare(s.context));
        tercel_context_trim(s.context);
        cr_assert_eq(current_context(), before, "after a run");
    }
    x->shape = TC_SHAPE(1, 3, 3, 3);
    cr_assert_neq(gpu_run(&s), TERCEL_OK);
    cr_assert_eq(current_context(), before, "after a failure");
    gpu_close(&s);
    cr_assert_eq(current_context(), before, "after freeing");
}

Test(streams, the_callers_stack_of_contexts_stays) {
    void *below = current_context();
    OK(driver.create_context(&(void *){0}, 0, 0));
    TEST_CASE(g) expect_context_to_stay(g);
    OK(driver.pop_context(&(void *){0}));
    cr_assert_eq(current_context(), below);
}

Test(streams, a_thread_without_a_context_is_left_without) {
    OK(driver.set_context(NULL));
    cr_assert_null(current_context());
    TEST_CASE(g) expect_context_to_stay(g);
}

Test(streams, a_stream_of_the_callers_own_context_is_refused) {
    TEST_CASE(g) {
        caller_network(g, 1);
        OK(driver.create_context(&(void *){0}, 0, 0));
        gpu_session s = {g};
        cr_assert_eq(gpu_try_open(&s, "cuda", caller_stream(BLOCKING)), TERCEL_ERROR_ARGUMENT);
        cr_assert(strstr(tercel_last_error(), "primary context"), "%s", tercel_last_error());
        gpu_close(&s);
    }
}

/* ---- Contexts side by side ------------------------------------------------------------------- */

typedef struct worker {
    gpu_session session;
    tc_status status;
    char message[TC_MESSAGE_BYTES];
} worker;

/* Each round records a graph and frees memory, while the other threads do the same. */
static void *come_and_go(void *argument) {
    worker *w = argument;
    gpu_session *s = &w->session;
    for (int round = 0; round < 6 && w->status == TERCEL_OK; round++) {
        tercel_context_free(s->context);
        w->status = tercel_context_create(s->model, NULL, &s->context);
        for (int run = 0; run < 3 && w->status == TERCEL_OK; run++) w->status = gpu_run(s);
    }
    snprintf(w->message, sizeof w->message, "%s", tercel_last_error());
    return NULL;
}

Test(streams, contexts_come_run_and_go_side_by_side) {
    TEST_CASE(g) {
        caller_network(g, 2);
        gpu_session shared = gpu_open(g, "cuda", NULL);
        worker workers[4];
        pthread_t threads[TC_COUNT(workers)];
        for (size_t i = 0; i < TC_COUNT(workers); i++) {
            workers[i] = (worker){.session = {g, shared.model}};
            OK(pthread_create(&threads[i], NULL, come_and_go, &workers[i]));
        }
        for (size_t i = 0; i < TC_COUNT(workers); i++) OK(pthread_join(threads[i], NULL));
        for (worker *w = workers; w < workers + TC_COUNT(workers); w++) {
            cr_assert_eq(w->status, TERCEL_OK, "%s", w->message);
            gpu_expect_output(&w->session, test_run_reference(g).outputs);
            tercel_context_free(w->session.context);
        }
        gpu_close(&shared);
    }
}
