/* Tensors whose shape follows from their literals. `make` is TEST_INPUT, TEST_CONSTANT or
 * TEST_TENSOR. */
#pragma once

#include "tests/support/harness.h"

#define LITERAL_COUNT(...) ((int64_t)TC_COUNT(((const double[]){__VA_ARGS__})))

#define VECTOR(make, g, type, ...) make(g, type, TC_SHAPE(LITERAL_COUNT(__VA_ARGS__)), __VA_ARGS__)
#define FLOAT_VECTOR(make, g, ...) VECTOR(make, g, TERCEL_FLOAT32, __VA_ARGS__)

/* One channel of one image with one axis: [1,1,W]. */
#define FLOAT_ROW(make, g, ...)                                                                    \
    make(g, TERCEL_FLOAT32, TC_SHAPE(1, 1, LITERAL_COUNT(__VA_ARGS__)), __VA_ARGS__)
