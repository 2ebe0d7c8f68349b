/* Converts a panel of weights to 16-bit levels, a vector of columns at a time. */
#include "engine/cpu/kernels/product/int16_columns.h"

/* Between these, no scale overflows or is subnormal. A column below them, which is what training
 * leaves of a dead channel, counts as zeros. */
static const float LEAST_PEAK = 0x1p-100F, GREATEST_PEAK = 0x1p80F;

static tc_vec peak_of(const tc_columns *c) {
    tc_vec even = tc_splat(0), odd = even;
    for (int64_t k = 0; k < c->depth; k += 2) {
        even = tc_max(even, tc_abs(tc_weights_at(c, k)));
        odd = tc_max(odd, tc_abs(tc_weights_at(c, k + 1)));
    }
    return tc_max(even, odd);
}

static tc_vec norm_of(const tc_columns *c, tc_vec scale) {
    tc_vec even = tc_splat(0), odd = even;
    for (int64_t k = 0; k < c->depth; k += 2) {
        const tc_vec first = tc_weights_at(c, k) * scale, second = tc_weights_at(c, k + 1) * scale;
        even = tc_fma(first, first, even);
        odd = tc_fma(second, second, odd);
    }
    return tc_sqrt(even + odd);
}

/* Gives what the factored tile adds to each column's sums on its own. */
static tc_ivec write_levels(const tc_columns *c, tc_vec scale, float *target) {
    tc_ivec surplus = {0};
    for (int64_t first = 0; first < c->depth; first += 2 * TC_LANES) {
        const int64_t run = tc_int16_run(c->depth - first);
        for (int64_t k = first; k < first + run; k += 2, target += 2 * c->width) {
            tc_ivec words[2];
            TC_FOR (i, 2) {
                words[i] =
                    tc_join_levels(tc_weights_at(c, k + i), tc_weights_at(c, k + i + run), scale);
                tc_store(target + i * c->width, (tc_vec)words[i]);
            }
            if (TC_INT16_FACTORS) surplus = tc_dot(TC_PAIRS, surplus, words[0], words[1]);
        }
    }
    return surplus;
}

static bool measure(tc_columns *c) {
    const tc_vec peak = peak_of(c), zero = tc_splat(0);
    const tc_ivec is_dead = peak < LEAST_PEAK;
    c->peak = tc_select(is_dead, zero, peak);
    c->unit = tc_select(is_dead, zero, 1 / peak);
    c->norm = norm_of(c, c->unit);
    return !tc_lane_bits((peak > GREATEST_PEAK) | tc_is_nan(c->norm));
}

bool tc_convert_by_columns(const float *source, int64_t depth, int64_t width, const float *head,
                           float *target, void (*write)(const tc_columns *c, float *target)) {
    float divisors[TC_MOST_DEPTH + TC_LANES];
    for (int64_t k = 0; k < depth; k += TC_LANES) tc_store(divisors + k, 1 / tc_load(head + k));
    for (int64_t n = 0; n < width; n += TC_LANES) {
        tc_columns c = {.source = source + n, .divisors = divisors, .depth = depth, .width = width};
        if (!measure(&c)) return false;
        write(&c, target + n);
    }
    return true;
}

static void write_columns(const tc_columns *c, float *target) {
    const tc_vec largest = tc_min(TC_COLUMN_NORM / c->norm, tc_splat(TC_LARGEST_WEIGHT));
    const tc_ivec surplus = write_levels(c, c->unit * largest, target + TC_PANEL_HEAD * c->width);
    tc_store(target + TC_COLUMN_STARTS * c->width, (tc_vec)(-(tc_uvec)surplus));
    tc_store(target + TC_COLUMN_SCALES * c->width, c->peak / largest);
}

bool tc_int16_convert_panel(const float *source, int64_t depth, int64_t width, const float *head,
                            float *target) {
    return tc_convert_by_columns(source, depth, width, head, target, write_columns);
}
