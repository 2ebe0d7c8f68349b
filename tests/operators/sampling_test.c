/* The tuned crop, GridSample and NonZero kernels against the reference, and the passes around
 * crops. test_sampling.py holds the reference itself to independent versions. */
#include "tests/support/harness.h"

#include <math.h>

#define F32 TERCEL_FLOAT32

static test_value *random_maps(test_graph *g, int64_t images, int64_t channels) {
    const int64_t height = test_pick(g, 1, 9);
    return test_input(g, F32, TC_SHAPE(images, channels, height, test_pick(g, 1, 9)), -1, 1);
}

/* [B*R,C,side,side] */
static test_value *crop(test_graph *g, test_value *x, test_value *rois, int64_t channels,
                        int64_t side) {
    const tc_attribute *size =
        TC_ATTRIBUTES(TC_INT("crop_height", side), TC_INT("crop_width", side));
    return TEST_OP(g, "Reshape", TEST_OP_WITH(g, "CropAndResize", size, x, rois),
                   TEST_INTEGERS(g, -1, channels, side, side));
}

static test_value *max_pool(test_graph *g, test_value *x, int64_t size, int64_t stride,
                            int64_t pad) {
    return TEST_OP_WITH(
        g, "MaxPool",
        TC_ATTRIBUTES(TEST_INTS("kernel_shape", size, size), TEST_INTS("strides", stride, stride),
                      TEST_INTS("pads", pad, 0, 0, pad), TC_INT("ceil_mode", test_pick(g, 0, 1))),
        x);
}

Test(crop, matches_the_reference_around_vector_edges) {
    TEST_CASES(g, 12) {
        const int64_t channels = test_case ? test_edge(g, 70) : 1100;
        test_value *rois = test_input(g, F32, TC_SHAPE(2, test_pick(g, 1, 5), 4, 1), -0.2, 1.2);
        tc_set_real(&rois->tensor, test_pick(g, 0, 3), test_case % 2 ? NAN : INFINITY);
        crop(g, random_maps(g, 2, channels), rois, channels, test_pick(g, 1, 7));
        test_compare(g);
        test_expect_steps(g, "tercel.Crop", "crop", 1);
    }
}

Test(crop, takes_over_a_max_pool_whose_windows_do_not_overlap) {
    static const int64_t windows[][3] = {{2, 2, 0}, {2, 2, 1}, {3, 3, 1}, {1, 2, 0}, {3, 2, 0}};
    TEST_CASES(g, 2 * TC_COUNT(windows)) {
        const int64_t *window = windows[test_case / 2], channels = test_edge(g, 40);
        test_value *rois = test_input(g, F32, TC_SHAPE(2, 3, 4), -0.2, 1.2);
        max_pool(g, crop(g, random_maps(g, 2, channels), rois, channels, test_pick(g, 5, 8)),
                 window[0], window[1], window[2]);
        test_compare(g);
        test_expect_steps(g, "tercel.Pool", NULL, window[0] > window[1]);
    }
}

static test_value *conv(test_graph *g, test_value *x, int64_t from, int64_t to) {
    const double bound = 1 / sqrt((double)from);
    return TEST_OP(g, "Conv", x, test_constant(g, F32, TC_SHAPE(to, from, 1, 1), -bound, bound));
}

/* The Softmax and the second Resize mix regions, so they must see all 16 again. */
Test(crop, computes_repeated_regions_once_on_the_cpu) {
    if (!test_targets_cpu()) cr_skip_test("a GPU keeps its shapes static");
    TEST_CASES(g, 3) {
        const int64_t distinct = (int64_t[]){0, 3, 8}[test_case];
        test_value *rois = test_input(g, F32, TC_SHAPE(2, 8, 4), 0, 1);
        for (int64_t i = 0; i < tc_count(&rois->tensor); i++)
            if (i / 4 % 8 >= distinct) tc_set_real(&rois->tensor, i, 0);
        test_value *x = conv(g, random_maps(g, 2, 3), 3, 512);
        test_value *c = test_constant(g, F32, TC_SHAPE(512), 0.5, 1);
        x = TEST_OP(g, "Relu", TEST_OP(g, "BatchNormalization", x, c, c, c, c));
        test_value *crops = max_pool(g, crop(g, x, rois, 512, 2), 2, 2, 0);
        test_value *head = TEST_OP(g, "Add", conv(g, crops, 512, 512), crops);
        test_output(g, TEST_OP(g, "Tanh", head));
        test_output(
            g, TEST_OP(g, "Resize", head, NULL, TEST_CONSTANT(g, F32, TC_SHAPE(4), 1, 1, 2, 2)));
        test_output(
            g, TEST_OP(g, "Resize", head, NULL, TEST_CONSTANT(g, F32, TC_SHAPE(4), 0.5, 1, 1, 1)));
        test_output(g, TEST_OP_WITH(g, "Softmax", TC_ATTRIBUTES(TC_INT("axis", 0)), head));
        test_compare(g);
        const test_result run = test_run_target(g);
        const char *shape = "";
        for (size_t i = 0; i < run.plan.step_count; i++)
            if (strcmp(run.steps[i].op, "Crop") == 0) shape = run.steps[i].output;
        const int64_t regions = 2 * TC_MIN(distinct + 1, 8);
        cr_assert_str_eq(shape, test_format(g, "float32[%d of 16,1,1,512]", (int)regions));
    }
}

/* At fp16 the convolutions on either side make the samplers read and write float16. */
Test(crop, runs_between_convolutions) {
    TEST_CASES(g, 6) {
        const int64_t channels = test_case < 3 ? 16 : 12;
        test_value *x = conv(g, random_maps(g, 2, 16), 16, channels);
        if (test_case % 3 == 0)
            x = crop(g, x, test_input(g, F32, TC_SHAPE(2, 3, 4), 0, 1), channels, 4);
        else if (test_case % 3 == 1)
            x = TEST_OP(g, "RoiAlign", x, TEST_INPUT(g, F32, TC_SHAPE(1, 4), 0, 0, 3, 4),
                        TEST_INTEGERS(g, 1));
        else
            x = TEST_OP(g, "GridSample", x, test_input(g, F32, TC_SHAPE(2, 3, 5, 2), -1, 1));
        conv(g, x, channels, 16);
        test_compare(g);
    }
}

static test_value *range(test_graph *g, test_value *x, test_value *first, test_value *end) {
    return TEST_OP(g, "Slice", x, first, end, TEST_INTEGERS(g, 0));
}

static test_value *item(test_graph *g, test_value *x, test_value *at) {
    return range(g, x, at, TEST_OP(g, "Add", at, TEST_INTEGERS(g, 1)));
}

static test_value *join(test_graph *g, test_value *a, test_value *b) {
    return TEST_OP_WITH(g, "Concat", TC_ATTRIBUTES(TC_INT("axis", 0)), a, b);
}

/* The loop as tf2onnx writes it. With `one` at 0.5 it is another loop, which must be left alone. */
static void crop_loop(test_graph *g, const char *mode, bool transposes, double one) {
    test_value *x = test_input(g, F32, TC_SHAPE(3, 5, 6, 7), -1, 1);
    test_value *boxes = test_input(g, F32, TC_SHAPE(9, 4), -0.2, 1.2);
    test_value *indices = test_input(g, TERCEL_INT64, TC_SHAPE(9), 0, 2);
    for (int i = 2; i < 20; i += 4) tc_set_real(&boxes->tensor, i, 1);
    test_graph *b = test_subgraph(g);
    test_value *trip = test_input(b, TERCEL_INT64, TC_SHAPE(1), 0, 0);
    test_output(b, TEST_OP(b, "Identity", test_input(b, TERCEL_BOOL, TEST_SCALAR, 1, 1)));
    test_value *image = item(b, x, item(b, indices, trip));
    if (transposes)
        image = TEST_OP_WITH(b, "Transpose", TC_ATTRIBUTES(TEST_INTS("perm", 0, 3, 1, 2)), image);
    test_value *box = TEST_OP(b, "Reshape", item(b, boxes, trip), TEST_INTEGERS(b, 4));
    test_value *zero = TEST_INTEGERS(b, 0), *two = TEST_INTEGERS(b, 2);
    test_value *starts =
        join(b, TEST_CONSTANT(b, F32, TC_SHAPE(2), 0, 0), range(b, box, zero, two));
    test_value *ends = join(b, TEST_CONSTANT(b, F32, TC_SHAPE(2), 1, one),
                            range(b, box, two, TEST_INTEGERS(b, 4)));
    test_value *sizes =
        join(b, range(b, TEST_OP(b, "Shape", image), zero, two), TEST_INTEGERS(g, 4, 3));
    test_value *resized = TEST_OP_WITH(
        b, "Resize",
        TC_ATTRIBUTES(TC_STRING("coordinate_transformation_mode", "tf_crop_and_resize"),
                      TC_STRING("mode", mode), TC_FLOAT("extrapolation_value", 7)),
        image, join(b, starts, ends), NULL, sizes);
    if (transposes)
        resized =
            TEST_OP_WITH(b, "Transpose", TC_ATTRIBUTES(TEST_INTS("perm", 0, 2, 3, 1)), resized);
    test_output(b, TEST_OP(b, "Squeeze", resized, zero));
    TEST_OP_WITH(g, "Loop", TC_ATTRIBUTES(TEST_GRAPH_ATTRIBUTE("body", b)),
                 TEST_OP(g, "Size", indices), TEST_CONSTANT(g, TERCEL_BOOL, TEST_SCALAR, 1));
}

Test(crop, replaces_the_loop_of_tf2onnx) {
    TEST_CASES(g, 5) {
        const bool matches = test_case < 4;
        crop_loop(g, test_case & 1 ? "nearest" : "linear", test_case & 2, matches ? 1 : 0.5);
        test_compare(g);
        test_expect_steps(g, "Loop", NULL, !matches);
    }
}

Test(roi_align, matches_the_reference_around_vector_edges) {
    TEST_CASES(g, 12) {
        const int64_t regions = test_pick(g, 0, 6);
        TEST_OP_WITH(g, "RoiAlign",
                     TC_ATTRIBUTES(TC_INT("output_height", test_pick(g, 1, 4)),
                                   TC_INT("output_width", test_pick(g, 1, 4)),
                                   TC_INT("sampling_ratio", test_pick(g, 0, 2)),
                                   TC_STRING("mode", test_case % 2 ? "max" : "avg")),
                     random_maps(g, 3, test_edge(g, 70)),
                     test_input(g, F32, TC_SHAPE(regions, 4), -2, 11),
                     test_input(g, TERCEL_INT64, TC_SHAPE(regions), 0, 2));
        test_compare(g);
    }
}

/* Adaptive sampling would ask for 1e60 samples. */
Test(roi_align, ends_on_regions_without_bound) {
    TEST_CASE(g) {
        TEST_OP(g, "RoiAlign", test_input(g, F32, TC_SHAPE(1, 1, 3, 3), 1, 1),
                TEST_INPUT(g, F32, TC_SHAPE(4, 4), 0, 0, 1e30, 1e30, -1e7, -1e7, 1e7, 1e7, 0, 0,
                           INFINITY, INFINITY, NAN, 0, 2, 2),
                TEST_INTEGERS(g, 0, 0, 0, 0));
        TEST_EXPECT(g, TEST_TENSOR(g, F32, TC_SHAPE(4, 1, 1, 1), 0, 0, 0, 0));
    }
}

Test(roi_align, gives_nan_for_an_empty_region_only_as_the_plugin) {
    TEST_CASE(g) {
        test_value *x = test_input(g, F32, TC_SHAPE(1, 1, 3, 3), 1, 1);
        test_value *roi = TEST_INPUT(g, F32, TC_SHAPE(1, 4), 1, 1, 1, 2);
        TEST_OP(g, "RoiAlign", x, roi, TEST_INTEGERS(g, 0));
        TEST_OP(g, "TRT.ROIAlign_TRT", x, roi, TEST_INPUT(g, TERCEL_INT32, TC_SHAPE(1), 0));
        TEST_EXPECT(g, TEST_TENSOR(g, F32, TC_SHAPE(1, 1, 1, 1), 0),
                    TEST_TENSOR(g, F32, TC_SHAPE(1, 1, 1, 1), NAN));
    }
}

Test(crop, names_what_is_wrong) {
    TEST_CASES(g, 2) {
        TEST_OP(g, "RoiAlign", random_maps(g, 2, 4), test_input(g, F32, TC_SHAPE(2, 4), 0, 3),
                TEST_INPUT(g, TERCEL_INT64, TC_SHAPE(2), 0, test_case ? 2 : -1));
        test_expect_error(g, TERCEL_ERROR_INVALID, test_case ? "batch index 2" : "batch index -1");
    }
    TEST_CASE(g) {
        TEST_OP_WITH(g, "MaxRoiPool", TC_ATTRIBUTES(TEST_INTS("pooled_shape", 2, 2)),
                     random_maps(g, 2, 4), TEST_INPUT(g, F32, TC_SHAPE(1, 5), NAN, 0, 0, 1, 1));
        test_expect_error(g, TERCEL_ERROR_INVALID, "batch index");
    }
    TEST_CASE(g) {
        crop(g, random_maps(g, 2, 4), test_input(g, F32, TC_SHAPE(3, 5, 4), 0, 1), 4, 2);
        test_expect_error(g, TERCEL_ERROR_INVALID, "rois must have shape [2,5,4]");
    }
    TEST_CASE(g) {
        TEST_OP(g, "CropAndResize", random_maps(g, 1, 4),
                test_input(g, F32, TC_SHAPE(1, 5, 4), 0, 1));
        test_expect_error(g, TERCEL_ERROR_INVALID, "'crop_height' is required");
    }
}

Test(grid_sample, matches_the_reference_around_vector_edges) {
    static const char *const modes[] = {"nearest", "linear", "cubic"};
    static const char *const paddings[] = {"zeros", "border", "reflection"};
    TEST_CASES(g, 18) {
        test_value *grid = test_input(g, F32, TC_SHAPE(2, 3, test_pick(g, 1, 9), 2), -2, 2);
        tc_set_real(&grid->tensor, 0, NAN);
        tc_set_real(&grid->tensor, 3, test_case % 2 ? 1e30 : -INFINITY);
        TEST_OP_WITH(g, "GridSample",
                     TC_ATTRIBUTES(TC_STRING("mode", modes[test_case % 3]),
                                   TC_STRING("padding_mode", paddings[test_case / 3 % 3]),
                                   TC_INT("align_corners", test_case / 9)),
                     random_maps(g, 2, test_edge(g, 70)), grid);
        test_compare(g);
        test_expect_steps(g, "tercel.GridSample", "grid_sample", 1);
    }
}

/* The last is long enough that a block on the GPU takes several rounds. */
Test(non_zero, matches_the_reference_on_masks) {
    TEST_CASES(g, 6) {
        const tc_shape shape = test_case < 5 ? test_shape(g, test_case, 1100) : TC_SHAPE(1050000);
        test_value *mask = test_input(g, TERCEL_BOOL, shape, 0, test_case < 5);
        for (int i = 0; i < 50; i++)
            tc_set_integer(&mask->tensor, test_pick(g, 0, tc_count(&mask->tensor) - 1), 1);
        TEST_OP(g, "NonZero", mask);
        test_compare(g);
    }
}
