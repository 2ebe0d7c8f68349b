/* How much memory a context holds, over runs of different sizes. */
#include "engine/base/poison.h"
#include "tests/engine/session.h"
#include "tests/support/ledger.h"

#include <stdio.h>
#include <unistd.h>

enum { MIB = 1 << 20, FLOATS_IN_MIB = MIB / 4 };

static test_value *either(test_graph *g, test_value *condition, test_value *x) {
    test_graph *yes = test_subgraph(g), *no = test_subgraph(g);
    TEST_OP(yes, "Abs", x);
    TEST_OP(no, "Neg", x);
    return TEST_OP_WITH(g, "If",
                        TC_ATTRIBUTES(TEST_GRAPH_ATTRIBUTE("then_branch", yes),
                                      TEST_GRAPH_ATTRIBUTE("else_branch", no)),
                        condition);
}

/* Gives x, or -x if `length` is odd and the condition is false. It has `length` times 2 stages. */
typedef struct chain {
    session s;
    test_ledger ledger;
    tercel_allocator allocator;
    float *x;
    bool condition;
} chain;

static void open_chain(chain *c, test_graph *g, int length, int64_t most_floats) {
    test_value *y = free_input(g), *condition = TEST_INPUT(g, TERCEL_BOOL, TEST_SCALAR, 1);
    for (int i = 0; i < length; i++) y = either(g, condition, TEST_OP(g, "Mul", y, scalar(g, 2)));
    *c = (chain){.x = test_allocate(g, (size_t)most_floats, sizeof(float)), .condition = true};
    c->x[0] = 1;
    c->allocator = test_ledger_allocator(&c->ledger);
    g->options.allocator = &c->allocator;
    c->s = open_session(g);
}

static tercel_status try_chain(chain *c, session s, int64_t count) {
    OK(feed_floats(s, 0, count, c->x) | feed_data(s, 1, TERCEL_BOOL, TEST_SCALAR, &c->condition));
    return tercel_context_run(s.context);
}

/* Gives the number of allocations. */
static long run_chain(chain *c, int64_t count) {
    const long before = c->ledger.calls;
    OK(try_chain(c, c->s, count));
    return c->ledger.calls - before;
}

Test(working_memory, does_not_grow_with_the_number_of_segments) {
    TEST_CASE(g) {
        chain c;
        open_chain(&c, g, 31, FLOATS_IN_MIB);
        run_chain(&c, 1); /* a small run first must not spoil the sharing */
        for (int run = 0; run < 6; run++) {
            c.condition = run % 2;
            const long allocations = run_chain(&c, FLOATS_IN_MIB);
            cr_assert(run < 2 || allocations == 0);
            cr_assert_eq(*floats(c.s, 0), ldexpf(c.condition ? 1 : -1, 31));
        }
        cr_assert_lt(c.ledger.peak_bytes, 8 * (size_t)MIB);
        close_session(c.s);
    }
}

Test(working_memory, does_not_grow_with_the_number_of_sequences) {
    TEST_CASE(g) {
        test_value *y = free_input(g), *last = TEST_CONSTANT(g, TERCEL_INT64, TEST_SCALAR, -1);
        for (int i = 0; i < 11; i++) {
            test_value *pair = TEST_OP(g, "SequenceConstruct", y, TEST_OP(g, "Neg", y));
            y = TEST_OP(g, "SequenceAt", pair, last);
        }
        const session s = open_session(g);
        float *x = test_allocate(g, FLOATS_IN_MIB, sizeof(float));
        *x = 3;
        OK(feed_floats(s, 0, FLOATS_IN_MIB, x) | tercel_context_run(s.context));
        cr_assert_eq(*floats(s, 0), -3);
        cr_assert_lt(tercel_model_peak_memory(s.model, TERCEL_HOST), 8 * (size_t)MIB);
        close_session(s);
    }
}

Test(working_memory, is_given_back_after_a_large_run) {
    TEST_CASE(g) {
        chain c;
        open_chain(&c, g, 2, 4L * FLOATS_IN_MIB);
        run_chain(&c, 100);
        const size_t small = held(c.s);
        run_chain(&c, 4L * FLOATS_IN_MIB);
        cr_assert_gt(held(c.s), 8 * (size_t)MIB);
        for (int run = 0; run < 20; run++) run_chain(&c, 100);
        cr_assert_lt(held(c.s), small + MIB / 2);
        cr_assert_eq(run_chain(&c, 100), 0);
        cr_assert_eq(*floats(c.s, 0), 4);
        close_session(c.s);
    }
}

Test(working_memory, stays_for_a_cycle_of_shapes) {
    const int periods[] = {2, 5, 30};
    TEST_CASES(g, TC_COUNT(periods)) {
        chain c;
        open_chain(&c, g, 2, FLOATS_IN_MIB);
        const int period = periods[test_case], warm_up = period < 16 ? period : 2 * period;
        for (int run = 0; run < 5 * period; run++) {
            const long allocations = run_chain(&c, run % period ? 100 : FLOATS_IN_MIB);
            cr_assert(run < warm_up || allocations == 0, "run %d of period %d", run, period);
        }
        close_session(c.s);
    }
}

Test(working_memory, can_be_trimmed_around_the_outputs) {
    TEST_CASE(g) {
        chain c;
        open_chain(&c, g, 2, FLOATS_IN_MIB);
        run_chain(&c, FLOATS_IN_MIB);
        tercel_context_trim(c.s.context);
        cr_assert_lt(held(c.s), 3 * (size_t)MIB / 2);
        cr_assert_eq(*floats(c.s, 0), 4);
        c.x[0] = 2;
        run_chain(&c, FLOATS_IN_MIB);
        cr_assert_eq(*floats(c.s, 0), 8);
        close_session(c.s);
    }
}

Test(working_memory, of_earlier_runs_and_idle_contexts_makes_way_under_a_limit) {
    tercel_limits limits = {TERCEL_INIT(tercel_limits)};
    TEST_CASES(g, 2) {
        chain c;
        g->options.limits = &limits;
        open_chain(&c, g, 2, FLOATS_IN_MIB);
        if (limits.host_bytes) {
            const session idle = another_session(c.s.model);
            float *own = test_allocate(g, FLOATS_IN_MIB, sizeof(float));
            OK(tercel_context_bind_output(idle.context, tercel_model_output(idle.model, 0)->name,
                                          TERCEL_HOST, own, MIB));
            OK(try_chain(&c, idle, FLOATS_IN_MIB / 2));
            for (int64_t part = 1; part <= 16; part++) run_chain(&c, FLOATS_IN_MIB / 16 * part);
            OK(try_chain(&c, idle, 1));
            cr_assert(*floats(c.s, 0) == 4 && *own == 4);
            cr_assert_leq(c.ledger.peak_bytes, limits.host_bytes);
            tercel_context_free(idle.context);
        } else {
            run_chain(&c, FLOATS_IN_MIB);
            limits.host_bytes = c.ledger.peak_bytes + MIB / 4;
        }
        close_session(c.s);
    }
}

/* Each plan folds a table of 12 MiB, whose size follows the input's, and picks from it. */
static session open_heavy_plans(test_graph *g) {
    test_value *index = TEST_INPUT(g, TERCEL_INT64, TC_SHAPE(1), 0);
    index->has_no_shape = true;
    test_value *size = TEST_OP(g, "Add", TEST_OP(g, "Shape", index), TEST_INTEGERS(g, 3 * MIB));
    TEST_OP(g, "Gather", TEST_OP(g, "ConstantOfShape", size), index);
    return open_session(g);
}

static void run_heavy_plan(session s, int64_t length) {
    static const int64_t zeros[16];
    OK(feed_data(s, 0, TERCEL_INT64, TC_SHAPE(length), zeros));
    OK(tercel_context_run(s.context));
}

Test(working_memory, heavy_plans_are_bounded_by_bytes_unless_they_recur) {
    TEST_CASE(g) {
        test_ledger ledger = {0};
        const tercel_allocator allocator = test_ledger_allocator(&ledger);
        g->options.allocator = &allocator;
        const session s = open_heavy_plans(g);
        run_heavy_plan(s, 1);
        cr_assert_gt(held(s), 12 * (size_t)MIB);
        for (int64_t length = 2; length <= 7; length++) run_heavy_plan(s, length);
        /* Two plans, and never a third while the next is made. */
        cr_assert_lt(tercel_model_peak_memory(s.model, TERCEL_HOST), 26 * (size_t)MIB);
        for (int64_t length = 1; length <= 7; length++) run_heavy_plan(s, length);
        const long calls = ledger.calls;
        for (int64_t length = 1; length <= 7; length++) run_heavy_plan(s, length);
        cr_assert_eq(ledger.calls, calls);
        close_session(s);
    }
}

static size_t resident_bytes(void) {
    char text[128] = "";
    FILE *file = fopen("/proc/self/statm", "r");
    cr_assert(file && fgets(text, sizeof text, file) && fclose(file) == 0);
    return strtoul(strchr(text, ' '), NULL, 10) * (size_t)getpagesize();
}

/* Once the C library has freed a large block, it serves the next ones from a heap that it keeps. */
Test(working_memory, leaves_the_process_when_it_is_freed, .disabled = TC_POISONS) {
    TEST_CASE(g) {
        TEST_OP(g, "Expand", free_input(g), TEST_INTEGERS(g, 4 * FLOATS_IN_MIB));
        const session first = open_session(g);
        for (int round = 0; round < 3; round++) {
            const session s = another_session(first.model);
            OK(feed_floats(s, 0, 1, &(float){1}) | tercel_context_run(s.context));
            const size_t before = resident_bytes();
            tercel_context_free(s.context);
            cr_assert_lt(resident_bytes(), before - 3 * (size_t)MIB);
        }
        close_session(first);
    }
}
