/* Outputs that come back as inputs, and bound outputs that overlap inputs or each other. */
#include "tests/engine/session.h"

static tercel_status bind_floats(session s, size_t output, float *data, size_t count) {
    return tercel_context_bind_output(s.context, tercel_model_output(s.model, output)->name,
                                      TERCEL_HOST, data, count * sizeof *data);
}

static tercel_status offer_floats(session s, size_t output, float *data, size_t count) {
    return tercel_context_offer_output(s.context, tercel_model_output(s.model, output)->name,
                                       TERCEL_HOST, data, count * sizeof *data);
}

/* (a, b) gives (b, a + b). The first output is the input itself, or a copy made by a step. */
static session open_fibonacci(test_graph *g, bool passes_through) {
    test_value *a = free_input(g), *b = free_input(g);
    test_output(g, passes_through ? b : TEST_OP(g, "Abs", b));
    test_output(g, TEST_OP(g, "Add", a, b));
    static const float one = 1;
    const session s = open_session(g);
    OK(feed_floats(s, 0, 1, &one) | feed_floats(s, 1, 1, &one));
    return s;
}

static const float fibonacci[] = {1, 2, 3, 5, 8, 13, 21};

Test(aliasing, states_may_change_places_with_a_prepare_or_a_trim_between) {
    TEST_CASES(g, 8) {
        const session s = open_fibonacci(g, test_case & 1);
        for (size_t run = 1; run < TC_COUNT(fibonacci); run++) {
            OK(tercel_context_run(s.context));
            cr_assert_eq(*floats(s, 0), fibonacci[run - 1]);
            cr_assert_eq(*floats(s, 1), fibonacci[run]);
            OK(feed(s, 0, result(s, 0)) | feed(s, 1, result(s, 1)));
            if (test_case & 2) OK(tercel_context_prepare(s.context));
            if (test_case & 4) tercel_context_trim(s.context);
        }
        close_session(s);
    }
}

Test(aliasing, an_input_that_stays_bound_to_an_output_reads_the_newest) {
    TEST_CASE(g) {
        const session s = open_fibonacci(g, true);
        OK(tercel_context_run(s.context));
        OK(feed(s, 0, result(s, 0)) | feed(s, 1, result(s, 1)));
        for (int run = 0; run < 5; run++) OK(tercel_context_run(s.context));
        cr_assert_eq(*floats(s, 1), 21);
        close_session(s);
    }
}

Test(aliasing, an_output_that_passes_an_input_through_survives_its_refilling) {
    TEST_CASE(g) {
        const session s = open_fibonacci(g, true);
        float frame = 7;
        OK(feed_floats(s, 1, 1, &frame) | tercel_context_run(s.context));
        frame = 8;
        cr_assert_eq(*floats(s, 0), 7);
        close_session(s);
    }
}

Test(aliasing, a_growing_state_survives_a_failed_run) {
    TEST_CASE(g) {
        test_value *state = free_input(g), *index = TEST_INPUT(g, TERCEL_INT64, TC_SHAPE(1), 0);
        test_value *doubled = test_output(g, TEST_OP(g, "Add", state, state));
        test_output(g, CONCAT(g, 0, doubled, TEST_OP(g, "Gather", state, index)));
        const session s = open_session(g);
        int64_t at = 0;
        const void *last = &(float){1};
        OK(feed_data(s, 1, TERCEL_INT64, TC_SHAPE(1), &at));
        for (int64_t length = 1; length <= 40; length++) {
            if (length == 3) {
                at = 99;
                OK(feed_floats(s, 0, length, last));
                cr_assert_eq(tercel_context_run(s.context), TERCEL_ERROR_INVALID);
            }
            at = length - 1;
            OK(feed_floats(s, 0, length, last));
            OK(tercel_context_run(s.context));
            last = floats(s, 1);
            for (int i = 0; i <= length; i++)
                cr_assert_eq(floats(s, 1)[i], ldexpf(1, (int)length - i));
        }
        close_session(s);
    }
}

Test(aliasing, an_output_that_has_been_overwritten_is_refused) {
    TEST_CASE(g) {
        TEST_OP(g, "Gather", free_input(g), TEST_INTEGERS(g, 1));
        const session s = open_session(g);
        const float pair[] = {1, 2};
        OK(feed_floats(s, 0, 2, pair) | tercel_context_run(s.context));
        float *old = (float *)floats(s, 0);
        FAILS(bind_floats(s, 0, old, 1), TERCEL_ERROR_ARGUMENT, "must be the caller's");
        OK(feed_floats(s, 0, 1, pair));
        cr_assert_eq(tercel_context_run(s.context), TERCEL_ERROR_INVALID);
        FAILS(feed_floats(s, 0, 1, old), TERCEL_ERROR_ARGUMENT, "an earlier run");
        close_session(s);
    }
}

Test(aliasing, an_output_that_a_plan_folded_outlives_the_plan) {
    TEST_CASE(g) {
        test_value *x = free_input(g);
        test_value *length = TEST_OP_WITH(g, "Cast", TC_ATTRIBUTES(TC_INT("to", TERCEL_FLOAT32)),
                                          TEST_OP(g, "Shape", x));
        test_output(g, length);
        test_output(g, TEST_OP(g, "Neg", x));
        g->options.plan_cache_size = 1;
        const session s = open_session(g);
        OK(feed_floats(s, 0, 3, (float[3]){0}) | tercel_context_run(s.context));
        OK(feed(s, 0, result(s, 0)) | tercel_context_run(s.context));
        cr_assert(*floats(s, 0) == 1 && *floats(s, 1) == -3);
        close_session(s);
    }
}

Test(aliasing, texts_may_come_back) {
    TEST_CASES(g, 2) {
        const tercel_string start = {"ab", 2};
        test_value *x = test_input_of(g, (tc_tensor){TERCEL_STRING, TC_SHAPE(1), (void *)&start});
        TEST_OP(g, "StringConcat", TEST_OP(g, "StringConcat", x, x), x);
        const session s = open_session(g);
        tercel_string own_array = start;
        for (size_t run = 0, size = 6; run < 5; run++, size *= 3) {
            const void *texts = run && test_case ? result(s, 0)->data : &own_array;
            OK(feed_data(s, 0, TERCEL_STRING, TC_SHAPE(1), texts));
            OK(tercel_context_prepare(s.context));
            OK(tercel_context_run(s.context));
            OK(tercel_context_run(s.context));
            own_array = *(const tercel_string *)result(s, 0)->data;
            cr_assert_eq(own_array.size, size);
            for (size_t i = 0; i < size; i++) cr_assert_eq(own_array.data[i], "ab"[i % 2]);
        }
        close_session(s);
    }
}

Test(aliasing, a_member_of_a_sequence_may_come_back) {
    TEST_CASE(g) {
        test_value *x = free_input(g);
        TEST_OP(g, "SequenceConstruct", TEST_OP(g, "Add", x, x), x);
        const session s = open_session(g);
        OK(feed_floats(s, 0, 1, &(float){3}) | tercel_context_run(s.context));
        for (int run = 1; run < 5; run++) {
            OK(feed(s, 0, *(const tercel_tensor *const *)result(s, 0)->data));
            OK(tercel_context_run(s.context));
            const tercel_tensor *const *members = result(s, 0)->data;
            cr_assert_eq(*(const float *)members[0]->data, ldexpf(6, run));
            cr_assert_eq(*(const float *)members[1]->data, ldexpf(3, run));
        }
        close_session(s);
    }
}

Test(aliasing, a_bound_output_may_overlap_its_input_anywhere) {
    enum { SIDE = 32, COUNT = SIDE * SIDE };
    TEST_CASES(g, 3) {
        TRANSPOSE(g, free_input(g), 1, 0);
        const session s = open_session(g);
        float *memory = test_allocate(g, 2 * (size_t)COUNT, sizeof(float)), *x = memory + 16;
        float *y = memory + 16 * (ptrdiff_t)test_case;
        for (int i = 0; i < COUNT; i++) x[i] = (float)i;
        OK(feed_data(s, 0, TERCEL_FLOAT32, TC_SHAPE(SIDE, SIDE), x) | bind_floats(s, 0, y, COUNT));
        OK(tercel_context_run(s.context));
        for (int i = 0; i < COUNT; i++) cr_assert_eq((int)y[i], i % SIDE * SIDE + i / SIDE);
        close_session(s);
    }
}

Test(aliasing, states_may_be_swapped_in_place) {
    TEST_CASE(g) {
        test_value *a = free_input(g), *b = free_input(g);
        test_output(g, b);
        test_output(g, a);
        const session s = open_session(g);
        float pair[] = {1, 2};
        OK(feed_floats(s, 0, 1, &pair[0]) | feed_floats(s, 1, 1, &pair[1]));
        OK(bind_floats(s, 0, &pair[0], 2) | bind_floats(s, 1, &pair[1], 1));
        OK(tercel_context_run(s.context));
        cr_assert(pair[0] == 2 && pair[1] == 1);
        close_session(s);
    }
}

Test(aliasing, outputs_that_overlap_are_refused_and_offers_that_do_not_suit_are_declined) {
    TEST_CASE(g) {
        test_value *x = free_input(g);
        test_output(g, TEST_OP(g, "Neg", x));
        test_output(g, TEST_OP(g, "Add", x, x));
        const session s = open_session(g);
        const float pair[] = {1, 2};
        float memory[3];
        OK(feed_floats(s, 0, 2, pair));
        OK(bind_floats(s, 0, memory, 2) | bind_floats(s, 1, memory + 1, 2));
        FAILS(tercel_context_run(s.context), TERCEL_ERROR_ARGUMENT, "overlaps that of output");
        for (size_t capacity = 1; capacity <= 2; capacity++) {
            OK(offer_floats(s, 0, memory, 2) | offer_floats(s, 1, memory + 3 - capacity, capacity));
            OK(tercel_context_run(s.context));
            cr_assert(floats(s, 0) == memory && memory[0] == -1 && memory[1] == -2);
            cr_assert(floats(s, 1)[0] == 2 && floats(s, 1)[1] == 4);
        }
        close_session(s);
    }
}
