/* Models and contexts on the CPU: memory, the plan cache, threads and failures. */
#include "tests/engine/layers.h"
#include "tests/support/ledger.h"

#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { CHANNELS = 16, LARGEST_SIDE = 24 };

/* A network of any input size, with a tuned part, a reference step, and a shape that depends on
 * data. */
typedef struct fixture {
    test_graph *g;
    test_value *x;
    tercel_string file;
    test_ledger ledger;
    size_t host_bytes;
    tercel_model *model;
} fixture;

static void describe(fixture *f, test_graph *g) {
    *f = (fixture){g, image(g, 1, CHANNELS, LARGEST_SIDE, LARGEST_SIDE)};
    f->x->has_no_shape = true;
    test_value *y = TEST_OP(g, "Relu", CONV(g, CONV(g, f->x, CHANNELS, 64, 1), 64, 8, 3));
    test_value *positive = TEST_OP(g, "GatherND", y, TRANSPOSE(g, TEST_OP(g, "NonZero", y), 1, 0));
    TEST_OP(g, "ReduceMean", TEST_OP(g, "Atan", positive));
    f->file = test_serialize(g);
}

static tercel_status load(fixture *f, size_t threads, size_t plans) {
    const tercel_allocator allocator = test_ledger_allocator(&f->ledger);
    const tercel_limits limits = {TERCEL_INIT(tercel_limits), .host_bytes = f->host_bytes};
    const tercel_options options = {TERCEL_INIT(tercel_options), .device = "cpu",
                                    .threads = threads,          .plan_cache_size = plans,
                                    .allocator = &allocator,     .limits = &limits};
    return tercel_model_load_memory(f->file.data, f->file.size, &options, &f->model);
}

static tercel_context *start(fixture *f, size_t threads, size_t plans) {
    tercel_context *context;
    cr_assert_eq(load(f, threads, plans), TERCEL_OK, "%s", tercel_last_error());
    cr_assert_eq(tercel_context_create(f->model, NULL, &context), TERCEL_OK);
    return context;
}

static void finish(fixture *f, tercel_context *context) {
    tercel_context_free(context);
    tercel_model_free(f->model);
    cr_assert_eq(f->ledger.bytes, 0);
}

/* The result, or NaN if the run fails. */
static float run(const fixture *f, tercel_context *context, int64_t side) {
    const int64_t shape[] = {1, CHANNELS, side, side};
    const tercel_tensor x = {TERCEL_INIT(tercel_tensor), TERCEL_FLOAT32, TERCEL_HOST, 4, shape,
                             f->x->tensor.data};
    if (tercel_context_set_input(context, f->x->name, &x) || tercel_context_run(context))
        return NAN;
    return *(const float *)tercel_context_output(context, 0)->data;
}

static long allocations_of_run(fixture *f, tercel_context *context, int64_t side) {
    const long before = f->ledger.calls;
    cr_assert(!isnan(run(f, context, side)), "%s", tercel_last_error());
    return f->ledger.calls - before;
}

Test(runtime, a_repeated_run_allocates_nothing) {
    TEST_CASE(g) {
        fixture f;
        describe(&f, g);
        tercel_context *context = start(&f, 2, 0);
        cr_assert_gt(allocations_of_run(&f, context, LARGEST_SIDE), 0);
        cr_assert_eq(allocations_of_run(&f, context, LARGEST_SIDE), 0);
        cr_assert_gt(allocations_of_run(&f, context, 9), 0);
        cr_assert_eq(allocations_of_run(&f, context, LARGEST_SIDE), 0);
        cr_assert_eq(allocations_of_run(&f, context, 9), 0);
        finish(&f, context);
    }
}

Test(runtime, the_plan_cache_drops_the_least_recent) {
    TEST_CASE(g) {
        fixture f;
        describe(&f, g);
        tercel_context *context = start(&f, 1, 2);
        const int64_t sides[] = {20, 10, 20, 12};
        for (size_t i = 0; i < TC_COUNT(sides); i++) allocations_of_run(&f, context, sides[i]);
        cr_assert_eq(allocations_of_run(&f, context, 20), 0);
        cr_assert_gt(allocations_of_run(&f, context, 10), 0);
        finish(&f, context);
    }
}

static size_t weight_bytes(tercel_context *context) {
    const tercel_plan_info *plan;
    cr_assert_eq(tercel_context_plan(context, &plan), TERCEL_OK);
    return plan->weight_bytes;
}

Test(runtime, new_shapes_and_contexts_share_the_packed_weights) {
    TEST_CASE(g) {
        fixture f;
        describe(&f, g);
        tercel_context *first = start(&f, 1, 0), *second;
        allocations_of_run(&f, first, LARGEST_SIDE);
        const size_t packed = weight_bytes(first);
        cr_assert_gt(packed, sizeof(float) * 64 * 8 * 9);
        cr_assert_eq(tercel_context_create(f.model, NULL, &second), TERCEL_OK);
        allocations_of_run(&f, second, 20);
        cr_assert_eq(weight_bytes(second), packed);
        tercel_context_free(second);
        finish(&f, first);
    }
}

static void expect_counts(const fixture *f) {
    cr_assert_eq(tercel_model_memory(f->model, TERCEL_HOST), f->ledger.bytes);
    cr_assert_eq(tercel_model_peak_memory(f->model, TERCEL_HOST), f->ledger.peak_bytes);
    cr_assert_eq(tercel_model_peak_memory(f->model, TERCEL_DEVICE), 0);
}

Test(runtime, memory_is_counted_as_the_allocator_sees_it) {
    TEST_CASE(g) {
        fixture f;
        describe(&f, g);
        tercel_context *first = start(&f, 1, 2), *second;
        cr_assert_eq(tercel_context_create(f.model, NULL, &second), TERCEL_OK);
        for (int64_t side = 4; side <= LARGEST_SIDE; side += 4) {
            expect_counts(&f);
            allocations_of_run(&f, side % 8 ? first : second, side);
        }
        tercel_context_free(second);
        expect_counts(&f);
        cr_assert_lt(f.ledger.bytes, f.ledger.peak_bytes);
        finish(&f, first);
    }
}

Test(runtime, the_memory_limit_is_never_passed_and_smaller_runs_go_on) {
    TEST_CASE(g) {
        fixture f;
        describe(&f, g);
        tercel_context *context = start(&f, 1, 0);
        const float expected = run(&f, context, 4);
        const size_t enough = f.ledger.peak_bytes;
        allocations_of_run(&f, context, LARGEST_SIDE);
        const size_t plenty = f.ledger.peak_bytes;
        finish(&f, context);
        int refusals = 0;
        for (f.host_bytes = enough; f.host_bytes < plenty; f.host_bytes += plenty / 64) {
            f.ledger = (test_ledger){0};
            context = start(&f, 1, 0);
            if (isnan(run(&f, context, LARGEST_SIDE))) {
                cr_assert_eq(tercel_context_run(context), TERCEL_ERROR_LIMIT);
                cr_assert(strstr(tercel_last_error(), test_format(g, "is %zu", f.host_bytes)));
                cr_assert_eq(run(&f, context, 4), expected, "%s", tercel_last_error());
                refusals++;
            }
            expect_counts(&f);
            cr_assert_leq(f.ledger.peak_bytes, f.host_bytes);
            finish(&f, context);
        }
        cr_assert_gt(refusals, 10);
    }
}

Test(runtime, a_load_past_the_memory_limit_is_refused) {
    TEST_CASE(g) {
        fixture f;
        describe(&f, g);
        tercel_status status;
        for (f.host_bytes = 1; (status = load(&f, 1, 0)) != TERCEL_OK; f.host_bytes += 1000) {
            cr_assert_eq(status, TERCEL_ERROR_LIMIT, "%s", tercel_last_error());
            cr_assert_eq(f.ledger.bytes, 0);
        }
        cr_assert_gt(f.host_bytes, f.file.size);
        finish(&f, NULL);
    }
}

Test(runtime, old_and_new_contexts_work_after_fork, .timeout = 120,
     .init = test_require_threads_after_fork) {
    TEST_CASE(g) {
        fixture f;
        describe(&f, g);
        tercel_context *context = start(&f, 2, 0);
        const float expected = run(&f, context, LARGEST_SIDE);
        const pid_t child = fork();
        if (child == 0) {
            tercel_context *fresh = NULL;
            const bool same = run(&f, context, LARGEST_SIDE) == expected &&
                              tercel_context_create(f.model, NULL, &fresh) == TERCEL_OK &&
                              run(&f, fresh, LARGEST_SIDE) == expected;
            tercel_context_free(fresh);
            tercel_context_free(context);
            _exit(!same);
        }
        int status = -1;
        waitpid(child, &status, 0);
        cr_assert_eq(status, 0);
        finish(&f, context);
    }
}

Test(runtime, the_callers_denormals_survive_a_run) {
    TEST_CASE(g) {
        fixture f;
        describe(&f, g);
        tercel_context *context = start(&f, 1, 0);
        allocations_of_run(&f, context, 8);
        volatile float tiny = 1e-38F;
        tiny /= 100;
        cr_assert(tiny > 0);
        finish(&f, context);
    }
}

Test(runtime, an_output_may_come_back_as_the_input) {
    TEST_CASE(g) {
        test_value *x = TEST_INPUT(g, TERCEL_FLOAT32, TC_SHAPE(2, 2), 1, 2, 3, 4);
        TRANSPOSE(g, x, 1, 0);
        fixture f = {g, x, test_serialize(g)};
        tercel_context *context = start(&f, 1, 0);
        const tercel_tensor first = {TERCEL_INIT(tercel_tensor), TERCEL_FLOAT32, TERCEL_HOST, 2,
                                     x->tensor.shape.dims,       x->tensor.data};
        for (int turn = 0; turn < 2; turn++) {
            cr_assert_eq(tercel_context_set_input(
                             context, x->name, turn ? tercel_context_output(context, 0) : &first),
                         TERCEL_OK);
            cr_assert_eq(tercel_context_run(context), TERCEL_OK);
        }
        cr_assert_arr_eq(tercel_context_output(context, 0)->data, x->tensor.data,
                         tc_bytes(&x->tensor));
        finish(&f, context);
    }
}

Test(runtime, options_from_other_releases_are_read_by_their_size) {
    TEST_CASE(g) {
        fixture f;
        describe(&f, g);
        struct {
            tercel_options known;
            size_t newer;
        } options = {{.struct_size = offsetof(tercel_options, threads),
                      .device = "cpu",
                      .threads = SIZE_MAX}};
        cr_assert_eq(tercel_model_load_memory(f.file.data, f.file.size, &options.known, &f.model),
                     TERCEL_OK);
        tercel_model_free(f.model);
        options.known = (tercel_options){.struct_size = sizeof options};
        options.newer = 1;
        cr_assert_eq(tercel_model_load_memory(f.file.data, f.file.size, &options.known, &f.model),
                     TERCEL_ERROR_ARGUMENT);
        cr_assert(strstr(tercel_last_error(), "newer than Tercel"));
    }
}
