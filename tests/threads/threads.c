/* Eight threads on one model. `make test-threads` runs this under ThreadSanitizer, under which
 * Criterion cannot start. */
#include "tests/support/detector.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define CHECK(condition) check((condition), #condition, __LINE__)

static void check(bool holds, const char *condition, int line) {
    if (holds) return;
    fprintf(stderr, "line %d: %s is false (%s)\n", line, condition, tercel_last_error());
    abort();
}

enum { CLIENTS = 8, REQUESTS = 12, ROUNDS = 2, LARGEST_SIDE = 8 + 3 * REQUESTS };

typedef struct service {
    test_detector detector;
    tercel_limits limits;
    tercel_model *model;
    uint64_t expected[REQUESTS]; /* from one thread, on a model of its own */
    atomic_int arrivals, correct;
} service;

static tercel_status ask(const service *s, tercel_context *context, int request) {
    const float threshold = 0.3F + 0.04F * (float)request;
    return test_detect(&s->detector, context, 8 + 3 * request, LARGEST_SIDE - request, &threshold);
}

/* With few plans, so that the threads keep making them and dropping what they share. */
static void load(service *s, size_t threads) {
    const tercel_options options = {TERCEL_INIT(tercel_options), .device = "cpu",
                                    .threads = threads, .plan_cache_size = 2, .limits = &s->limits};
    const tercel_string file = s->detector.file;
    CHECK(tercel_model_load_memory(file.data, file.size, &options, &s->model) == TERCEL_OK);
}

static void open_service(service *s, test_graph *g, size_t threads) {
    *s = (service){test_detector_of(g, LARGEST_SIDE), {TERCEL_INIT(tercel_limits)}};
    load(s, threads);
    tercel_context *context;
    CHECK(tercel_context_create(s->model, NULL, &context) == TERCEL_OK);
    for (int request = 0; request < REQUESTS; request++) {
        CHECK(ask(s, context, request) == TERCEL_OK);
        s->expected[request] = test_digest_outputs(context);
        CHECK(request == 0 || s->expected[request] != s->expected[request - 1]);
    }
    tercel_context_free(context);
    tercel_model_free(s->model);
    load(s, threads);
}

static void *serve(void *argument) {
    service *s = argument;
    const int first = s->arrivals++ / 2; /* pairs meet on a shape, and the others elsewhere */
    for (int round = 0; round < ROUNDS; round++) {
        tercel_context *context;
        if (tercel_context_create(s->model, NULL, &context) != TERCEL_OK) return NULL;
        for (int i = 0; i < REQUESTS; i++) {
            const int request = (first + 5 * i) % REQUESTS;
            const tercel_plan_info *plan;
            s->correct += ask(s, context, request) == TERCEL_OK &&
                          test_digest_outputs(context) == s->expected[request] &&
                          tercel_context_plan(context, &plan) == TERCEL_OK &&
                          tercel_model_peak_memory(s->model, TERCEL_HOST) > plan->arena_bytes;
        }
        if (first % 2) CHECK(tercel_context_keep_plans(context) == TERCEL_OK);
        tercel_context_free(context);
    }
    return NULL;
}

static void clients_get_the_results_of_one_thread(void) {
    TEST_CASES(g, 2) {
        service s;
        open_service(&s, g, test_case ? 3 : 1);
        pthread_t threads[CLIENTS];
        for (int i = 0; i < CLIENTS; i++) CHECK(pthread_create(&threads[i], NULL, serve, &s) == 0);
        for (int i = 0; i < CLIENTS; i++) pthread_join(threads[i], NULL);
        CHECK(s.correct == CLIENTS * ROUNDS * REQUESTS);
        tercel_model_free(s.model);
    }
}

static void *serve_with_gaps(void *argument) {
    service *s = argument;
    tercel_context *context = NULL;
    while (tercel_context_create(s->model, NULL, &context) != TERCEL_OK) usleep(100);
    for (int request = 0; request < REQUESTS; request++, usleep(100)) {
        const tercel_status status = ask(s, context, request);
        CHECK(status == TERCEL_ERROR_LIMIT ||
              (status == TERCEL_OK && test_digest_outputs(context) == s->expected[request]));
        s->correct += status == TERCEL_OK;
    }
    tercel_context_free(context);
    return NULL;
}

/* There is room for about two of them, so they keep taking each other's idle memory. */
static void clients_that_are_short_of_memory_get_right_results_or_none(void) {
    TEST_CASE(g) {
        service s;
        open_service(&s, g, 2);
        serve_with_gaps(&s);
        s.limits.host_bytes = 2 * tercel_model_peak_memory(s.model, TERCEL_HOST);
        tercel_model_free(s.model);
        load(&s, 2);
        s.correct = 0;
        pthread_t threads[CLIENTS];
        for (int i = 0; i < CLIENTS; i++)
            CHECK(pthread_create(&threads[i], NULL, serve_with_gaps, &s) == 0);
        for (int i = 0; i < CLIENTS; i++) pthread_join(threads[i], NULL);
        CHECK(s.correct > 0);
        CHECK(tercel_model_peak_memory(s.model, TERCEL_HOST) <= s.limits.host_bytes);
        tercel_model_free(s.model);
    }
}

typedef struct heckler {
    tercel_context *context;
    atomic_bool done;
} heckler;

static void *keep_cancelling(void *argument) {
    heckler *h = argument;
    for (; !h->done; usleep(300)) tercel_context_cancel(h->context);
    return NULL;
}

static void a_run_may_be_cancelled_at_any_moment(void) {
    TEST_CASE(g) {
        service s;
        open_service(&s, g, 2);
        heckler h = {0};
        pthread_t thread;
        CHECK(tercel_context_create(s.model, NULL, &h.context) == TERCEL_OK);
        CHECK(pthread_create(&thread, NULL, keep_cancelling, &h) == 0);
        for (int run = 0, cancelled = 0; cancelled < 20; run++) {
            const tercel_status status = ask(&s, h.context, run % REQUESTS);
            cancelled += status == TERCEL_ERROR_CANCELLED;
            CHECK(status == TERCEL_ERROR_CANCELLED ||
                  test_digest_outputs(h.context) == s.expected[run % REQUESTS]);
        }
        h.done = true;
        pthread_join(thread, NULL);
        CHECK(ask(&s, h.context, 0) == TERCEL_OK);
        CHECK(test_digest_outputs(h.context) == s.expected[0]);
        tercel_context_free(h.context);
        tercel_model_free(s.model);
    }
}

int main(void) {
    alarm(600);
    clients_get_the_results_of_one_thread();
    clients_that_are_short_of_memory_get_right_results_or_none();
    a_run_may_be_cancelled_at_any_moment();
    puts("passed");
    return 0;
}
