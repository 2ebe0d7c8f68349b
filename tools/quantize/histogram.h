/* The magnitudes that a tensor takes, in a fixed number of bins. Their span is a power of two that
 * doubles as needed, so one pass is enough and the order of the samples does not matter. */
#pragma once

#include "engine/base/status.h"
#include "tercel/quantize.h"

enum { TC_HISTOGRAM_BINS = 4096, TC_LARGEST_LEVEL = INT8_MAX };

/* Start one as {0}. Zeros are not counted, since every scale keeps them exact. */
typedef struct tc_histogram {
    bool has_values;
    float minimum, maximum;
    double span; /* 0 until a value is counted */
    uint64_t counts[TC_HISTOGRAM_BINS];
} tc_histogram;

/* False, with nothing added, if a value is not finite. */
bool tc_histogram_add(tc_histogram *histogram, const float *values, size_t count);

/* The largest magnitude that int8 should hold; 0 if there were only zeros. */
double tc_histogram_limit(const tc_histogram *histogram, tercel_calibration method,
                          double percentile);

/* The relative root mean square error of int8 with this scale. */
double tc_histogram_error(const tc_histogram *histogram, double scale);
