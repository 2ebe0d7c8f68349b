/* Islands of light nodes as one launch: the forms that detectors have, and random ones. */
#include "tests/cuda/gpu.h"

#include <math.h>

TestSuite(kernels_rows, .init = gpu_require);
TestSuite(rows, .init = gpu_require);

#define FP32 TERCEL_PRECISION_FP32
#define FP16 TERCEL_PRECISION_FP16

/* The tuner passes over a wrong kernel with a warning, and the results would then be right. */
static void refuse_warnings(void *user TC_UNUSED, tercel_log_level level, const char *message) {
    cr_expect(level != TERCEL_LOG_WARNING, "%s", message);
}

static test_result compare_fused(test_graph *g, tercel_precision precision) {
    g->options.disable = "library-kernels";
    g->options.log = refuse_warnings;
    return gpu_compare(g, precision);
}

static void expect_one_launch(test_graph *g) {
    const test_result result = compare_fused(g, FP32);
    cr_assert_eq(gpu_count_steps(&result, "rows", ""), 1, "%s", test_describe(g));
    cr_assert_eq(result.plan.step_count, 1, "%s", test_describe(g));
}

static test_value *slice(test_graph *g, test_value *x, int64_t axis, int64_t begin, int64_t end,
                         int64_t step) {
    return TEST_OP(g, "Slice", x, TEST_INTEGERS(g, begin), TEST_INTEGERS(g, end),
                   TEST_INTEGERS(g, axis), TEST_INTEGERS(g, step));
}

static test_value *columns(test_graph *g, test_value *x, int64_t begin, int64_t end) {
    return slice(g, x, -1, begin, end, 1);
}

static test_value *cast(test_graph *g, test_value *x, tercel_type type) {
    return TEST_OP_WITH(g, "Cast", TC_ATTRIBUTES(TC_INT("to", type)), x);
}

static test_value *softmax(test_graph *g, test_value *x, int64_t axis) {
    return TEST_OP_WITH(g, "Softmax", TC_ATTRIBUTES(TC_INT("axis", axis)), x);
}

static test_value *number(test_graph *g, double value) {
    return TEST_CONSTANT(g, TERCEL_FLOAT32, TEST_SCALAR, value);
}

#define CONSTANT(g, ...) test_constant((g), TERCEL_FLOAT32, TC_SHAPE(__VA_ARGS__), 0.5, 2)
#define CONCAT(g, axis, ...)                                                                       \
    TEST_OP_WITH(g, "Concat", TC_ATTRIBUTES(TC_INT("axis", axis)), __VA_ARGS__)
#define RESHAPE(g, x, ...) TEST_OP(g, "Reshape", x, TEST_INTEGERS(g, __VA_ARGS__))
#define TRANSPOSE(g, x, ...)                                                                       \
    TEST_OP_WITH(g, "Transpose", TC_ATTRIBUTES(TEST_INTS("perm", __VA_ARGS__)), x)

/* ---- Detectors ------------------------------------------------------------------------------- */

enum { ANCHORS = 9 * 7 + 5 * 4 + 3 * 3 };

/* The float16 outputs of three levels' layers, as [batch, ANCHORS, channels] in float32. */
static test_value *levels(test_graph *g, int64_t batch, int64_t channels) {
    static const int64_t sizes[][2] = {{9, 7}, {5, 4}, {3, 3}};
    test_value *parts[3];
    for (int i = 0; i < 3; i++) {
        const tc_shape shape = TC_SHAPE(batch, sizes[i][0], sizes[i][1], channels);
        test_value *x = cast(g, test_input(g, TERCEL_FLOAT16, shape, -4, 4), TERCEL_FLOAT32);
        parts[i] = RESHAPE(g, x, batch, -1, channels);
    }
    return CONCAT(g, 1, parts[0], parts[1], parts[2]);
}

Test(kernels_rows, decodes_distributions_of_distances) {
    TEST_CASES(g, 2) {
        const int64_t batch = test_case ? 3 : 1;
        test_value *bins = RESHAPE(g, levels(g, batch, 64), batch, ANCHORS, 4, 16);
        test_value *shares = TRANSPOSE(g, softmax(g, bins, 3), 0, 3, 2, 1);
        test_value *sides =
            RESHAPE(g, TEST_OP(g, "Conv", shares, CONSTANT(g, 1, 16, 1, 1)), batch, 4, ANCHORS);
        test_value *centres = CONSTANT(g, 1, 2, ANCHORS);
        test_value *low = TEST_OP(g, "Sub", centres, slice(g, sides, 1, 0, 2, 1));
        test_value *high = TEST_OP(g, "Add", centres, slice(g, sides, 1, 2, 4, 1));
        test_value *middle = TEST_OP(g, "Div", TEST_OP(g, "Add", low, high), number(g, 2));
        test_value *boxes = CONCAT(g, 1, middle, TEST_OP(g, "Sub", high, low));
        test_value *scores = TEST_OP(g, "Sigmoid", TRANSPOSE(g, levels(g, batch, 24), 0, 2, 1));
        CONCAT(g, 1, TEST_OP(g, "Mul", boxes, CONSTANT(g, 1, ANCHORS)), scores);
        expect_one_launch(g);
    }
}

/* Boxes and scores are two tensors, and only the node that reads both ties them together. */
static void expect_one_launch_before_nms(test_graph *g, test_value *boxes, test_value *scores) {
    TEST_NODE(g, "TRT.EfficientNMS_TRT",
              TC_ATTRIBUTES(TC_FLOAT("score_threshold", 0.3f), TC_FLOAT("iou_threshold", 0.5f),
                            TC_INT("max_output_boxes", 10)),
              4, boxes, scores);
    const test_result result = compare_fused(g, FP32);
    cr_assert_eq(gpu_count_steps(&result, "rows", ""), 1);
    cr_assert_eq(result.plan.step_count, 2);
}

Test(kernels_rows, decodes_a_grid_with_objectness) {
    TEST_CASES(g, 2) {
        test_value *all = levels(g, test_case ? 3 : 1, 4 + 1 + 6);
        test_value *centres = TEST_OP(g, "Add", columns(g, all, 0, 2), CONSTANT(g, ANCHORS, 2));
        test_value *boxes = CONCAT(g, 2, centres, TEST_OP(g, "Exp", columns(g, all, 2, 4)));
        expect_one_launch_before_nms(
            g, TEST_OP(g, "Mul", boxes, CONSTANT(g, ANCHORS, 1)),
            TEST_OP(g, "Mul", columns(g, all, 4, 5), columns(g, all, 5, 11)));
    }
}

Test(kernels_rows, joins_the_levels_of_separate_heads) {
    TEST_CASES(g, 2) {
        const int64_t batch = test_case ? 3 : 1;
        test_value *boxes = TEST_OP(g, "Mul", levels(g, batch, 4), CONSTANT(g, 4));
        expect_one_launch_before_nms(g, boxes, levels(g, batch, 7));
    }
}

Test(kernels_rows, decodes_several_anchors_for_each_pixel) {
    TEST_CASES(g, 2) {
        const int64_t batch = test_case ? 3 : 1;
        test_value *parts[2];
        for (int i = 0; i < 2; i++) {
            const int64_t side = i ? 3 : 6;
            test_value *x = TEST_OP(g, "Sigmoid", GPU_INPUT(g, batch, side, side, 3 * 9));
            x = TRANSPOSE(g, RESHAPE(g, x, batch, side, side, 3, 9), 0, 3, 1, 2, 4);
            test_value *xy = TEST_OP(g, "Add", columns(g, x, 0, 2), CONSTANT(g, side, side, 2));
            test_value *size = TEST_OP(g, "Mul", columns(g, x, 2, 4), CONSTANT(g, 3, 1, 1, 2));
            parts[i] = RESHAPE(g, CONCAT(g, 4, xy, size, columns(g, x, 4, 9)), batch, -1, 9);
        }
        CONCAT(g, 1, parts[0], parts[1]);
        expect_one_launch(g);
    }
}

Test(kernels_rows, refines_boxes_column_by_column) {
    TEST_CASES(g, 2) {
        const int64_t batch = test_case ? 3 : 1;
        test_value *shares = softmax(g, RESHAPE(g, GPU_INPUT(g, batch, 37, 4 * 33), -1, 33), 1);
        test_value *sides =
            RESHAPE(g, TEST_OP(g, "MatMul", shares, CONSTANT(g, 33, 1)), batch, 37, 4);
        test_value *boxes = TEST_OP(g, "Sigmoid", GPU_INPUT(g, batch, 37, 4)), *corners[4];
        for (int i = 0; i < 4; i++) {
            test_value *size = columns(g, boxes, 2 + i % 2, 3 + i % 2);
            corners[i] = TEST_OP(g, i < 2 ? "Sub" : "Add", columns(g, boxes, i % 2, i % 2 + 1),
                                 TEST_OP(g, "Mul", columns(g, sides, i, i + 1), size));
        }
        test_output(g, CONCAT(g, -1, corners[0], corners[1], corners[2], corners[3]));
        test_output(g, boxes);
        expect_one_launch(g);
    }
}

Test(kernels_rows, gives_all_that_a_selection_reads) {
    TEST_CASES(g, 2) {
        test_value *all = TEST_OP(g, "Sigmoid", levels(g, test_case ? 3 : 1, 4 + 9));
        test_output(g, columns(g, all, 0, 4));
        test_value *scores = test_output(g, columns(g, all, 4, 13));
        test_output(g, TEST_OP(g, "ReduceMax", scores, TEST_INTEGERS(g, 2)));
        expect_one_launch(g);
    }
}

/* ---- Around layers --------------------------------------------------------------------------- */

Test(kernels_rows, converts_an_input) {
    TEST_CASES(g, 8) {
        const int64_t batch = test_case & 1 ? 3 : 1;
        test_value *x = GPU_INPUT(g, batch, 3, 19, 23);
        if (test_case & 2) {
            x = test_input(g, TERCEL_UINT8, TC_SHAPE(batch, 19, 23, 3), 0, 255);
            x = TRANSPOSE(g, cast(g, x, TERCEL_FLOAT32), 0, 3, 1, 2);
        }
        x = TEST_OP(g, "Div", TEST_OP(g, "Sub", x, CONSTANT(g, 3, 1, 1)), CONSTANT(g, 3, 1, 1));
        test_output(g, gpu_conv(g, x, 3, 8, 3, 1));
        const test_result result = compare_fused(g, test_case & 4 ? FP16 : FP32);
        cr_assert_str_eq(result.steps[0].kernel, "rows");
        cr_assert_str_eq(result.steps[1].op, "Conv");
    }
}

Test(kernels_rows, pads_slices_and_concatenations) {
    TEST_CASES(g, 4) {
        test_value *x = GPU_INPUT(g, test_case & 1 ? 3 : 1, 5, 7, 24);
        x = test_case & 2 ? CONCAT(g, 3, GPU_INPUT(g, x->tensor.shape.dims[0], 5, 7, 128),
                                   columns(g, x, 0, 10))
                          : columns(g, x, 10, 20);
        TEST_OP(g, "Pad", x, TEST_INTEGERS(g, 0, 0, 0, 0, 0, 0, 0, 6));
        g->tolerance = TEST_EXACT;
        expect_one_launch(g);
    }
}

/* Every size of tile ends in a partial one, and the programs are of every length. */
Test(kernels_rows, reduces_what_it_casts) {
    static const int64_t sizes[][2] = {{1, 80}, {3, 7}, {5, 128}, {33, 2}, {259, 3}, {1030, 8}};
    TEST_CASES(g, TC_COUNT(sizes)) {
        const tc_shape shape = TC_SHAPE(sizes[test_case][0], sizes[test_case][1]);
        test_value *x = test_input(g, test_case % 2 ? TERCEL_INT8 : TERCEL_FLOAT16, shape, -99, 99);
        TEST_OP(g, "ReduceMax", cast(g, x, TERCEL_FLOAT32), TEST_INTEGERS(g, 1));
        g->tolerance = TEST_EXACT;
        expect_one_launch(g);
    }
}

/* The last case's squares are beyond float32. */
Test(kernels_rows, normalizes_short_lines) {
    TEST_CASES(g, 4) {
        const double reach = test_case == 3 ? 1e25 : 1;
        const tc_shape shape = TC_SHAPE(test_case ? 3 : 1, 11, 24);
        test_value *x = test_input(g, TERCEL_FLOAT32, shape, -reach, reach);
        x = test_case == 2 ? TEST_OP(g, "RMSNormalization", x, CONSTANT(g, 24))
                           : TEST_OP(g, "LayerNormalization", x, CONSTANT(g, 24), CONSTANT(g, 24));
        TEST_OP(g, "Add", x, GPU_INPUT(g, 11, 24));
        expect_one_launch(g);
    }
}

Test(kernels_rows, rounds_where_the_nodes_did) {
    TEST_CASE(g) {
        test_value *x = TEST_OP(g, "Mul", GPU_INPUT(g, 21, 8), number(g, 1e5));
        x = cast(g, TRANSPOSE(g, cast(g, x, TERCEL_FLOAT16), 1, 0), TERCEL_FLOAT32);
        cast(g, TEST_OP(g, "Sub", x, CONSTANT(g, 21)), TERCEL_FLOAT16);
        g->tolerance = TEST_EXACT;
        expect_one_launch(g);
    }
}

Test(kernels_rows, keeps_infinities_and_nans) {
    TEST_CASE(g) {
        test_value *x = TEST_INPUT(g, TERCEL_FLOAT32, TC_SHAPE(4, 3), 1, NAN, 2, -INFINITY, 0, 1,
                                   INFINITY, 0, 1, -INFINITY, -INFINITY, -INFINITY);
        CONCAT(g, 1, softmax(g, x, 1), TEST_OP(g, "ReduceMax", x, TEST_INTEGERS(g, 1)),
               TEST_OP(g, "ReduceMin", x, TEST_INTEGERS(g, 1)));
        expect_one_launch(g);
    }
}

static test_value *max_pool(test_graph *g, test_value *x, int64_t size) {
    return TEST_OP_WITH(
        g, "MaxPool",
        TC_ATTRIBUTES(TEST_INTS("kernel_shape", 1, 2), TEST_INTS("strides", size, size)), x);
}

/* The pooled image is too large to copy, so it and the island's output lie in the Concat. */
Test(rows, reads_and_writes_ranges_of_channels) {
    TEST_CASE(g) {
        test_value *x = max_pool(g, TRANSPOSE(g, GPU_INPUT(g, 1, 33, 33, 256), 0, 3, 1, 2), 1);
        test_value *gates = TEST_OP(g, "Sigmoid", slice(g, x, 1, 3, 11, 1));
        max_pool(g, CONCAT(g, 1, x, gates), 16);
        const test_result result = compare_fused(g, FP32);
        cr_assert_eq(gpu_count_steps(&result, "rows", ",8]"), 1);
        cr_assert_eq(gpu_count_steps(&result, "concat", ""), 0);
    }
}

/* Rows that run on from one pixel into the next could not follow a pitch. */
Test(rows, a_flattened_input_stays_dense) {
    TEST_CASE(g) {
        test_value *x = max_pool(g, GPU_INPUT(g, 1, 8, 9, 10), 1);
        test_value *y = max_pool(g, GPU_INPUT(g, 1, 8, 9, 10), 1);
        max_pool(g, CONCAT(g, 1, x, y), 1);
        test_value *flat = RESHAPE(g, TRANSPOSE(g, x, 0, 2, 3, 1), -1);
        TEST_OP(g, "Tanh", slice(g, flat, 0, 1, 600, 3));
        const test_result result = compare_fused(g, FP32);
        cr_assert_eq(gpu_count_steps(&result, "rows", "[200]"), 1);
    }
}

/* ---- What is left alone ---------------------------------------------------------------------- */

Test(rows, a_view_is_not_worth_fusing) {
    TEST_CASE(g) {
        TEST_OP(g, "Sigmoid", columns(g, GPU_INPUT(g, 20, 16), 4, 12));
        const test_result result = compare_fused(g, FP32);
        cr_assert_eq(gpu_count_steps(&result, "rows", ""), 0);
    }
}

Test(rows, a_long_line_is_loaded) {
    TEST_CASE(g) {
        test_value *x = softmax(g, GPU_INPUT(g, 3, 700), 1);
        TEST_OP(g, "Sqrt", slice(g, x, 1, 1, 700, 2));
        const test_result result = compare_fused(g, FP32);
        cr_assert_eq(gpu_count_steps(&result, "softmax", ""), 1);
        cr_assert_eq(gpu_count_steps(&result, "rows", ""), 1);
    }
}

Test(rows, a_deep_chain_becomes_several_islands) {
    TEST_CASE(g) {
        test_value *x = GPU_INPUT(g, 5, 3);
        for (int i = 0; i < 300; i++) x = softmax(g, TEST_OP(g, "Add", x, CONSTANT(g, 3)), 1);
        const test_result result = compare_fused(g, FP32);
        cr_assert_leq(result.plan.step_count, 30);
    }
}

/* ---- Random islands -------------------------------------------------------------------------- */

typedef struct shaped {
    test_value *value;
    tc_shape shape;
} shaped;

static shaped random_slice(test_graph *g, shaped x, int axis) {
    int64_t *size = &x.shape.dims[axis];
    const int64_t begin = test_pick(g, 0, *size / 3), end = *size - test_pick(g, 0, *size / 3);
    const int64_t step = TEST_ONE_OF(g, 1, 1, 2, -1);
    x.value = step > 0 ? slice(g, x.value, axis, begin, end, step)
                       : slice(g, x.value, axis, end - 1, begin - 1 - *size, step);
    *size = step == 2 ? (end - begin + 1) / 2 : end - begin;
    return x;
}

static shaped random_transpose(test_graph *g, shaped x, int axis) {
    int64_t order[] = {0, 1, 2};
    const int other = (axis + 1) % 3;
    const int64_t size = x.shape.dims[axis];
    order[axis] = other;
    order[other] = axis;
    x.shape.dims[axis] = x.shape.dims[other];
    x.shape.dims[other] = size;
    return (shaped){TRANSPOSE(g, x.value, order[0], order[1], order[2]), x.shape};
}

/* Moves a factor from one axis to another. */
static shaped random_reshape(test_graph *g, shaped x, int axis) {
    int64_t factor = test_pick(g, 1, x.shape.dims[axis]);
    while (x.shape.dims[axis] % factor) factor++;
    x.shape.dims[axis] /= factor;
    x.shape.dims[(axis + test_pick(g, 1, 2)) % 3] *= factor;
    return (shaped){TEST_OP(g, "Reshape", x.value, test_integers(g, x.shape.dims, 3)), x.shape};
}

static shaped random_concat(test_graph *g, shaped x, int axis) {
    shaped other = random_slice(g, x, axis);
    other.value = test_pick(g, 0, 1) ? TEST_OP(g, "Tanh", other.value)
                                     : test_input(g, TERCEL_FLOAT32, other.shape, -1, 1);
    x.shape.dims[axis] += other.shape.dims[axis];
    return (shaped){CONCAT(g, axis, other.value, x.value), x.shape};
}

static shaped random_pad(test_graph *g, shaped x, int axis) {
    static const char *const modes[] = {"constant", "edge", "wrap", "reflect"};
    const char *mode = modes[test_pick(g, 0, x.shape.dims[axis] > 2 ? 3 : 2)];
    int64_t pads[6] = {0};
    x.shape.dims[axis] += pads[axis] = test_pick(g, 0, 1);
    x.shape.dims[axis] += pads[3 + axis] = test_pick(g, 1, 2);
    return (shaped){TEST_OP_WITH(g, "Pad", TC_ATTRIBUTES(TC_STRING("mode", mode)), x.value,
                                 test_integers(g, pads, 6), number(g, 0.25)),
                    x.shape};
}

static shaped random_reduce(test_graph *g, shaped x, int axis) {
    static const char *const ops[] = {"ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin"};
    x.shape.dims[axis] = 1;
    return (shaped){TEST_OP(g, ops[test_pick(g, 0, 3)], x.value, TEST_INTEGERS(g, axis)), x.shape};
}

/* With a reduction of itself, an input or a constant, on either side. */
static shaped random_arithmetic(test_graph *g, shaped x, int axis) {
    static const char *const ops[] = {"Add", "Sub", "Mul", "Max"};
    tc_shape shape = x.shape;
    if (test_pick(g, 0, 1)) shape.dims[axis] = 1;
    const int64_t kind = test_pick(g, 0, 2);
    test_value *other = kind == 0   ? random_reduce(g, x, axis).value
                        : kind == 1 ? test_input(g, TERCEL_FLOAT32, shape, -1, 1)
                                    : test_constant(g, TERCEL_FLOAT32, shape, -1, 1);
    const char *op = ops[test_pick(g, 0, 3)];
    x.value = test_pick(g, 0, 1) ? TEST_OP(g, op, x.value, other) : TEST_OP(g, op, other, x.value);
    return x;
}

static shaped random_softmax(test_graph *g, shaped x, int axis) {
    return (shaped){softmax(g, x.value, axis), x.shape};
}

static shaped random_norm(test_graph *g, shaped x, int axis TC_UNUSED) {
    x.value = TEST_OP_WITH(g, "LayerNormalization", TC_ATTRIBUTES(TC_FLOAT("epsilon", 0.5f)),
                           x.value, CONSTANT(g, x.shape.dims[2]));
    return x;
}

static shaped random_product(test_graph *g, shaped x, int axis TC_UNUSED) {
    const int64_t depth = x.shape.dims[2];
    const int64_t width = x.shape.dims[2] = test_pick(g, 1, 5);
    test_value *w = test_constant(g, TERCEL_FLOAT32, TC_SHAPE(depth, width), -0.5, 0.5);
    test_value *y = TEST_OP(g, "Add", TEST_OP(g, "MatMul", x.value, w), CONSTANT(g, width));
    return (shaped){TEST_OP(g, "Tanh", y), x.shape};
}

Test(kernels_rows, random_islands_match_the_reference) {
    enum { CASES = 120 };
    static shaped (*const changes[])(test_graph *, shaped, int) = {
        random_slice,   random_transpose, random_reshape,    random_concat,
        random_pad,     random_reduce,    random_arithmetic, random_arithmetic,
        random_softmax, random_norm,      random_product};
    size_t fused = 0;
    TEST_CASES(g, CASES) {
        shaped x = {.shape = TC_SHAPE(TEST_ONE_OF(g, 1, 3), test_pick(g, 1, 40),
                                      TEST_ONE_OF(g, 1, 2, 3, 4, 8, 12, 16))};
        const tercel_type type = (tercel_type)TEST_ONE_OF(g, TERCEL_FLOAT32, TERCEL_FLOAT16);
        x.value = cast(g, test_input(g, type, x.shape, -1, 1), TERCEL_FLOAT32);
        for (int64_t left = test_pick(g, 3, 8); left > 0; left--) {
            const int axis = (int)test_pick(g, 0, 2);
            x = changes[test_pick(g, 0, TC_COUNT(changes) - 1)](g, x, axis);
            if (left == 1 || test_pick(g, 0, 5) == 0) test_output(g, x.value);
        }
        g->tolerance.absolute = 1e-5; /* a sum of a hundred terms can cancel */
        const test_result result = compare_fused(g, FP32);
        fused += gpu_count_steps(&result, "rows", "") > 0;
    }
    cr_assert_geq(fused, CASES * 9 / 10, "only %zu were fused", fused);
}
