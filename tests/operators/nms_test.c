/* The tuned NMS and TopK kernels against the reference, on sizes that reach each of their paths.
 * test_nms.py holds the reference itself to independent versions. */
#include "tests/support/harness.h"

#include <math.h>

#define F32 TERCEL_FLOAT32

/* Corners of boxes with sides of about `side` in the unit square. */
static test_value *random_boxes(test_graph *g, int64_t images, int64_t count, double side) {
    test_value *boxes = test_input(g, F32, TC_SHAPE(images, count, 4), 0, 1);
    float *box = boxes->tensor.data;
    for (int64_t i = 0; i < images * count; i++, box += 4)
        for (int k = 0; k < 2; k++) box[k + 2] = box[k] + (float)side * (0.5F + box[k + 2]);
    return boxes;
}

/* From -1 to 1, with `levels` different values unless that is 0. */
static test_value *random_scores(test_graph *g, tc_shape shape, int64_t levels) {
    test_value *scores = test_input(g, F32, shape, -1, 1);
    float *values = scores->tensor.data;
    for (int64_t i = 0; levels && i < tc_count(&scores->tensor); i++)
        values[i] = roundf(values[i] * (float)levels / 2) * 2 / (float)levels;
    return scores;
}

static void efficient_nms(test_graph *g, test_value *boxes, test_value *scores, float threshold,
                          int64_t most, int64_t background) {
    TEST_NODE(g, "TRT.EfficientNMS_TRT",
              TC_ATTRIBUTES(TC_FLOAT("score_threshold", threshold), TC_FLOAT("iou_threshold", 0.4F),
                            TC_INT("max_output_boxes", most),
                            TC_INT("background_class", background),
                            TC_INT("class_agnostic", test_pick(g, 0, 1))),
              5, boxes, scores);
}

Test(nms, matches_the_reference_around_tile_edges) {
    TEST_CASES(g, 16) {
        const int64_t images = test_pick(g, 1, 3), count = test_edge(g, 300);
        const tc_shape shape = TC_SHAPE(images, count, TEST_ONE_OF(g, 1, 2, 5, 33));
        efficient_nms(g, random_boxes(g, images, count, 0.2),
                      random_scores(g, shape, TEST_ONE_OF(g, 0, 8)), test_case % 2 ? 0 : 0.7F,
                      TEST_ONE_OF(g, 1, 17, 300), test_pick(g, -1, 2));
        test_compare(g);
    }
}

/* Large boxes leave few survivors, so the walk goes through every batch and both bands. */
Test(nms, is_exact_on_long_lists) {
    static const struct {
        int64_t images, count, classes, levels, most;
        double side;
        float threshold;
    } cases[] = {{1, 5000, 1, 0, 40, 3, 0},      {2, 9000, 2, 0, 100, 0.1, 0},
                 {1, 17000, 1, 2, 100, 3, 0},    {1, 17000, 1, 0, 100, 3, 0},
                 {1, 1500, 90, 0, 100, 0.2, 0},  {2, 1500, 90, 0, 400, 0.2, 0.998F},
                 {1, 3000, 1, 0, 3000, 0.02, 0}, {1, 20000, 1, 0, 10, 0.1, 2}};
    TEST_CASES(g, TC_COUNT(cases)) {
        const __typeof__(*cases) c = cases[test_case];
        efficient_nms(g, random_boxes(g, c.images, c.count, c.side),
                      random_scores(g, TC_SHAPE(c.images, c.count, c.classes), c.levels),
                      c.threshold, c.most, -1);
        test_compare(g);
    }
}

Test(nms, caps_candidates_across_batches) {
    TEST_CASES(g, 2) {
        g->options.nms_max_candidates = test_case ? 2500 : 3;
        efficient_nms(g, random_boxes(g, 1, 6000, 0.1), random_scores(g, TC_SHAPE(1, 6000, 1), 0),
                      0, 2000, -1);
        test_compare(g);
    }
}

/* Each box overlaps only the next, so whether one stays depends on all before it. */
Test(nms, settles_a_chain_of_overlaps) {
    enum { COUNT = 70 };
    TEST_CASE(g) {
        test_value *boxes = test_input(g, F32, TC_SHAPE(1, COUNT, 4), 0, 0);
        test_value *scores = test_input(g, F32, TC_SHAPE(1, 1, COUNT), 0, 0);
        int64_t kept[COUNT / 2][3] = {{0}};
        for (int i = 0; i < COUNT; i++) {
            const float box[] = {(float)i, 0, (float)i + 2, 1};
            memcpy((float *)boxes->tensor.data + 4 * i, box, sizeof box);
            tc_set_real(&scores->tensor, i, COUNT - i);
            kept[i / 2][2] = i - i % 2;
        }
        TEST_OP(g, "NonMaxSuppression", boxes, scores, TEST_INTEGERS(g, COUNT),
                TEST_CONSTANT(g, F32, TEST_SCALAR, 0.25));
        TEST_EXPECT(g, {TERCEL_INT64, TC_SHAPE(COUNT / 2, 3), kept});
    }
}

/* The IoU of the first two is exactly 0.5, and the last score is exactly the threshold. */
Test(nms, differs_from_the_plugin_at_both_thresholds) {
    TEST_CASE(g) {
        test_value *boxes =
            TEST_INPUT(g, F32, TC_SHAPE(1, 3, 4), 0, 0, 2, 2, 0, 0, 2, 1, 5, 5, 6, 6);
        test_value *half = TEST_CONSTANT(g, F32, TEST_SCALAR, 0.5);
        test_value *scores = TEST_INPUT(g, F32, TC_SHAPE(1, 3, 1), 0.9, 0.8, 0.5);
        test_value *by_class = TEST_OP(g, "Reshape", scores, TEST_INTEGERS(g, 1, 1, 3));
        test_output(
            g, TEST_OP(g, "NonMaxSuppression", boxes, by_class, TEST_INTEGERS(g, 3), half, half));
        test_output(g,
                    TEST_NODE(g, "EfficientNMS_TRT", TC_ATTRIBUTES(TC_INT("max_output_boxes", 3)),
                              5, boxes, scores)[4]);
        TEST_EXPECT(g, TEST_TENSOR(g, TERCEL_INT64, TC_SHAPE(2, 3), 0, 0, 0, 0, 0, 1),
                    TEST_TENSOR(g, TERCEL_INT32, TC_SHAPE(1, 3), 0, 2, -1));
    }
}

Test(nms, rejects_nan_scores_and_keeps_boxes_without_area) {
    TEST_CASES(g, 2) {
        const tercel_type type = test_case ? TERCEL_FLOAT16 : F32;
        test_value *boxes = TEST_INPUT(g, type, TC_SHAPE(1, 5, 4), 0, 0, 1, 1, 0, 0, 0, 1, 0, 0, 0,
                                       1, 0, 0, NAN, 1, 0, 0, 1, 1);
        test_value *scores = TEST_INPUT(g, type, TC_SHAPE(1, 5, 1), NAN, 0.75, 0.75, INFINITY, 0.5);
        test_value **found =
            TEST_NODE(g, "TRT.EfficientNMS_TRT", TC_ATTRIBUTES(TEST_INTS("max_output_boxes", 5)), 5,
                      boxes, scores);
        test_output(g, found[2]);
        test_output(g, found[4]);
        TEST_EXPECT(g, TEST_TENSOR(g, type, TC_SHAPE(1, 5), INFINITY, 0.75, 0.75, 0.5, 0),
                    TEST_TENSOR(g, TERCEL_INT32, TC_SHAPE(1, 5), 3, 1, 2, 4, -1));
    }
}

Test(nms, takes_empty_inputs) {
    static const int64_t shapes[][3] = {{2, 0, 3}, {2, 4, 0}, {0, 4, 3}};
    TEST_CASES(g, TC_COUNT(shapes)) {
        const int64_t *dims = shapes[test_case];
        test_value *boxes = random_boxes(g, dims[0], dims[1], 1);
        efficient_nms(g, boxes, random_scores(g, TC_SHAPE(dims[0], dims[1], dims[2]), 0), 0, 3, 0);
        TEST_OP(g, "NonMaxSuppression", boxes,
                random_scores(g, TC_SHAPE(dims[0], dims[2], dims[1]), 0), TEST_INTEGERS(g, 5));
        test_compare(g);
    }
}

Test(nms, runs_by_class_on_the_device) {
    TEST_CASES(g, 3) {
        const int64_t count = test_case == 0 ? 16500 : test_edge(g, 600), classes = test_case + 2;
        TEST_OP(g, "NonMaxSuppression", random_boxes(g, 1, count, 0.2),
                random_scores(g, TC_SHAPE(1, classes, count), 0), TEST_INTEGERS(g, 20),
                test_input(g, F32, TEST_SCALAR, 0.2, 0.6), test_input(g, F32, TC_SHAPE(1), 0, 0.5));
        test_compare(g);
        test_expect_steps(g, "tercel.PaddedNMS", "nms", 1);
    }
}

static test_value *slice_last(test_graph *g, test_value *x, int64_t first, int64_t end) {
    return TEST_OP(g, "Slice", x, TEST_INTEGERS(g, first), TEST_INTEGERS(g, end),
                   TEST_INTEGERS(g, -1));
}

/* Logits of up to 40 saturate the sigmoid, and the graph as written ranks those by index. Others
 * are far enough apart that no two rounded sigmoids tie. */
Test(nms, absorbs_a_sigmoid_and_a_slice) {
    TEST_CASES(g, 6) {
        const int64_t count = test_case ? test_edge(g, 200) : 2100,
                      classes = TEST_ONE_OF(g, 1, 9, 40);
        test_value *logits = random_scores(g, TC_SHAPE(2, count, classes + 1), 16);
        for (int64_t i = 0; i < tc_count(&logits->tensor); i++) {
            const double logit = tc_real_at(&logits->tensor, i);
            tc_set_real(&logits->tensor, i, logit * (logit > 0.8 ? 40 : 4));
        }
        test_value *scores = test_case % 2
                                 ? slice_last(g, TEST_OP(g, "Sigmoid", logits), 1, classes + 1)
                                 : TEST_OP(g, "Sigmoid", slice_last(g, logits, 1, classes + 1));
        efficient_nms(g, random_boxes(g, 2, count, 0.3), scores, test_case % 3 ? 0.5F : 0, 60, -1);
        test_compare(g);
        test_expect_steps(g, NULL, NULL, 1);
    }
}

Test(nms, leaves_a_sigmoid_that_others_read) {
    TEST_CASE(g) {
        test_value *scores = TEST_OP(g, "Sigmoid", random_scores(g, TC_SHAPE(1, 2, 30), 64));
        test_output(g, scores);
        test_output(g, TEST_OP(g, "NonMaxSuppression", random_boxes(g, 1, 30, 0.3), scores,
                               TEST_INTEGERS(g, 9)));
        test_compare(g);
    }
}

Test(nms, reads_boxes_that_are_a_view) {
    TEST_CASE(g) {
        test_value *rows = test_input(g, F32, TC_SHAPE(2, 50, 12), 0, 1);
        efficient_nms(g, slice_last(g, rows, 0, 4), slice_last(g, rows, 4, 12), 0.5F, 20, -1);
        test_compare(g);
    }
}

Test(nms, names_what_is_wrong) {
    const struct {
        const tc_attribute *attributes;
        tc_shape boxes;
        const char *text;
    } cases[] = {
        {TC_ATTRIBUTES(TC_INT("max_output_boxes", 0)), TC_SHAPE(1, 5, 4),
         "'max_output_boxes' is 0"},
        {TC_ATTRIBUTES(TC_INT("box_coding", 2)), TC_SHAPE(1, 5, 4), "'box_coding' is 2"},
        {TC_ATTRIBUTES(TC_INT("iou_threshold", 1)), TC_SHAPE(1, 5, 4), "must be a float"},
        {TC_ATTRIBUTES(TC_FLOAT("iou_threshold", 0)), TC_SHAPE(1, 5, 4), "must be above 0"},
        {TC_ATTRIBUTES(TC_FLOAT("score_threshold", -1)), TC_SHAPE(1, 5, 4), "must be at least 0"},
        {NULL, TC_SHAPE(1, 6, 4), "boxes must have shape [1,5,4]"},
        {NULL, TC_SHAPE(1, 5, 2, 4), "boxes must have shape [1,5,3,4]"},
    };
    TEST_CASES(g, TC_COUNT(cases)) {
        TEST_NODE(g, "TRT.EfficientNMS_TRT", cases[test_case].attributes, 4,
                  test_input(g, F32, cases[test_case].boxes, 0, 1),
                  random_scores(g, TC_SHAPE(1, 5, 3), 0));
        test_expect_error(g, TERCEL_ERROR_INVALID, cases[test_case].text);
    }
    TEST_CASE(g) {
        TEST_OP(g, "NonMaxSuppression", random_boxes(g, 1, 5, 1),
                random_scores(g, TC_SHAPE(1, 1, 5), 0), TEST_INTEGERS(g, 2),
                TEST_INPUT(g, F32, TEST_SCALAR, 1.5));
        test_expect_error(g, TERCEL_ERROR_INVALID, "must be from 0 to 1");
    }
}

Test(top_k_kernels, match_the_reference) {
    static const int64_t sizes[][4] = {/* lanes before, length, lanes after, k */
                                       {3, 1, 1, 1},       {7, 33, 1, 4},      {4, 128, 3, 3},
                                       {5, 33, 1, 33},     {2, 80, 3, 5},      {2, 513, 1, 1},
                                       {1, 4099, 1, 300},  {1, 4099, 1, 4099}, {2, 16385, 1, 1000},
                                       {1, 17000, 2, 3000}};
    TEST_CASES(g, 2 * TC_COUNT(sizes)) {
        const int64_t *size = sizes[test_case / 2];
        test_value *x = random_scores(g, TC_SHAPE(size[0], size[1], size[2]), test_case % 2 * 4);
        static const double special[] = {NAN, -NAN, INFINITY, -INFINITY, -0.0};
        for (size_t i = 0; i < TC_COUNT(special); i++)
            tc_set_real(&x->tensor, test_pick(g, 0, tc_count(&x->tensor) - 1), special[i]);
        TEST_NODE(g, "TopK",
                  TC_ATTRIBUTES(TC_INT("axis", 1), TC_INT("largest", test_pick(g, 0, 1))), 2, x,
                  TEST_INTEGERS(g, size[3]));
        g->tolerance = TEST_EXACT;
        test_compare(g);
        test_expect_steps(g, "TopK", "top_k", 1);
    }
}

Test(top_k_kernels, rank_integers_and_halves) {
    TEST_CASES(g, 4) {
        const tercel_type type = test_case < 2 ? TERCEL_INT32 : TERCEL_FLOAT16;
        TEST_NODE(g, "TopK", TC_ATTRIBUTES(TC_INT("largest", test_case % 2)), 2,
                  test_input(g, type, TC_SHAPE(2, 700), -500, 500), TEST_INTEGERS(g, 40));
        test_compare(g);
    }
}
