/* A small two-stage detector for tests of the runtime. It takes any size of picture, and has tuned
 * layers, steps that only the host can run, shapes that depend on data, and control flow. */
#pragma once

#include "tests/support/graph.h"

typedef struct test_detector {
    test_value *picture, *threshold;
    tercel_string file;
} test_detector;

/* Its first output has a row for each detection. The graph's picture is of the largest size. */
test_detector test_detector_of(test_graph *g, int64_t largest_side);

/* Runs on the start of the graph's picture. `threshold` is read during the run. */
tercel_status test_detect(const test_detector *d, tercel_context *context, int64_t height,
                          int64_t width, const float *threshold);

/* Of the shapes and bits of the last run's outputs, which must be numeric and on the host. */
uint64_t test_digest_outputs(const tercel_context *context);
