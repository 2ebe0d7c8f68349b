/* Shorthands for the small networks that the engine's tests build. */
#pragma once

#include "tests/support/harness.h"

#include <math.h>

static inline test_value *image(test_graph *g, int64_t batch, int64_t channels, int64_t height,
                                int64_t width) {
    return test_input(g, TERCEL_FLOAT32, TC_SHAPE(batch, channels, height, width), -1, 1);
}

static inline test_value *scalar(test_graph *g, double value) {
    return TEST_CONSTANT(g, TERCEL_FLOAT32, TEST_SCALAR, value);
}

static inline test_value *weights(test_graph *g, tc_shape shape, double low, double high) {
    return test_constant(g, TERCEL_FLOAT32, shape, low, high);
}

typedef struct conv_shape {
    int64_t inputs, outputs, side, stride, groups;
} conv_shape;

/* Padded to keep the size, with weights that keep the values near 1. */
static inline test_value *conv(test_graph *g, test_value *x, conv_shape s) {
    const int64_t groups = TC_MAX(s.groups, 1), stride = TC_MAX(s.stride, 1), pad = s.side / 2;
    const double bound = 2 / sqrt((double)(s.inputs * s.side * s.side) / (double)groups);
    return TEST_OP_WITH(
        g, "Conv",
        TC_ATTRIBUTES(TC_INT("group", groups), TEST_INTS("strides", stride, stride),
                      TEST_INTS("pads", pad, pad, pad, pad)),
        x, weights(g, TC_SHAPE(s.outputs, s.inputs / groups, s.side, s.side), -bound, bound),
        weights(g, TC_SHAPE(s.outputs), -1, 1));
}

#define UNIT_INPUT(g, ...) test_input((g), TERCEL_FLOAT32, TC_SHAPE(__VA_ARGS__), -1, 1)
#define CONV(g, x, ...) conv((g), (x), (conv_shape){__VA_ARGS__})
#define TRANSPOSE(g, x, ...)                                                                       \
    TEST_OP_WITH(g, "Transpose", TC_ATTRIBUTES(TEST_INTS("perm", __VA_ARGS__)), x)
#define RESHAPE(g, x, ...) TEST_OP(g, "Reshape", x, TEST_INTEGERS(g, __VA_ARGS__))
#define CONCAT(g, axis, ...)                                                                       \
    TEST_OP_WITH(g, "Concat", TC_ATTRIBUTES(TC_INT("axis", axis)), __VA_ARGS__)
