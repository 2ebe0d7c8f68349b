/* Bounded axes, where a count that the run finds decides a shape. tests/engine/random_counts_test.c
 * has the many combinations; these are the layers, the errors and the refusals. */
#include "tests/engine/layers.h"

#include <string.h>

enum { ROWS = 40 };

/* The first `count` of so many rows, as a mask selects them. */
static test_value *first_rows(test_graph *g, test_value *x, int64_t count) {
    const int64_t rows = x->tensor.shape.dims[0];
    test_value *mask = test_input(g, TERCEL_BOOL, TC_SHAPE(rows), 0, 0);
    memset(mask->tensor.data, 1, (size_t)count);
    return TEST_OP_WITH(g, "Compress", TC_ATTRIBUTES(TC_INT("axis", 0)), x, mask);
}

static test_value *some_numbers(test_graph *g, int64_t count) {
    return first_rows(g, test_input(g, TERCEL_FLOAT32, TC_SHAPE(ROWS), 1, 2), count);
}

static size_t segments(test_graph *g) {
    return test_run_target(g).plan.segments;
}

/* Of the steps with that operator, how many leave out the padding. */
static size_t count_skipping(test_graph *g, const char *op, int64_t live) {
    const test_result run = test_run_target(g);
    const char *rows = test_targets_cpu() ? test_format(g, "[%d of ", (int)live) : "[up to ";
    size_t count = 0;
    for (size_t i = 0; i < run.plan.step_count; i++)
        count += strcmp(run.steps[i].op, op) == 0 && strstr(run.steps[i].output, rows);
    return count;
}

/* Each region has 1 MiB in the widest tensors. The shortcut and the side output hold all rows. */
Test(bounded, a_large_head_takes_its_regions_in_rounds) {
    enum { REGIONS = 48, SIDE = 64, WIDE = 64, MIB = 1 << 20 };
    if (!test_targets_cpu()) cr_skip_test("only the host has rounds");
    TEST_CASES(g, 3) {
        test_value *x =
            first_rows(g, image(g, REGIONS, 2, SIDE, SIDE), (int64_t[]){35, 0, 5}[test_case]);
        test_value *side = TEST_OP(g, "Relu", CONV(g, x, 2, 2, 1));
        test_value *wide = TEST_OP(g, "Relu", CONV(g, side, 2, WIDE, 1));
        test_value *narrow = TEST_OP(g, "Relu", CONV(g, wide, WIDE, 2, 1));
        wide = TEST_OP(g, "Relu", TEST_OP(g, "Add", CONV(g, narrow, 2, WIDE, 1), wide));
        TEST_OP(g, "GlobalAveragePool", TEST_OP(g, "Add", CONV(g, wide, WIDE, 2, 1), x));
        TEST_OP(g, "Neg", side);
        test_compare(g);
        cr_assert_lt(test_run_target(g).plan.arena_bytes, REGIONS * MIB);
    }
}

Test(bounded, a_head_computes_only_the_live_regions) {
    enum { CHANNELS = 32, REGIONS = 9 };
    TEST_CASES(g, 5) {
        const int64_t live = (int64_t[]){3, 0, 1, 7, REGIONS}[test_case];
        g->options.disable = "library-kernels,chain-layers";
        g->tolerance.relative = 1e-4;
        test_value *rois = test_input(g, TERCEL_FLOAT32, TC_SHAPE(REGIONS, 5), 0, 12);
        for (int64_t i = 0; i < REGIONS; i++)
            tc_set_real(&rois->tensor, 5 * i, i < live ? (double)(i % 2) : 1e9);
        test_value **parts = TEST_NODE(g, "Split", TC_ATTRIBUTES(TC_INT("axis", 1)), 2,
                                       first_rows(g, rois, live), TEST_INTEGERS(g, 1, 4));
        test_value *images = TEST_OP_WITH(g, "Cast", TC_ATTRIBUTES(TC_INT("to", TERCEL_INT64)),
                                          RESHAPE(g, parts[0], -1));
        test_value *x = TEST_OP_WITH(
            g, "RoiAlign", TC_ATTRIBUTES(TC_INT("output_height", 8), TC_INT("output_width", 8)),
            image(g, 2, CHANNELS, 12, 12), parts[1], images);
        x = CONV(g, TEST_OP(g, "Relu", CONV(g, x, CHANNELS, CHANNELS, 3)), CHANNELS, CHANNELS, 3,
                 2);
        TEST_OP(g, "MatMul", TEST_OP(g, "Flatten", x),
                weights(g, TC_SHAPE(16 * CHANNELS, 64), -0.1, 0.1));
        test_compare(g);
        cr_assert_eq(segments(g), 1);
        cr_assert_eq(count_skipping(g, "Crop", live), 1);
        if (!test_targets_cpu() && !test_targets_half()) continue; /* the libraries cannot skip */
        cr_assert_eq(count_skipping(g, "Conv", live), 2);
        cr_assert_eq(count_skipping(g, "MatMul", live), 1);
    }
}

Test(bounded, a_quantized_head_computes_only_the_live_regions) {
    TEST_CASES(g, 3) {
        const int64_t live = (int64_t[]){2, 0, 9}[test_case];
        g->options.disable = "library-kernels";
        g->tolerance.integer = 1;
        test_value *x =
            first_rows(g, test_input(g, TERCEL_UINT8, TC_SHAPE(9, 16, 7, 7), 0, 255), live);
        test_value *zero = TEST_CONSTANT(g, TERCEL_UINT8, TEST_SCALAR, 128);
        TEST_OP(g, "QLinearConv", x, scalar(g, 0.02), zero,
                test_constant(g, TERCEL_INT8, TC_SHAPE(32, 16, 3, 3), -100, 100), scalar(g, 0.002),
                TEST_CONSTANT(g, TERCEL_INT8, TEST_SCALAR, 0), scalar(g, 0.1), zero);
        test_compare(g);
        cr_assert_eq(count_skipping(g, "IntegerConv", live), 1);
    }
}

Test(bounded, an_index_is_held_to_the_live_rows) {
    TEST_CASES(g, 4) {
        const double index = (double[]){3, -4, 2, -3}[test_case];
        TEST_OP(g, "Gather", some_numbers(g, 3), TEST_INPUT(g, TERCEL_INT64, TC_SHAPE(1), index));
        if (test_case < 2) {
            test_expect_error(g, TERCEL_ERROR_INVALID, test_format(g, "index %g ", index));
        } else {
            test_compare(g);
            cr_assert_eq(segments(g), 1);
        }
    }
}

Test(bounded, a_scatter_cannot_reach_the_place_that_takes_its_padding) {
    TEST_CASE(g) {
        test_value *index = first_rows(g, TEST_INPUT(g, TERCEL_INT64, TC_SHAPE(3), 0, 5, 1), 2);
        test_value *updates =
            TEST_OP_WITH(g, "Cast", TC_ATTRIBUTES(TC_INT("to", TERCEL_FLOAT32)), index);
        TEST_OP(g, "ScatterElements", test_input(g, TERCEL_FLOAT32, TC_SHAPE(5), 0, 1), index,
                updates);
        test_expect_error(g, TERCEL_ERROR_INVALID, "index 5 ");
    }
}

Test(bounded, top_k_cannot_take_more_than_the_live_rows) {
    TEST_CASES(g, 3) {
        const double k = (double[]){4, -1, 3}[test_case];
        TEST_NODE(g, "TopK", NULL, 2, some_numbers(g, 3),
                  TEST_OP(g, "Neg", TEST_INPUT(g, TERCEL_INT64, TC_SHAPE(1), -k)));
        if (k != 3) {
            test_expect_error(g, TERCEL_ERROR_INVALID, test_format(g, "%g", k));
        } else {
            test_compare(g);
            cr_assert_eq(segments(g), 1);
        }
    }
}

Test(bounded, padding_loses_to_infinities_and_nan) {
    TEST_CASES(g, 2) {
        test_value *x =
            TEST_INPUT(g, TERCEL_FLOAT32, TC_SHAPE(6), NAN, -INFINITY, INFINITY, 1, 2, 0);
        x = first_rows(g, x, 4);
        TEST_NODE(g, "TopK", TC_ATTRIBUTES(TC_INT("largest", test_case)), 2, x,
                  TEST_OP(g, "Shape", x));
        test_compare(g);
        cr_assert_eq(segments(g), 1);
    }
}

Test(bounded, an_empty_axis_has_no_largest_element) {
    TEST_CASE(g) {
        TEST_OP(g, "ArgMax", some_numbers(g, 0));
        test_expect_error(g, TERCEL_ERROR_INVALID, "");
    }
}

/* Both branches of a guard would be computed, and x[0] fails where x is empty. */
Test(bounded, a_branch_that_is_not_taken_cannot_fail) {
    TEST_CASES(g, 2) {
        test_value *x = some_numbers(g, 2 * test_case);
        test_graph *empty = test_subgraph(g), *full = test_subgraph(g);
        test_output(empty, test_constant(empty, TERCEL_FLOAT32, TC_SHAPE(0), 0, 0));
        test_output(full,
                    TEST_OP(full, "Sub", x, TEST_OP(full, "Gather", x, TEST_INTEGERS(full, 0))));
        TEST_OP_WITH(g, "If",
                     TC_ATTRIBUTES(TEST_GRAPH_ATTRIBUTE("then_branch", empty),
                                   TEST_GRAPH_ATTRIBUTE("else_branch", full)),
                     TEST_OP(g, "Equal", TEST_OP(g, "Size", x), TEST_INTEGERS(g, 0)));
        test_compare(g);
    }
}

/* They may be equal, or one may be 1 and be broadcast. */
Test(bounded, counts_that_are_not_known_to_be_equal_cut_the_model) {
    TEST_CASES(g, 2) {
        TEST_OP(g, "Add", some_numbers(g, 5), some_numbers(g, test_case ? 1 : 5));
        test_compare(g);
        cr_assert_gt(segments(g), 1);
    }
}

Test(bounded, a_capacity_that_costs_too_much_cuts_the_model) {
    TEST_CASES(g, 2) {
        test_value *x =
            first_rows(g, test_input(g, TERCEL_FLOAT32, TC_SHAPE(test_case ? 4000 : 40), 0, 1), 5);
        TEST_OP(g, "ReduceSum", TEST_OP(g, "Sub", x, RESHAPE(g, x, -1, 1)), TEST_INTEGERS(g, 0));
        test_compare(g);
        cr_assert_eq(segments(g), test_case ? 2 : 1);
    }
}

Test(bounded, a_slice_of_an_unlimited_nms_limits_it) {
    TEST_CASES(g, 2) {
        test_value *kept = TEST_OP(g, "NonMaxSuppression",
                                   test_input(g, TERCEL_FLOAT32, TC_SHAPE(1, ROWS, 4), 0, 9),
                                   test_input(g, TERCEL_FLOAT32, TC_SHAPE(1, 2, ROWS), 0, 1),
                                   TEST_INTEGERS(g, INT64_MAX), scalar(g, 0.5), scalar(g, 0.8));
        kept = TEST_OP_WITH(g, "Gather", TC_ATTRIBUTES(TC_INT("axis", 1)), kept,
                            TEST_INTEGERS(g, 1, 2));
        test_output(g, TEST_OP(g, "Slice", kept, TEST_INTEGERS(g, 0), TEST_INTEGERS(g, 11)));
        if (test_case) test_output(g, kept);
        test_compare(g);
        const test_result run = test_run_target(g);
        const char *room = "";
        for (size_t i = 0; i < run.plan.step_count; i++)
            if (strcmp(run.steps[i].op, "PaddedNMS") == 0) room = run.steps[i].output;
        cr_assert_str_eq(room, test_case ? "int64[80,3]" : "int64[22,3]");
    }
}

Test(bounded, the_selections_of_all_classes_share_a_launch) {
    enum { CLASSES = 6 };
    TEST_CASES(g, 2) {
        const int64_t boxes = test_case ? 9000 : 50;
        test_value *scores = test_input(g, TERCEL_FLOAT32, TC_SHAPE(CLASSES, boxes), 0, 1);
        test_value *best[CLASSES], *places[CLASSES];
        for (int c = 0; c < CLASSES; c++) {
            test_value *own =
                TEST_OP(g, "Gather", scores, TEST_CONSTANT(g, TERCEL_INT64, TEST_SCALAR, c));
            own = TEST_OP(g, "Compress", own, TEST_OP(g, "Greater", own, scalar(g, 1 - c * 0.05)));
            test_value **top =
                TEST_NODE(g, "TopK", NULL, 2, own,
                          TEST_OP(g, "Min", TEST_OP(g, "Shape", own), TEST_INTEGERS(g, 7)));
            best[c] = top[0];
            places[c] = top[1];
        }
        test_add_node(g, "Concat", TC_ATTRIBUTES(TC_INT("axis", 0)), 1, best, CLASSES);
        test_add_node(g, "Concat", TC_ATTRIBUTES(TC_INT("axis", 0)), 1, places, CLASSES);
        test_compare(g);
        test_expect_steps(g, "TopK", NULL, test_targets_cpu() ? CLASSES : 1);
    }
}
