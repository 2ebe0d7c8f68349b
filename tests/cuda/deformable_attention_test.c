/* Deformable attention as one launch, written as the detectors' exporters write it. */
#include "tests/cuda/gpu.h"

#include <math.h>

TestSuite(kernels_deformable_attention, .init = gpu_require);

#define FP16 TERCEL_PRECISION_FP16
#define FP32 TERCEL_PRECISION_FP32
#define TRANSPOSE(g, x, ...)                                                                       \
    TEST_OP_WITH(g, "Transpose", TC_ATTRIBUTES(TEST_INTS("perm", __VA_ARGS__)), x)
#define RESHAPE(g, x, ...) TEST_OP(g, "Reshape", x, TEST_INTEGERS(g, __VA_ARGS__))

enum { MOST_MAPS = 3 };
static const int64_t heights[MOST_MAPS] = {5, 3, 1}, widths[MOST_MAPS] = {4, 2, 3};
static const int64_t first_tokens[MOST_MAPS + 1] = {0, 20, 26, 29};

typedef struct layer {
    int64_t batch, heads, queries, channels, maps, points[MOST_MAPS];
    const char *padding, *mode;
    bool align_corners;
    bool stacks; /* the maps' samples along a new axis, where others join them */
} layer;

static int64_t first_point(const layer *l, int64_t map) {
    return map ? first_point(l, map - 1) + l->points[map - 1] : 0;
}

static int64_t points_of(const layer *l) {
    return first_point(l, l->maps);
}

static test_value *number(test_graph *g, double value) {
    return TEST_CONSTANT(g, TERCEL_FLOAT32, TEST_SCALAR, value);
}

static test_value *slice(test_graph *g, test_value *x, int64_t axis, int64_t start, int64_t end) {
    return TEST_OP(g, "Slice", x, TEST_INTEGERS(g, start), TEST_INTEGERS(g, end),
                   TEST_INTEGERS(g, axis));
}

/* [batch, rows, heads, size] from a layer, so that it is float16 in that precision. */
static test_value *project(test_graph *g, const layer *l, int64_t rows, int64_t size) {
    test_value *w = test_constant(g, TERCEL_FLOAT32, TC_SHAPE(16, l->heads * size), -0.5, 0.5);
    return RESHAPE(g, TEST_OP(g, "MatMul", GPU_INPUT(g, l->batch, rows, 16), w), l->batch, rows,
                   l->heads, size);
}

static test_value *values_of(test_graph *g, const layer *l) {
    return project(g, l, first_tokens[l->maps], l->channels);
}

static test_value *softmax_weights(test_graph *g, const layer *l) {
    return TEST_OP(g, "Softmax", project(g, l, l->queries, points_of(l)));
}

static test_value *given_grid(test_graph *g, const layer *l, double reach) {
    return test_input(g, TERCEL_FLOAT32, TC_SHAPE(l->batch, l->queries, l->heads, points_of(l), 2),
                      -reach, reach);
}

static test_value *grid_from_boxes(test_graph *g, const layer *l) {
    test_value *boxes =
        test_input(g, TERCEL_FLOAT32, TC_SHAPE(l->batch, l->queries, 1, 1, 4), 0, 1);
    test_value *offsets = RESHAPE(g, project(g, l, l->queries, 2 * points_of(l)), 0, 0, 0, -1, 2);
    offsets = TEST_OP(g, "Div", offsets,
                      test_constant(g, TERCEL_FLOAT32, TC_SHAPE(points_of(l), 1), 1, 4));
    offsets =
        TEST_OP(g, "Mul", TEST_OP(g, "Mul", offsets, slice(g, boxes, 4, 2, 4)), number(g, 0.5));
    test_value *locations = TEST_OP(g, "Add", slice(g, boxes, 4, 0, 2), offsets);
    return TEST_OP(g, "Sub", TEST_OP(g, "Mul", number(g, 2), locations), number(g, 1));
}

static test_value *sample_map(test_graph *g, const layer *l, test_value *values, test_value *grid,
                              int64_t map) {
    const int64_t all = l->batch * l->heads;
    test_value *image = slice(g, values, 1, first_tokens[map], first_tokens[map + 1]);
    image = RESHAPE(g, TRANSPOSE(g, image, 0, 2, 3, 1), all, -1, heights[map], widths[map]);
    grid = slice(g, grid, 3, first_point(l, map), first_point(l, map + 1));
    grid = RESHAPE(g, TRANSPOSE(g, grid, 0, 2, 1, 3, 4), all, l->queries, -1, 2);
    const char *padding = l->padding ? l->padding : "zeros", *mode = l->mode ? l->mode : "linear";
    test_value *samples =
        TEST_OP_WITH(g, "GridSample",
                     TC_ATTRIBUTES(TC_STRING("padding_mode", padding), TC_STRING("mode", mode),
                                   TC_INT("align_corners", l->align_corners)),
                     image, grid);
    return l->stacks ? RESHAPE(g, samples, 0, 0, 0, 1, -1) : samples;
}

/* Gives [batch, queries, heads * channels]. */
static test_value *attend(test_graph *g, const layer *l, test_value *values, test_value *grid,
                          test_value *weights) {
    test_value *parts[MOST_MAPS];
    for (int64_t map = 0; map < l->maps; map++) parts[map] = sample_map(g, l, values, grid, map);
    test_value *samples =
        test_add_node(g, "Concat", TC_ATTRIBUTES(TC_INT("axis", 3)), 1, parts, (size_t)l->maps)[0];
    weights = RESHAPE(g, TRANSPOSE(g, weights, 0, 2, 1, 3), -1, 1, l->queries, points_of(l));
    test_value *terms = TEST_OP(g, "Mul", RESHAPE(g, samples, 0, 0, 0, -1), weights);
    test_value *sums = TEST_OP(g, "ReduceSum", terms, TEST_INTEGERS(g, 3));
    return TRANSPOSE(g, RESHAPE(g, sums, l->batch, -1, l->queries), 0, 2, 1);
}

/* No step of the pattern may be left, but for so many programs. */
static void expect_launches(test_graph *g, tercel_precision precision, size_t count,
                            size_t programs) {
    const test_result result = gpu_compare(g, precision);
    cr_assert_eq(gpu_count_steps(&result, "deformable_attention", ""), count, "%s",
                 test_describe(g));
    static const char *const gone[] = {"grid_sample", "softmax", "reduce", "copy", "concat"};
    for (size_t i = 0; i < TC_COUNT(gone); i++)
        cr_assert_eq(gpu_count_steps(&result, gone[i], ""), 0, "%s in\n%s", gone[i],
                     test_describe(g));
    cr_assert_eq(gpu_count_steps(&result, "elementwise", ""), programs, "%s", test_describe(g));
}

Test(kernels_deformable_attention, matches_the_reference_across_block_edges) {
    static const layer cases[] = {
        {1, 8, 5, 8, 2, {4, 2}},     {2, 2, 9, 32, 3, {4, 4, 4}, .stacks = true},
        {1, 3, 7, 24, 3, {3, 9, 1}}, {3, 1, 33, 16, 1, {2}},
        {1, 2, 2, 128, 2, {64, 64}},
    };
    TEST_CASES(g, 2 * TC_COUNT(cases)) {
        const layer *l = &cases[test_case / 2];
        attend(g, l, values_of(g, l), grid_from_boxes(g, l), softmax_weights(g, l));
        expect_launches(g, test_case % 2 ? FP16 : FP32, 1, 0);
    }
}

Test(kernels_deformable_attention, borders_and_wild_locations_are_grid_samples) {
    static const char *const paddings[] = {"zeros", "border", "reflection"};
    static const float wild[] = {NAN, 0, 0, INFINITY, -INFINITY, 0, 1e30F, -1e30F, -1, -1, 1, 1};
    TEST_CASES(g, 6) {
        const layer l = {
            1, 2, 6, 8, 2, {2, 3}, paddings[test_case / 2], .align_corners = test_case % 2};
        test_value *grid = given_grid(g, &l, 1.6), *weights = GPU_INPUT(g, 1, 6, 2, 5);
        memcpy(grid->tensor.data, wild, sizeof wild);
        ((float *)weights->tensor.data)[0] = NAN;
        attend(g, &l, values_of(g, &l), grid, weights);
        expect_launches(g, FP32, 1, 0);
    }
}

Test(kernels_deformable_attention, layers_that_share_their_values_leave_no_copy) {
    const layer l = {1, 4, 5, 8, 2, {4, 2}};
    TEST_CASE(g) {
        test_value *values = values_of(g, &l);
        for (int i = 0; i < 2; i++) {
            test_value *y = attend(g, &l, values, grid_from_boxes(g, &l), softmax_weights(g, &l));
            TEST_OP(g, "MatMul", y, test_constant(g, TERCEL_FLOAT32, TC_SHAPE(32, 8), -1, 1));
        }
        expect_launches(g, FP16, 2, 0);
    }
}

/* The last transpose must not move on past the gate, where it would multiply. */
Test(kernels_deformable_attention, a_gate_reads_the_result_in_its_own_order) {
    const layer l = {1, 2, 5, 8, 1, {2}};
    TEST_CASE(g) {
        test_value *y =
            attend(g, &l, values_of(g, &l), grid_from_boxes(g, &l), softmax_weights(g, &l));
        TEST_OP(g, "Mul", GPU_INPUT(g, 1, 5, 16), y);
        expect_launches(g, FP32, 1, 1);
    }
}

Test(kernels_deformable_attention, each_map_may_have_its_own_reference_point) {
    const layer l = {2, 2, 3, 8, 3, {2, 2, 2}, .stacks = true};
    TEST_CASE(g) {
        test_value *offsets = TEST_OP(g, "Div", GPU_INPUT(g, 2, 3, 2, 3, 2, 2),
                                      test_constant(g, TERCEL_FLOAT32, TC_SHAPE(3, 1, 2), 2, 5));
        test_value *grid = TEST_OP(g, "Add", GPU_INPUT(g, 2, 3, 1, 3, 1, 2), offsets);
        attend(g, &l, values_of(g, &l), RESHAPE(g, grid, 0, 0, 0, -1, 2), softmax_weights(g, &l));
        expect_launches(g, FP32, 1, 0);
    }
}

Test(kernels_deformable_attention, other_arithmetic_and_other_softmaxes_stay_steps) {
    const layer l = {1, 2, 4, 8, 2, {2, 2}};
    TEST_CASE(g) {
        test_value *grid =
            TEST_OP(g, "Sub", number(g, 0.5), TEST_OP(g, "Abs", given_grid(g, &l, 2)));
        test_value *weights =
            TEST_OP_WITH(g, "Softmax", TC_ATTRIBUTES(TC_INT("axis", 1)), GPU_INPUT(g, 1, 4, 2, 4));
        attend(g, &l, values_of(g, &l), grid, weights);
        g->options.disable = "fuse-rows";
        const test_result result = gpu_compare(g, FP32);
        cr_assert_eq(gpu_count_steps(&result, "deformable_attention", ""), 1);
        cr_assert_eq(gpu_count_steps(&result, "softmax", ""), 1);
        cr_assert_eq(gpu_count_steps(&result, "elementwise", ""), 1);
    }
}

Test(kernels_deformable_attention, other_sampling_and_odd_channels_are_left_alone) {
    static const layer cases[] = {{1, 2, 4, 8, 2, {2, 2}, .mode = "cubic"},
                                  {1, 2, 4, 6, 2, {2, 2}}};
    TEST_CASES(g, TC_COUNT(cases)) {
        const layer *l = &cases[test_case];
        attend(g, l, values_of(g, l), given_grid(g, l, 1), softmax_weights(g, l));
        const test_result result = gpu_compare(g, FP32);
        cr_assert_eq(gpu_count_steps(&result, "grid_sample", ""), 2);
    }
}
