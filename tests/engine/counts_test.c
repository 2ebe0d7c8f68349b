/* One context, as the number of rows that a mask selects changes from run to run. */
#include "tests/engine/session.h"
#include "tests/support/ledger.h"

enum { ROWS = 200, COLUMNS = 8 };

/* Each selected row becomes its sum, in every column. */
static session open_selecting(test_graph *g) {
    test_value *x = test_input(g, TERCEL_FLOAT32, TC_SHAPE(ROWS, COLUMNS), 0, 0);
    test_value *mask = test_input(g, TERCEL_BOOL, TC_SHAPE(ROWS), 0, 0);
    x = TEST_OP_WITH(g, "Compress", TC_ATTRIBUTES(TC_INT("axis", 0)), x, mask);
    TEST_OP(g, "MatMul", x, weights(g, TC_SHAPE(COLUMNS, COLUMNS), 1, 1));
    return open_session(g);
}

static void select_last(session s, int64_t count) {
    float x[ROWS][COLUMNS] = {0};
    bool mask[ROWS];
    for (int row = 0; row < ROWS; row++) {
        mask[row] = row >= ROWS - count;
        x[row][0] = mask[row] ? (float)row : NAN;
    }
    OK(feed_data(s, 0, TERCEL_FLOAT32, TC_SHAPE(ROWS, COLUMNS), x));
    OK(feed_data(s, 1, TERCEL_BOOL, TC_SHAPE(ROWS), mask));
    OK(tercel_context_run(s.context));
    cr_assert_eq(result(s, 0)->shape[0], count);
    for (int64_t row = 0; row < count; row++)
        for (int64_t column = 0; column < COLUMNS; column++)
            cr_assert_eq(floats(s, 0)[row * COLUMNS + column], (float)(ROWS - count + row));
}

Test(counts, a_new_count_needs_no_plan_and_no_memory) {
    TEST_CASE(g) {
        test_ledger ledger = {0};
        const tercel_allocator allocator = test_ledger_allocator(&ledger);
        g->options.allocator = &allocator;
        const session s = open_selecting(g);
        select_last(s, 5);
        select_last(s, 5);
        const long calls = ledger.calls;
        for (int64_t count = 0; count <= ROWS; count++) select_last(s, count * 37 % (ROWS + 1));
        cr_assert_eq(ledger.calls, calls);
        close_session(s);
    }
}

Test(counts, padding_never_reaches_the_callers_memory) {
    TEST_CASE(g) {
        const session s = open_selecting(g);
        _Alignas(64) float room[ROWS * COLUMNS];
        const char *name = tercel_model_output(s.model, 0)->name;
        for (size_t rows = 3; rows <= ROWS; rows += ROWS - 3) {
            for (size_t i = 0; i < TC_COUNT(room); i++) room[i] = -1;
            OK(tercel_context_bind_output(s.context, name, TERCEL_HOST, room,
                                          rows * COLUMNS * sizeof(float)));
            select_last(s, 3);
            cr_assert_eq(result(s, 0)->data, room);
            for (size_t i = 3 * COLUMNS; i < TC_COUNT(room); i++) cr_assert_eq(room[i], -1);
        }
        close_session(s);
    }
}

/* Room for every row would be 80 MB. */
Test(counts, a_memory_limit_that_the_capacity_would_pass_cuts_the_model) {
    TEST_CASE(g) {
        test_value *mask = test_input(g, TERCEL_BOOL, TC_SHAPE(ROWS), 0, 0);
        *(bool *)mask->tensor.data = true;
        test_value *x =
            TEST_OP(g, "Compress", test_input(g, TERCEL_FLOAT32, TC_SHAPE(ROWS), 0, 1), mask);
        TEST_OP(g, "Mul", RESHAPE(g, x, -1, 1), weights(g, TC_SHAPE(100000), 0, 1));
        cr_assert_eq(test_run_target(g).plan.segments, 1);
        g->options.limits = &(tercel_limits){TERCEL_INIT(tercel_limits), .host_bytes = 16 << 20};
        test_compare(g);
        cr_assert_eq(test_run_target(g).plan.segments, 2);
    }
}
