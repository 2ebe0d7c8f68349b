/* Counting magnitudes, and the three ways of choosing a limit from them. */
#include "tools/quantize/histogram.h"

#include <math.h>
#include <string.h>

enum { BINS = TC_HISTOGRAM_BINS, LEVELS = TC_LARGEST_LEVEL + 1 };

static double largest_magnitude(const tc_histogram *h) {
    return fmaxf(-h->minimum, h->maximum);
}

static void widen(tc_histogram *h) {
    const double largest = largest_magnitude(h);
    if (h->span == 0) h->span = ldexp(1, ilogb(largest) + 1);
    while (h->span <= largest) {
        for (size_t i = 0; i < BINS / 2; i++)
            h->counts[i] = h->counts[2 * i] + h->counts[2 * i + 1];
        memset(h->counts + BINS / 2, 0, sizeof h->counts / 2);
        h->span *= 2;
    }
}

bool tc_histogram_add(tc_histogram *h, const float *values, size_t count) {
    if (count == 0) return true;
    float least = h->has_values ? h->minimum : *values, most = h->has_values ? h->maximum : *values;
    for (size_t i = 0; i < count; i++) {
        if (!isfinite(values[i])) return false;
        least = TC_MIN(least, values[i]);
        most = TC_MAX(most, values[i]);
    }
    h->has_values = true;
    h->minimum = least;
    h->maximum = most;
    if (largest_magnitude(h) == 0) return true;
    widen(h);
    const double bins_per_unit = BINS / h->span;
    for (size_t i = 0; i < count; i++)
        h->counts[(int)(fabsf(values[i]) * bins_per_unit)] += values[i] != 0;
    return true;
}

static double total_count(const tc_histogram *h) {
    double total = 0;
    for (int i = 0; i < BINS; i++) total += (double)h->counts[i];
    return total;
}

/* The fewest bins, from the first, that hold this share of the values. */
static int bins_for_percentile(const tc_histogram *h, double percentile) {
    const double wanted = total_count(h) * percentile / 100;
    double held = 0;
    int bins = 0;
    while (bins < BINS && held < wanted) held += (double)h->counts[bins++];
    return bins;
}

/* The Kullback-Leibler divergence between the values clipped to the first `bins` bins, and the
 * values inside them with each level's count spread evenly over its bins that have any. */
static double divergence(const tc_histogram *h, int bins, double total) {
    double inside = 0, sum = 0;
    for (int i = 0; i < bins; i++) inside += (double)h->counts[i];
    for (int level = 0; level < LEVELS; level++) {
        const int first = level * bins / LEVELS, end = (level + 1) * bins / LEVELS;
        double held = 0, used = 0;
        for (int i = first; i < end; i++) {
            held += (double)h->counts[i];
            used += h->counts[i] || i == bins - 1;
        }
        for (int i = first; i < end; i++) {
            const double p = ((double)h->counts[i] + (i == bins - 1 ? total - inside : 0)) / total;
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

double tc_histogram_limit(const tc_histogram *h, tercel_calibration method, double percentile) {
    if (method == TERCEL_CALIBRATION_MINMAX || h->span == 0) return largest_magnitude(h);
    const int bins = method == TERCEL_CALIBRATION_ENTROPY ? bins_for_entropy(h)
                                                          : bins_for_percentile(h, percentile);
    return fmin(bins * h->span / BINS, largest_magnitude(h));
}

double tc_histogram_error(const tc_histogram *h, double scale) {
    double noise = 0, signal = 0;
    for (int i = 0; i < BINS; i++) {
        const double value = (i + 0.5) * h->span / BINS;
        const double error = value - scale * fmin(rint(value / scale), TC_LARGEST_LEVEL);
        noise += (double)h->counts[i] * error * error;
        signal += (double)h->counts[i] * value * value;
    }
    return signal > 0 ? sqrt(noise / signal) : 0;
}
