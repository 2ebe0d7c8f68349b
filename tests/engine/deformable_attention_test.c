/* Deformable attention as one step on the CPU. */
#include "tests/engine/deformable_attention.h"

#include <string.h>

TestSuite(deformable_attention, .init = test_require_cpu);

static void expect_one_step(test_graph *g) {
    test_compare(g);
    test_expect_steps(g, NULL, "deformable_attention", 1);
    static const char *const gone[] = {"grid_sample", "softmax", "copy", "elementwise"};
    for (size_t i = 0; i < TC_COUNT(gone); i++) test_expect_steps(g, NULL, gone[i], 0);
}

Test(deformable_attention, matches_the_reference_across_vector_edges) {
    static const layer cases[] = {
        {1, 8, 5, 8, 2, {4, 2}},      {2, 2, 9, 32, 3, {4, 4, 4}, .stacks = true},
        {1, 3, 17, 20, 3, {3, 9, 1}}, {3, 1, 33, 4, 1, {2}},
        {1, 2, 2, 108, 2, {64, 64}},
    };
    TEST_CASES(g, TC_COUNT(cases)) {
        const layer *l = &cases[test_case];
        attend(g, l, values_of(g, l), grid_from_boxes(g, l), softmax_weights(g, l));
        expect_one_step(g);
    }
}

Test(deformable_attention, borders_and_wild_numbers_are_as_in_grid_samples) {
    static const float wild[] = {NAN, 0, 0, INFINITY, -INFINITY, 0, 1e30F, -1e30F, -1, -1, 1, 1};
    TEST_CASES(g, 2) {
        const layer l = {1, 2, 11, 8, 2, {2, 3}, .align_corners = test_case};
        test_value *grid = given_grid(g, &l, 1.6), *shares = UNIT_INPUT(g, 1, 11, 2, 5),
                   *values = UNIT_INPUT(g, 1, first_tokens[2], 2, 8);
        memcpy(grid->tensor.data, wild, sizeof wild);
        ((float *)shares->tensor.data)[0] = NAN;
        ((float *)values->tensor.data)[3] = INFINITY;
        attend(g, &l, values, grid, shares);
        expect_one_step(g);
    }
}

Test(deformable_attention, other_padding_is_left_alone) {
    const layer l = {1, 2, 4, 8, 2, {2, 2}, "border"};
    TEST_CASE(g) {
        attend(g, &l, values_of(g, &l), given_grid(g, &l, 1.5), softmax_weights(g, &l));
        test_compare(g);
        test_expect_steps(g, NULL, "grid_sample", 2);
    }
}
