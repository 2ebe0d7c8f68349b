/* Contests between kernels that the test plants. Each calls the backend's own elementwise kernel,
 * as often as its script says and with its script's flaw. */
#include "tests/cuda/caller.h"

#include "engine/api/handles.h"
#include "engine/tuning/table.h"

#include <math.h>
#include <string.h>
#include <unistd.h>

TestSuite(contests, .init = gpu_require_simulated);

typedef enum flaw {
    SOUND,
    SKIPS_AN_ELEMENT,
    HAS_ONE_WRONG,
    WRITES_BEFORE_OUTPUT,
    WRITES_AFTER_OUTPUT,
    WRITES_BEFORE_WORKSPACE,
    WRITES_AFTER_WORKSPACE,
    FLAWS
} flaw;

typedef struct way {
    double estimate;
    int launches; /* which is its time on the simulated GPU */
    flaw flaw;
} way;

/* The ways are the variants of the kernel on trial, and then those of the usual one. */
enum { VARIANTS = 6, USUAL = VARIANTS, WAYS = USUAL + 4, WORKSPACE_BYTES = 256 };

static way script[WAYS];
static struct {
    int last_run; /* its place in the script */
    int contests, warnings;
} seen;
static useconds_t next_delay;

typedef struct wrapper {
    const tc_kernel *kernel;
    const void *state;
    int place;
} wrapper;

static tc_status prepare_way(tc_setup *setup, int place) {
    enum { PLANTED = 2 };
    const tc_kernel *candidates[TC_MOST_CANDIDATES], **own = candidates + PLANTED;
    cr_assert_gt(tc_find_candidates(setup->queue->device, setup->operands.node, candidates),
                 PLANTED);
    while ((*own)->flags & TC_ON_TRIAL) own++;
    setup->variant = 0;
    if ((*own)->prepare) TC_TRY((*own)->prepare(setup));
    wrapper *w;
    TC_NEW(w, setup->pool, 1);
    *w = (wrapper){.kernel = *own, .state = setup->state, .place = place};
    setup->state = w;
    setup->workspace_bytes = WORKSPACE_BYTES;
    setup->may_overwrite = NULL;
    usleep(next_delay);
    next_delay = 0;
    return TERCEL_OK;
}

static tc_status prepare_usual(tc_setup *setup) {
    return prepare_way(setup, USUAL + (int)setup->variant);
}

static tc_status prepare_variant(tc_setup *setup) {
    return prepare_way(setup, (int)setup->variant);
}

static tc_status copy_element(const tc_launch *launch, float *target, const float *source) {
    return launch->queue->device->backend->copy(launch->queue, target, source, sizeof *target);
}

static tc_status run_way(const tc_launch *launch) {
    const wrapper *w = launch->state;
    const way *it = &script[seen.last_run = w->place];
    float *first = launch->operands.outputs[0]->data, *workspace = launch->workspace;
    float *last = first + tc_count(launch->operands.outputs[0]) - 1;
    tc_launch inner = *launch;
    inner.state = w->state;
    if (it->flaw == SKIPS_AN_ELEMENT) TC_TRY(copy_element(launch, workspace, last));
    for (int i = 0; i < it->launches; i++) TC_TRY(w->kernel->run(&inner));
    switch (it->flaw) {
    case SKIPS_AN_ELEMENT: return copy_element(launch, last, workspace);
    case HAS_ONE_WRONG: return copy_element(launch, last, last - 1);
    case WRITES_BEFORE_OUTPUT: return copy_element(launch, first - 1, first);
    case WRITES_AFTER_OUTPUT: return copy_element(launch, last + 1, first);
    case WRITES_BEFORE_WORKSPACE: return copy_element(launch, workspace - 1, first);
    case WRITES_AFTER_WORKSPACE:
        return copy_element(launch, workspace + WORKSPACE_BYTES / sizeof *workspace, first);
    default: return TERCEL_OK;
    }
}

static double estimate_usual(const tc_device *device TC_UNUSED, const tc_node *node TC_UNUSED,
                             unsigned variant TC_UNUSED) {
    return script[USUAL].estimate;
}

static double estimate_variant(const tc_device *device TC_UNUSED, const tc_node *node TC_UNUSED,
                               unsigned variant) {
    return script[variant].launches ? script[variant].estimate : INFINITY;
}

static tc_kernel planted[] = {TC_KERNEL(TC_PRIM_Elementwise, "usual", .prepare = prepare_usual,
                                        .run = run_way, .estimate = estimate_usual),
                              TC_KERNEL(TC_PRIM_Elementwise, "rival", .flags = TC_ON_TRIAL,
                                        .prepare = prepare_variant, .run = run_way,
                                        .variants = VARIANTS, .estimate = estimate_variant),
                              {0}};

#define SCRIPT(...) memcpy(script, (way[WAYS]){__VA_ARGS__}, sizeof script)

static void listen_to_log(void *user TC_UNUSED, tercel_log_level level, const char *message) {
    seen.contests += strstr(message, "timed ") && strstr(message, "; usual 0;");
    seen.warnings += level == TERCEL_LOG_WARNING && strstr(message, "'rival' is passed over");
}

/* The cost model decides on a simulated GPU, and the clock on a card. */
typedef enum judge { BY_ESTIMATES, BY_TIMES } judge;

static gpu_session open_with_planted(test_graph *g, judge by) {
    g->options.log = listen_to_log;
    const gpu_session s = gpu_open(g, "cuda", NULL);
    tc_device *device = s.model->devices.main;
    size_t count = 0;
    while (device->kernels[count]) count++;
    const tc_kernel **lists = test_allocate(g, count + 2, sizeof *lists);
    lists[0] = planted;
    memcpy(lists + 1, device->kernels, count * sizeof *lists);
    device->kernels = lists;
    device->info.simulated = by == BY_ESTIMATES;
    memset(&seen, 0, sizeof seen);
    return s;
}

/* Gives the place in the script of the way that the last step takes. */
static int run_and_close(gpu_session s) {
    OK(gpu_run(&s));
    gpu_expect_output(&s, test_run_reference(s.g).outputs);
    gpu_close(&s);
    return seen.last_run;
}

static int winner(test_graph *g, judge by) {
    return run_and_close(open_with_planted(g, by));
}

static void add_node(test_graph *g, int64_t length) {
    test_output(g, TEST_OP(g, "Tanh", GPU_INPUT(g, length)));
}

/* The sound variant runs first, so the others meet an output that has held the right answer. */
Test(contests, a_flawed_kernel_loses_however_fast_it_is) {
    TEST_CASES(g, FLAWS) {
        const flaw its_flaw = test_case;
        add_node(g, 5003);
        SCRIPT({1, 2}, {2, 1, its_flaw}, [USUAL] = {9, 3});
        cr_assert_eq(winner(g, BY_TIMES), its_flaw ? 0 : 1, "flaw %d", its_flaw);
        cr_assert_eq(seen.warnings, its_flaw != SOUND, "flaw %d", its_flaw);
        SCRIPT({1, 1, its_flaw}, [USUAL] = {9, 3});
        cr_assert_eq(winner(g, BY_ESTIMATES), its_flaw ? USUAL : 0, "flaw %d", its_flaw);
        g->options.disable = "library-kernels";
        cr_assert_eq(winner(g, BY_TIMES), its_flaw ? USUAL : 0, "flaw %d", its_flaw);
    }
}

/* As in a detector's table, where boxes are hundreds of times as large as scores. */
Test(contests, large_numbers_do_not_hide_an_error_among_small_ones) {
    TEST_CASES(g, 2) {
        const tc_shape factors = test_case ? TC_SHAPE(3, 1) : TC_SHAPE(1, 3);
        test_value *x = test_case ? GPU_INPUT(g, 3, 100) : GPU_INPUT(g, 100, 3);
        TEST_OP(g, "Mul", x, TEST_CONSTANT(g, TERCEL_FLOAT32, factors, 1e6, 1, 1));
        SCRIPT({1, 1, HAS_ONE_WRONG}, {2, 1}, [USUAL] = {9, 3});
        cr_assert_eq(winner(g, BY_TIMES), 1, "case %d", test_case);
    }
}

Test(contests, a_card_times_the_four_likeliest_and_tune_times_all) {
    TEST_CASE(g) {
        add_node(g, 100);
        SCRIPT({5, 1}, {4, 3}, {3, 2}, {2, 4}, {1, 5}, [USUAL] = {9, 6});
        cr_assert_eq(winner(g, BY_ESTIMATES), 4);
        cr_assert_eq(seen.contests, 0);
        cr_assert_eq(winner(g, BY_TIMES), 2);
        cr_assert_eq(seen.contests, 1);
        g->options.tune = true;
        cr_assert_eq(winner(g, BY_TIMES), 0);
        g->options.disable = "tuning";
        cr_assert_eq(winner(g, BY_TIMES), USUAL);
        cr_assert_eq(seen.contests, 0);
    }
}

Test(contests, a_card_times_the_usual_kernels_runners_up_unless_it_is_far_behind) {
    TEST_CASE(g) {
        add_node(g, 100);
        planted[0].variants = 4;
        planted[0].runners_up = 2;
        SCRIPT({1, 9}, [USUAL] = {9, 12}, {9, 13}, {9, 7}, {9, 5});
        cr_assert_eq(winner(g, BY_TIMES), USUAL + 2);
        script[0].launches = 3;
        script[USUAL + 2].launches = 2;
        cr_assert_eq(winner(g, BY_TIMES), 0);
        script[USUAL + 3].launches = 1;
        g->options.tune = true;
        cr_assert_eq(winner(g, BY_TIMES), USUAL + 3);
    }
}

Test(contests, the_usual_kernel_stays_unless_it_is_beaten_or_barred) {
    TEST_CASE(g) {
        add_node(g, 100);
        SCRIPT({1, 3}, [USUAL] = {9, 2});
        cr_assert_eq(winner(g, BY_TIMES), USUAL);
        g->options.disable = "library-kernels";
        cr_assert_eq(winner(g, BY_TIMES), 0);
    }
}

static char cache[] = "/tmp/tercel-tuning-XXXXXX";

static void make_cache(void) {
    cr_assert_eq(close(mkstemp(cache)), 0);
}

static void remove_cache(void) {
    unlink(cache);
}

Test(contests, a_choice_stands_until_tune_makes_a_thorough_one, .init = make_cache,
     .fini = remove_cache) {
    TEST_CASE(g) {
        add_node(g, 100);
        g->options.tuning_cache = cache;
        for (int thorough = 0; thorough < 2; thorough++) {
            SCRIPT({1, 1 + thorough}, {1, 2 - thorough}, [USUAL] = {9, 3});
            g->options.tune = thorough;
            cr_assert_eq(winner(g, BY_TIMES), thorough);
            cr_assert_eq(seen.contests, 1);
            SCRIPT({1, 9}, {1, 9}, [USUAL] = {9, 1});
            cr_assert_eq(winner(g, BY_TIMES), thorough);
            cr_assert_eq(seen.contests, 0);
        }
        g->options.tune = false;
        cr_assert_eq(winner(g, BY_TIMES), 1);
        SCRIPT({1, 1}, [USUAL] = {9, 3});
        cr_assert_eq(winner(g, BY_TIMES), USUAL, "the variant that was chosen no longer fits");
    }
}

/* So that the test need not wait three seconds, most of them are spent beforehand. */
static int contests_held(test_graph *g, double spent_ms, useconds_t delay) {
    const gpu_session s = open_with_planted(g, BY_TIMES);
    tc_tuning_spend(s.model->devices.tuning, spent_ms);
    next_delay = delay;
    run_and_close(s);
    return seen.contests;
}

Test(contests, they_end_within_three_seconds_and_the_next_load_goes_on, .init = make_cache,
     .fini = remove_cache) {
    TEST_CASE(g) {
        for (int i = 0; i < 3; i++) add_node(g, 100 + i);
        SCRIPT({1, 1}, [USUAL] = {9, 2});
        g->options.tuning_cache = cache;
        cr_assert_eq(contests_held(g, 3000, 0), 0);
        cr_assert_eq(contests_held(g, 2700, 300000), 1);
        cr_assert_eq(contests_held(g, 0, 0), 2);
        cr_assert_eq(contests_held(g, 0, 0), 0);
        g->options.tune = true;
        cr_assert_eq(contests_held(g, 3000, 0), 3);
    }
}

Test(contests, one_that_lacks_memory_is_left_to_a_later_load, .init = make_cache,
     .fini = remove_cache) {
    TEST_CASE(g) {
        enum { LENGTH = 16 << 10 };
        add_node(g, LENGTH);
        SCRIPT({1, 1}, [USUAL] = {9, 2});
        g->options.tuning_cache = cache;
        /* The run needs two tensors, and a contest three. */
        rig.set_memory_limit(3 * LENGTH * sizeof(float));
        cr_assert_eq(winner(g, BY_TIMES), USUAL);
        rig.set_memory_limit(INT32_MAX);
        cr_assert_eq(winner(g, BY_TIMES), 0);
    }
}
