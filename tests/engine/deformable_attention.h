/* Deformable attention as the detectors' exporters write it, for the tests of the CPU's kernel and
 * of the GPU's. */
#pragma once

#include "tests/engine/layers.h"

enum { MOST_MAPS = 3 };
static const int64_t heights[MOST_MAPS] = {5, 3, 1}, widths[MOST_MAPS] = {4, 2, 3};
static const int64_t first_tokens[MOST_MAPS + 1] = {0, 20, 26, 29};

typedef struct layer {
    int64_t batch, heads, queries, channels, maps, points[MOST_MAPS];
    const char *padding, *mode;
    bool align_corners;
    bool stacks; /* the maps' samples along a new axis, where others join them */
} layer;

static inline int64_t first_point(const layer *l, int64_t map) {
    return map ? first_point(l, map - 1) + l->points[map - 1] : 0;
}

static inline int64_t points_of(const layer *l) {
    return first_point(l, l->maps);
}

static inline test_value *slice(test_graph *g, test_value *x, int64_t axis, int64_t start,
                                int64_t end) {
    return TEST_OP(g, "Slice", x, TEST_INTEGERS(g, start), TEST_INTEGERS(g, end),
                   TEST_INTEGERS(g, axis));
}

/* [batch, rows, heads, size] from a layer, so that it is float16 in that precision. */
static inline test_value *project(test_graph *g, const layer *l, int64_t rows, int64_t size) {
    test_value *w = test_constant(g, TERCEL_FLOAT32, TC_SHAPE(16, l->heads * size), -0.5, 0.5);
    return RESHAPE(g, TEST_OP(g, "MatMul", UNIT_INPUT(g, l->batch, rows, 16), w), l->batch, rows,
                   l->heads, size);
}

static inline test_value *values_of(test_graph *g, const layer *l) {
    return project(g, l, first_tokens[l->maps], l->channels);
}

static inline test_value *softmax_weights(test_graph *g, const layer *l) {
    return TEST_OP(g, "Softmax", project(g, l, l->queries, points_of(l)));
}

static inline test_value *given_grid(test_graph *g, const layer *l, double reach) {
    return test_input(g, TERCEL_FLOAT32, TC_SHAPE(l->batch, l->queries, l->heads, points_of(l), 2),
                      -reach, reach);
}

static inline test_value *grid_from_boxes(test_graph *g, const layer *l) {
    test_value *boxes =
        test_input(g, TERCEL_FLOAT32, TC_SHAPE(l->batch, l->queries, 1, 1, 4), 0, 1);
    test_value *offsets = RESHAPE(g, project(g, l, l->queries, 2 * points_of(l)), 0, 0, 0, -1, 2);
    offsets = TEST_OP(g, "Div", offsets,
                      test_constant(g, TERCEL_FLOAT32, TC_SHAPE(points_of(l), 1), 1, 4));
    offsets =
        TEST_OP(g, "Mul", TEST_OP(g, "Mul", offsets, slice(g, boxes, 4, 2, 4)), scalar(g, 0.5));
    test_value *locations = TEST_OP(g, "Add", slice(g, boxes, 4, 0, 2), offsets);
    return TEST_OP(g, "Sub", TEST_OP(g, "Mul", scalar(g, 2), locations), scalar(g, 1));
}

static inline test_value *sample_map(test_graph *g, const layer *l, test_value *values,
                                     test_value *grid, int64_t map) {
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
static inline test_value *attend(test_graph *g, const layer *l, test_value *values,
                                 test_value *grid, test_value *shares) {
    test_value *parts[MOST_MAPS];
    for (int64_t map = 0; map < l->maps; map++) parts[map] = sample_map(g, l, values, grid, map);
    test_value *samples =
        test_add_node(g, "Concat", TC_ATTRIBUTES(TC_INT("axis", 3)), 1, parts, (size_t)l->maps)[0];
    shares = RESHAPE(g, TRANSPOSE(g, shares, 0, 2, 1, 3), -1, 1, l->queries, points_of(l));
    test_value *terms = TEST_OP(g, "Mul", RESHAPE(g, samples, 0, 0, 0, -1), shares);
    test_value *sums = TEST_OP(g, "ReduceSum", terms, TEST_INTEGERS(g, 3));
    return TRANSPOSE(g, RESHAPE(g, sums, l->batch, -1, l->queries), 0, 2, 1);
}
