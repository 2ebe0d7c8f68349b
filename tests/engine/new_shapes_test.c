/* What is done once for all shapes, and once for all contexts. */
#include "tests/engine/session.h"

#include "engine/api/handles.h"

enum { MIB = 1 << 20, TABLE_LENGTH = MIB / 2, TABLE_BYTES = TABLE_LENGTH * sizeof(int64_t) };

static test_value *integer(test_graph *g, int64_t value) {
    return TEST_CONSTANT(g, TERCEL_INT64, TEST_SCALAR, (double)value);
}

/* It adds up what two layers pick from tables of 0, 1, 2... Those are made while planning, and are
 * longer by `growth` for each index. */
static session open_tables(test_graph *g, int64_t growth) {
    test_value *index = TEST_INPUT(g, TERCEL_INT64, TC_SHAPE(1), 0), *picks[2];
    index->has_no_shape = true;
    test_value *more = TEST_OP(g, "Mul", TEST_OP(g, "Size", index), integer(g, growth));
    test_value *length = TEST_OP(g, "Add", more, integer(g, TABLE_LENGTH));
    for (size_t i = 0; i < TC_COUNT(picks); i++)
        picks[i] =
            TEST_OP(g, "Gather", TEST_OP(g, "Range", integer(g, 0), length, integer(g, 1)), index);
    TEST_OP(g, "Add", picks[0], picks[1]);
    return open_session(g);
}

static void look_up(session s, int64_t count) {
    static const int64_t indices[] = {5, 300, 7, 9000, 11, 13, 17, 19, 23, 29, 31, 37};
    OK(feed_data(s, 0, TERCEL_INT64, TC_SHAPE(count), indices));
    OK(tercel_context_run(s.context));
    const int64_t *sums = result(s, 0)->data;
    for (int64_t i = 0; i < count; i++) cr_assert_eq(sums[i], 2 * indices[i]);
}

static const struct tc_blueprint *latest_blueprint(session s) {
    return s.context->frame.stages[0].plans->blueprint;
}

Test(new_shapes, a_constant_that_is_the_same_for_layers_and_shapes_is_folded_once) {
    TEST_CASE(g) {
        const session s = open_tables(g, 0);
        for (int64_t count = 1; count <= 4; count++) look_up(s, count);
        const size_t peak = tercel_model_peak_memory(s.model, TERCEL_HOST);
        cr_assert(peak > TABLE_BYTES && peak < TABLE_BYTES + MIB, "%zu", peak);
        close_session(s);
    }
}

Test(new_shapes, contexts_share_a_blueprint_that_outlives_its_maker) {
    TEST_CASE(g) {
        const session first = open_tables(g, 1), second = another_session(first.model);
        look_up(first, 3);
        const struct tc_blueprint *of_three = latest_blueprint(first);
        look_up(second, 2);
        cr_assert_neq(latest_blueprint(second), of_three);
        look_up(second, 3);
        cr_assert_eq(latest_blueprint(second), of_three);
        tercel_context_free(first.context);
        look_up(second, 3);
        close_session(second);
    }
}

Test(new_shapes, blueprints_go_with_their_plans_unless_they_are_kept) {
    TEST_CASE(g) {
        g->options.plan_cache_size = 1;
        const session warmer = open_tables(g, 1), s = another_session(warmer.model);
        look_up(warmer, 1);
        const struct tc_blueprint *kept = latest_blueprint(warmer);
        OK(tercel_context_keep_plans(warmer.context));
        tercel_context_free(warmer.context);
        for (int64_t count = 2; count <= 12; count++) look_up(s, count);
        cr_assert_lt(held(s), 3 * (size_t)TABLE_BYTES);
        cr_assert_gt(held(s), 2 * (size_t)TABLE_BYTES);
        look_up(s, 1);
        cr_assert_eq(latest_blueprint(s), kept);
        close_session(s);
    }
}

/* Only one of the two is uniform, and the other differs from it in its last element. */
Test(new_shapes, uniform_constants_fold_as_others_do) {
    TEST_CASES(g, 2) {
        test_value *x = image(g, 1, 1, 70, 70), *shape = TEST_OP(g, "Shape", x);
        test_value *row = weights(g, TC_SHAPE(70), 3, 3);
        if (test_case) ((float *)row->tensor.data)[69] = -1;
        test_value *plane = TEST_OP(g, "Expand", scalar(g, 2), shape);
        TEST_OP(g, "Add", x, TEST_OP(g, "Sub", TEST_OP(g, "Mul", plane, plane), row));
        tc_tensor expected = x->tensor;
        float *y = expected.data = test_allocate(g, 70 * 70, sizeof *y);
        for (int i = 0; i < 70 * 70; i++)
            y[i] = ((float *)x->tensor.data)[i] + (test_case && i % 70 == 69 ? 5.0F : 1.0F);
        test_expect(g, &expected, 1);
    }
}

Test(new_shapes, a_mask_that_hides_nothing_takes_no_step) {
    TEST_CASES(g, 2) {
        test_value *x = image(g, 1, 2, 9, 9), *mask = weights(g, TC_SHAPE(9), 0, 0);
        if (test_case) ((float *)mask->tensor.data)[8] = -INFINITY;
        TEST_OP(g, "Softmax", TEST_OP(g, "Add", x, mask));
        test_compare(g);
        if (test_targets_cpu()) test_expect_steps(g, NULL, NULL, test_case ? 2 : 1);
    }
}
