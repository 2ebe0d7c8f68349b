/* The parts of attention, for the tests of the CPU's kernel and of the GPU's. */
#pragma once

#include "tests/engine/layers.h"

enum { WIDTH = 16 };

typedef struct sizes {
    int64_t batch, heads, queries, keys, key_size, value_size;
} sizes;

static inline test_value *project(test_graph *g, test_value *x, int64_t inputs, int64_t outputs) {
    const double bound = 3 / sqrt((double)inputs);
    return TEST_OP(g, "MatMul", x,
                   test_constant(g, TERCEL_FLOAT32, TC_SHAPE(inputs, outputs), -bound, bound));
}

/* [batch, heads, tokens, size], with elements of about 1. */
static inline test_value *heads_of(test_graph *g, sizes n, int64_t tokens, int64_t size) {
    test_value *x = project(g, UNIT_INPUT(g, n.batch, tokens, WIDTH), WIDTH, n.heads * size);
    return TRANSPOSE(g, RESHAPE(g, x, n.batch, tokens, n.heads, size), 0, 2, 1, 3);
}

static inline test_value *scores_of(test_graph *g, sizes n) {
    test_value *queries = heads_of(g, n, n.queries, n.key_size);
    test_value *keys = TRANSPOSE(g, heads_of(g, n, n.keys, n.key_size), 0, 1, 3, 2);
    return TEST_OP(g, "Div", TEST_OP(g, "MatMul", queries, keys),
                   scalar(g, sqrt((double)n.key_size)));
}

static inline test_value *attend(test_graph *g, sizes n, test_value *probabilities) {
    test_value *y = TEST_OP(g, "MatMul", probabilities, heads_of(g, n, n.keys, n.value_size));
    return RESHAPE(g, TRANSPOSE(g, y, 0, 2, 1, 3), n.batch, n.queries, -1);
}

/* Row 1 is hidden entirely, row 2 but for its last key, and row 3 by the least finite number, which
 * leaves all keys alike. */
static inline test_value *hiding_mask(test_graph *g, sizes n, bool is_constant) {
    const tc_shape shape = TC_SHAPE(n.batch, 1, n.queries, n.keys);
    test_value *mask = (is_constant ? test_constant : test_input)(g, TERCEL_FLOAT32, shape, -2, 2);
    float *rows = mask->tensor.data;
    for (int64_t key = 0; key < n.keys; key++) {
        rows[n.keys + key] = -INFINITY;
        rows[2 * n.keys + key] = key < n.keys - 1 ? -INFINITY : 0;
        rows[3 * n.keys + key] = -0x1.fffffep127F;
    }
    return mask;
}
