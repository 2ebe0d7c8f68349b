/* Counting magnitudes, and the ways of choosing a range from them. */
#include "tools/quantize/histogram.h"

#include <math.h>
#include <string.h>

enum { BINS = TC_HISTOGRAM_BINS, LEVELS = 128 /* on each side */, POSITIVE = 0, NEGATIVE = 1 };

static double largest_magnitude(const tc_histogram *h) {
    return fmaxf(-h->minimum, h->maximum);
}

static void widen(tc_histogram *h) {
    const double largest = largest_magnitude(h);
    if (h->span == 0) h->span = ldexp(1, ilogb(largest) + 1);
    while (h->span <= largest) {
        for (int side = POSITIVE; side <= NEGATIVE; side++) {
            uint64_t *counts = h->counts[side];
            for (size_t i = 0; i < BINS / 2; i++) counts[i] = counts[2 * i] + counts[2 * i + 1];
            memset(counts + BINS / 2, 0, BINS / 2 * sizeof *counts);
        }
        h->span *= 2;
    }
}

void tc_histogram_add(tc_histogram *h, const float *values, size_t count, float least, float most) {
    if (count == 0) return;
    h->minimum = h->has_values ? fminf(h->minimum, least) : least;
    h->maximum = h->has_values ? fmaxf(h->maximum, most) : most;
    h->has_values = true;
    if (largest_magnitude(h) == 0) return;
    widen(h);
    const double bins_per_unit = BINS / h->span;
    for (size_t i = 0; i < count; i++)
        h->counts[values[i] < 0][(int)(fabsf(values[i]) * bins_per_unit)] += values[i] != 0;
}

static double count_at(const tc_histogram *h, int bin) {
    return (double)(h->counts[POSITIVE][bin] + h->counts[NEGATIVE][bin]);
}

static double total_count(const tc_histogram *h) {
    double total = 0;
    for (int i = 0; i < BINS; i++) total += count_at(h, i);
    return total;
}

/* The fewest bins, from the first, that hold this share of the values. */
static int bins_for_percentile(const tc_histogram *h, double percentile) {
    const double wanted = total_count(h) * percentile / 100;
    double held = 0;
    int bins = 0;
    while (bins < BINS && held < wanted) held += count_at(h, bins++);
    return bins;
}

/* The Kullback-Leibler divergence between the values clipped to the first `bins` bins, and the
 * values inside them with each level's count spread evenly over its bins that have any. */
static double divergence(const tc_histogram *h, int bins, double total) {
    double inside = 0, sum = 0;
    for (int i = 0; i < bins; i++) inside += count_at(h, i);
    for (int level = 0; level < LEVELS; level++) {
        const int first = level * bins / LEVELS, end = (level + 1) * bins / LEVELS;
        double held = 0, used = 0;
        for (int i = first; i < end; i++) {
            held += count_at(h, i);
            used += count_at(h, i) > 0 || i == bins - 1;
        }
        for (int i = first; i < end; i++) {
            const double p = (count_at(h, i) + (i == bins - 1 ? total - inside : 0)) / total;
            if (p > 0) sum += p * log(p * used * inside / held);
        }
    }
    return sum;
}

/* Flat backgrounds make spikes that would pull the limit far down, at the cost of the rare large
 * values that are a detector's objects. So only the tail may be clipped. */
static int bins_for_entropy(const tc_histogram *h) {
    enum { STEP = 8 };
    const double least_percentile = 99.99, total = total_count(h);
    const int least = TC_MAX(bins_for_percentile(h, least_percentile), LEVELS);
    int best = bins_for_percentile(h, 100);
    double lowest = INFINITY;
    for (int bins = best; bins >= least; bins -= STEP) {
        const double loss = divergence(h, bins, total);
        if (loss < lowest) lowest = loss, best = bins;
    }
    return best;
}

/* Of one side, which reaches as far as `extent`. Clipping adds error there, and makes the steps of
 * all values finer. Its errors all point one way, and fall on the strongest responses, so they
 * count for more than those of rounding. */
static double limit_for_least_error(const tc_histogram *h, int side, double extent,
                                    double other_limit) {
    const double clipping_weight = 4, total = total_count(h), width = h->span / BINS;
    double best = extent, lowest = INFINITY, clipped = 0, sum = 0, squares = 0;
    for (int bin = (int)(extent / width); bin >= 0; bin--) {
        const double limit = fmin((bin + 1) * width, extent),
                     step = (limit + other_limit) / UINT8_MAX;
        const double lost = squares - 2 * limit * sum + limit * limit * clipped;
        const double error = total * step * step / 12 + clipping_weight * lost;
        if (error < lowest) lowest = error, best = limit;
        const double count = (double)h->counts[side][bin], middle = (bin + 0.5) * width;
        clipped += count;
        sum += count * middle;
        squares += count * middle * middle;
    }
    return best;
}

tc_range tc_histogram_range(const tc_histogram *h, tercel_calibration method, double percentile) {
    tc_range range = {.low = fminf(h->minimum, 0), .high = fmaxf(h->maximum, 0)};
    if (method == TERCEL_CALIBRATION_MINMAX || h->span == 0) return range;
    if (method == TERCEL_CALIBRATION_MSE) {
        range.high = limit_for_least_error(h, POSITIVE, range.high, -range.low);
        range.low = -limit_for_least_error(h, NEGATIVE, -range.low, range.high);
        return range;
    }
    const int bins = method == TERCEL_CALIBRATION_ENTROPY ? bins_for_entropy(h)
                                                          : bins_for_percentile(h, percentile);
    const double limit = bins * h->span / BINS;
    return (tc_range){.low = fmax(range.low, -limit), .high = fmin(range.high, limit)};
}

double tc_histogram_error(const tc_histogram *h, tc_range range) {
    const double step = tc_width(range) / UINT8_MAX;
    double noise = 0, signal = 0;
    for (int side = POSITIVE; side <= NEGATIVE; side++)
        for (int i = 0; i < BINS; i++) {
            const double value = (side == NEGATIVE ? -1 : 1) * (i + 0.5) * h->span / BINS;
            const double error =
                value - fmin(fmax(step * rint(value / step), range.low), range.high);
            noise += (double)h->counts[side][i] * error * error;
            signal += (double)h->counts[side][i] * value * value;
        }
    return signal > 0 ? sqrt(noise / signal) : 0;
}
