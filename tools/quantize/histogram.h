/* The magnitudes that a tensor takes, in a fixed number of bins. Their span is a power of two that
 * doubles as needed, so one pass is enough and the order of the samples does not matter. */
#pragma once

#include "engine/base/status.h"
#include "tercel/quantize.h"

enum { TC_HISTOGRAM_BINS = 4096 };

/* What a tensor's levels are to cover. It holds 0. */
typedef struct tc_range {
    double low, high;
} tc_range;

static inline double tc_width(tc_range range) {
    return range.high - range.low;
}

/* Start one as {0}. Zeros are not counted, since every range keeps them exact. */
typedef struct tc_histogram {
    bool has_values;
    float minimum, maximum;
    double span;                           /* 0 until a value is counted */
    uint64_t counts[2][TC_HISTOGRAM_BINS]; /* of the positive values, and of the negative ones */
} tc_histogram;

/* `least` and `most` are those of the values, which are finite. */
void tc_histogram_add(tc_histogram *histogram, const float *values, size_t count, float least,
                      float most);

tc_range tc_histogram_range(const tc_histogram *histogram, tercel_calibration method,
                            double percentile);

/* The relative root mean square error of 256 levels over that range. */
double tc_histogram_error(const tc_histogram *histogram, tc_range range);
