/* Threads, forks, cancelling and freeing, around an operator of the test's that acts mid-run. */
#include "engine/base/poison.h"
#include "tercel/plugin.h"
#include "tests/engine/session.h"
#include "tests/support/ledger.h"

#include <dirent.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

TestSuite(lifetime, .timeout = 120);

/* What test.Act does while it runs, before it gives its input plus one. */
static void (*action)(const tercel_call *call);

static tercel_status infer_act(tercel_call *call) {
    *call->outputs[0] = (tercel_result){.type = TERCEL_FLOAT32};
    return TERCEL_OK;
}

static tercel_status run_act(const tercel_call *call) {
    if (action) action(call);
    *(float *)call->outputs[0]->data = *(const float *)call->inputs[0]->data + 1;
    return TERCEL_OK;
}

static tercel_registry *describe_actor(test_graph *g) {
    const tercel_operator_spec act = {TERCEL_INIT(tercel_operator_spec),
                                      .domain = "test",
                                      .name = "Act",
                                      .min_inputs = 1,
                                      .infer = infer_act,
                                      .run_cpu = run_act};
    tercel_registry *registry;
    OK(tercel_registry_create(g->options.allocator, &registry));
    OK(tercel_registry_add(registry, &act));
    TEST_OP(g, "test.Act", free_input(g));
    g->options.registry = registry;
    return registry;
}

static session open_actor(test_graph *g, size_t threads) {
    tercel_registry *registry = describe_actor(g);
    g->options.threads = threads;
    const session s = open_session(g);
    tercel_registry_free(registry);
    return s;
}

static tercel_status act(session s) {
    static const float one = 1;
    const tercel_status status = feed_floats(s, 0, 1, &one);
    return status ? status : tercel_context_run(s.context);
}

static bool acts(session s) {
    return act(s) == TERCEL_OK && *floats(s, 0) == 2;
}

static void *act_on_thread(void *s) {
    return acts(*(session *)s) ? s : NULL;
}

static void expect_success(pthread_t thread) {
    void *succeeded;
    cr_assert(pthread_join(thread, &succeeded) == 0 && succeeded);
}

static void expect_child_success(pid_t child) {
    int status = -1;
    cr_assert(waitpid(child, &status, 0) == child && status == 0, "status %d", status);
}

/* ---- Threads ---- */

static size_t count_threads(void) {
    DIR *tasks = opendir("/proc/self/task");
    size_t count = 0;
    for (const struct dirent *task; (task = readdir(tasks));) count += task->d_name[0] != '.';
    closedir(tasks);
    return count;
}

static void wait_for_all(const void *barrier, size_t thread, int64_t begin, int64_t end) {
    (void)thread, (void)begin, (void)end;
    pthread_barrier_wait((pthread_barrier_t *)barrier);
}

/* It returns only if every thread takes part. */
static void meet(const tercel_call *call) {
    pthread_barrier_t barrier;
    pthread_barrier_init(&barrier, NULL, (unsigned)call->threads);
    call->parallel(call, (int64_t)call->threads, 1e6, wait_for_all, &barrier);
    pthread_barrier_destroy(&barrier);
}

Test(lifetime, contexts_take_turns_with_one_team_and_a_child_starts_its_own,
     .init = test_require_threads_after_fork) {
    TEST_CASE(g) {
        const size_t before = count_threads();
        session all[6] = {open_actor(g, 4)};
        for (size_t i = 1; i < TC_COUNT(all); i++) all[i] = another_session(all[0].model);
        action = meet;
        for (size_t i = 0; i < TC_COUNT(all); i++) cr_assert(acts(all[i]));
        cr_assert_eq(count_threads(), before + 3);
        const pid_t child = fork();
        if (child == 0) alarm(60), _exit(!acts(all[1]));
        expect_child_success(child);
        for (size_t i = 1; i < TC_COUNT(all); i++) tercel_context_free(all[i].context);
        close_session(all[0]);
    }
}

static void count_items(const void *count, size_t thread, int64_t begin, int64_t end) {
    (void)thread;
    *(atomic_long *)count += end - begin;
}

static atomic_long items;

static void count_in_parallel(const tercel_call *call) {
    call->parallel(call, 1000, 1e6, count_items, &items);
}

static void keep_message(void *kept, tercel_log_level level, const char *message) {
    if (level == TERCEL_LOG_WARNING) snprintf(kept, 100, "%s", message);
}

Test(lifetime, a_run_does_without_threads_that_cannot_start) {
    TEST_CASE(g) {
        pthread_attr_t huge_stack;
        pthread_attr_init(&huge_stack);
        cr_assert(pthread_attr_setstacksize(&huge_stack, (size_t)1 << 60) == 0 &&
                  pthread_setattr_default_np(&huge_stack) == 0);
        char warning[100] = "";
        g->options.log = keep_message;
        g->options.log_user = warning;
        const session s = open_actor(g, 4);
        cr_assert_str_eq(warning, "cannot start 4 threads, so runs use 1");
        action = count_in_parallel;
        cr_assert(acts(s) && items == 1000);
        close_session(s);
        pthread_attr_setstacksize(&huge_stack, 8 << 20);
        pthread_setattr_default_np(&huge_stack);
        pthread_attr_destroy(&huge_stack);
    }
}

/* ---- Forks ---- */

static sem_t arrived, may_go_on;

static void pause_once(const tercel_call *call) {
    action = NULL;
    count_in_parallel(call);
    sem_post(&arrived);
    sem_wait(&may_go_on);
}

Test(lifetime, a_context_in_use_is_refused_to_other_threads_but_works_in_a_child,
     .init = test_require_threads_after_fork) {
    TEST_CASE(g) {
        session s = open_actor(g, 2);
        sem_init(&arrived, 0, 0), sem_init(&may_go_on, 0, 0);
        action = pause_once;
        pthread_t thread;
        cr_assert_eq(pthread_create(&thread, NULL, act_on_thread, &s), 0);
        sem_wait(&arrived);
        FAILS(tercel_context_run(s.context), TERCEL_ERROR_ARGUMENT, "each thread needs its own");
        const pid_t child = fork();
        if (child == 0) {
            alarm(60);
            action = meet;
            const bool works = acts(s);
            close_session(s);
            _exit(!works);
        }
        sem_post(&may_go_on);
        expect_child_success(child);
        expect_success(thread);
        close_session(s);
    }
}

/* Hands each of a thread's allocations over to the main thread, and gives it a moment to fork. */
static _Thread_local bool is_slow;

static void *allocate_slowly(void *user, size_t bytes, size_t alignment) {
    (void)user;
    if (is_slow) sem_post(&arrived), usleep(2000);
    void *memory;
    return posix_memalign(&memory, alignment, bytes) ? NULL : memory;
}

static void release(void *user, void *memory) {
    (void)user;
    free(memory);
}

static atomic_bool is_warm;

static bool convolves(session s) {
    static const float zeros[8 * 8 * 8];
    return feed_data(s, 0, TERCEL_FLOAT32, TC_SHAPE(1, 8, 8, 8), zeros) == TERCEL_OK &&
           tercel_context_run(s.context) == TERCEL_OK;
}

static void *warm_up(void *s) {
    is_slow = true;
    const bool succeeded = convolves(*(session *)s);
    is_warm = true;
    sem_post(&arrived);
    return succeeded ? s : NULL;
}

/* AddressSanitizer's own allocator is not safe across a fork. */
Test(lifetime, a_fork_during_a_warm_up_leaves_a_working_child, .disabled = TC_POISONS) {
    TEST_CASE(g) {
        CONV(g, CONV(g, free_input(g), 8, 16, 3), 16, 8, 1);
        g->options.allocator =
            &(tercel_allocator){TERCEL_INIT(tercel_allocator), allocate_slowly, release};
        session s = open_session(g);
        const session other = another_session(s.model);
        sem_init(&arrived, 0, 0);
        pthread_t thread;
        cr_assert_eq(pthread_create(&thread, NULL, warm_up, &s), 0);
        while (sem_wait(&arrived) == 0 && !is_warm) {
            const pid_t child = fork();
            if (child == 0) alarm(30), _exit(!(convolves(other) && convolves(s)));
            expect_child_success(child);
        }
        expect_success(thread);
        tercel_context_free(other.context);
        close_session(s);
    }
}

/* ---- Cancelling ---- */

static tercel_cancel_flag flag;

static void raise_flag(const tercel_call *call) {
    (void)call;
    tercel_cancel_flag_set(&flag, true);
}

Test(lifetime, a_flag_cancels_the_runs_that_watch_it_and_no_other) {
    TEST_CASES(g, 2) {
        g->options.cancel = test_case ? &flag : NULL;
        const session s = open_actor(g, 1);
        if (!test_case) tercel_context_set_cancel_flag(s.context, &flag);
        tercel_cancel_flag_set(&flag, true);
        action = count_in_parallel;
        FAILS(act(s), TERCEL_ERROR_CANCELLED, "was cancelled");
        cr_assert_eq(items, 0);
        tercel_cancel_flag_set(&flag, false);
        action = raise_flag;
        FAILS(act(s), TERCEL_ERROR_CANCELLED, "was cancelled");
        action = NULL;
        tercel_context_set_cancel_flag(s.context, NULL);
        tercel_context_cancel(s.context);
        cr_assert_eq(acts(s), !test_case);
        tercel_cancel_flag_set(&flag, false);
        cr_assert(acts(s));
        close_session(s);
    }
}

static void dawdle(const tercel_call *call) {
    (void)call;
    usleep(60000);
}

Test(lifetime, a_last_step_that_passes_the_time_limit_fails_the_run) {
    TEST_CASE(g) {
        session s = open_actor(g, 1);
        tercel_context_free(s.context);
        const tercel_context_options options = {TERCEL_INIT(tercel_context_options),
                                                .time_limit_ms = 50};
        OK(tercel_context_create(s.model, &options, &s.context));
        action = dawdle;
        FAILS(act(s), TERCEL_ERROR_CANCELLED, "time limit");
        cr_assert_null(result(s, 0));
        close_session(s);
    }
}

/* ---- Freeing ---- */

Test(lifetime, handles_may_be_freed_in_any_order) {
    TEST_CASES(g, 6) {
        test_ledger ledger = {0};
        const tercel_allocator allocator = test_ledger_allocator(&ledger);
        g->options = (tercel_options){TERCEL_INIT(tercel_options), .device = "cpu", .threads = 1,
                                      .allocator = &allocator};
        tercel_registry *registry = describe_actor(g);
        const tercel_string bytes = test_serialize(g);
        char path[] = "/tmp/tercel-XXXXXX";
        const int file = mkstemp(path);
        cr_assert(write(file, bytes.data, bytes.size) == (ssize_t)bytes.size && close(file) == 0);
        tercel_graph *graph;
        tercel_model *model;
        OK(tercel_graph_load(path, &g->options, &graph));
        remove(path);
        OK(tercel_model_from_graph(graph, &g->options, &model));
        const session s = another_session(model);
        const size_t all = ledger.bytes;
        for (int turn = 0; turn < 3; turn++) {
            const int which = (test_case + turn * (1 + test_case / 3)) % 3;
            if (which == 0) tercel_registry_free(registry);
            if (which == 1) tercel_graph_free(graph);
            if (which == 2) tercel_model_free(model);
        }
        cr_assert_eq(ledger.bytes, all);
        cr_assert(acts(s));
        tercel_context_free(s.context);
        cr_assert_eq(ledger.bytes, 0);
    }
}
