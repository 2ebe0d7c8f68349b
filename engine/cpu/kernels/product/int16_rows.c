/* Converts rows of activations to 16-bit levels. The caller brings as many as stay in L1.
 *
 *   for each group of rows, one for each lane    their norms, and so their scales, fill a vector
 *     for each 4 rows, for each vector           squares[row] += (a * importance)^2
 *   for each group of rows
 *     for each 4 rows, for each two vectors      round(a * importance * scale), joined into words
 */
#include "engine/cpu/kernels/across_lanes.h"
#include "engine/cpu/kernels/product/int16.h"

enum { TOGETHER = 4 };

/* A short group repeats its last row. */
TC_INLINE int64_t row_or_last(int64_t row, int64_t count) {
    return TC_MIN(row, count - 1);
}

TC_INLINE void add_squares(const float *const *rows, const float *head, int64_t k, int64_t lanes,
                           tc_vec *squares) {
    const tc_vec importance = tc_load(head + k);
    TC_FOR (r, TOGETHER) {
        const tc_vec value = tc_load_some(rows[r] + k, lanes) * importance;
        squares[r] = tc_fma(value, value, squares[r]);
    }
}

TC_INLINE void sum_squares(const float *const *rows, int64_t depth, const float *head,
                           tc_vec *squares) {
    tc_vec even[TOGETHER] = {0}, odd[TOGETHER] = {0};
    int64_t k = 0;
    for (; k + 2 * TC_LANES <= depth; k += 2 * TC_LANES) {
        add_squares(rows, head, k, TC_LANES, even);
        add_squares(rows, head, k + TC_LANES, TC_LANES, odd);
    }
    for (; k < depth; k += TC_LANES) add_squares(rows, head, k, depth - k, even);
    TC_FOR (r, TOGETHER) squares[r] = even[r] + odd[r];
}

/* Gives each row's step from one level to the next, or NaN. A ruling channel shows in its lane. */
TC_INLINE tc_vec measure_group(const float *const *source, int64_t count, int64_t depth,
                               const float *head) {
    tc_vec squares[TC_LANES];
    for (int first = 0; first < TC_LANES; first += TOGETHER) {
        const float *rows[TOGETHER];
        TC_FOR (r, TOGETHER) rows[r] = source[row_or_last(first + r, count)];
        sum_squares(rows, first < count ? depth : 0, head, squares + first);
    }
    const tc_vec total = tc_across_lanes(TC_SUM_OF_FLOATS, squares),
                 largest = tc_across_lanes(TC_LARGEST_FLOAT, squares);
    return tc_select(tc_rows_fit(total, largest), tc_sqrt(total) * (1.0F / TC_ROW_NORM),
                     tc_splat(NAN));
}

typedef struct quartet {
    const float *sources[TOGETHER];
    float *targets[TOGETHER];
    tc_vec scales[TOGETHER];
    tc_ivec surplus[TOGETHER]; /* what the factored tile adds to the row's sums on its own */
} quartet;

TC_INLINE void write_words(bool factors, quartet *q, const float *head, int64_t k, int64_t left) {
    typedef uint64_t word_pairs __attribute__((vector_size(4 * TC_LANES)));
    const int64_t run = tc_int16_run(left);
    const tc_vec low = tc_load(head + k), high = tc_load(head + k + run);
    TC_FOR (r, TOGETHER) {
        const float *a = q->sources[r] + k;
        const tc_vec first = tc_load_some(a, TC_MIN(left, run)),
                     second = tc_load_some(a + run, TC_MAX(left - run, 0));
        const tc_ivec words = tc_join_levels(first * low, second * high, q->scales[r]);
        tc_store(q->targets[r] + k / 2, (tc_vec)words);
        if (factors)
            q->surplus[r] =
                tc_dot(TC_PAIRS, q->surplus[r], words, (tc_ivec)((word_pairs)words >> 32));
    }
}

TC_INLINE void convert_group(bool factors, const float *const *source, int64_t count, int64_t depth,
                             const float *head, tc_converted_rows target) {
    float scales[TC_LANES];
    tc_store(scales, 1 / tc_load(target.scales));
    tc_vec surplus[TC_LANES];
    for (int first = 0; first < TC_LANES; first += TOGETHER) {
        quartet q;
        TC_FOR (r, TOGETHER) {
            const int64_t row = row_or_last(first + r, count);
            q.sources[r] = source[row];
            q.targets[r] = tc_rows_from(target.words, row, 0).data;
            q.scales[r] = tc_splat(scales[first + r]);
            q.surplus[r] = (tc_ivec){0};
        }
        int64_t k = first < count ? 0 : depth;
        for (; k + 2 * TC_LANES <= depth; k += 2 * TC_LANES)
            write_words(factors, &q, head, k, 2 * TC_LANES);
        if (k < depth) write_words(factors, &q, head, k, depth - k);
        TC_FOR (r, TOGETHER) surplus[first + r] = (tc_vec)q.surplus[r];
    }
    if (factors)
        tc_store_integers(target.starts,
                          (tc_ivec)(-(tc_uvec)tc_across_lanes(TC_SUM_OF_INTEGERS, surplus)));
}

static bool is_zero(const float *row, int64_t depth) {
    tc_ivec any = {0};
    for (int64_t k = 0; k < depth; k += TC_LANES) any |= tc_load_some(row + k, depth - k) != 0;
    return !tc_lane_bits(any);
}

bool tc_accept_zero_rows(const float *const *source, int64_t rows, int64_t depth, float *scales) {
    bool all = true;
    for (int64_t r = 0; r < rows; r++) {
        if (isnan(scales[r]) && is_zero(source[r], depth)) scales[r] = 0;
        all &= !isnan(scales[r]);
    }
    return all;
}

TC_INLINE bool convert_rows(bool factors, const float *const *source, int64_t rows, int64_t depth,
                            const float *head, const tc_converted_rows *target) {
    tc_ivec declined = {0};
    for (int64_t r = 0; r < rows; r += TC_LANES) {
        const tc_vec steps = measure_group(source + r, rows - r, depth, head);
        declined |= tc_is_nan(steps) & (tc_lane_numbers() < (int32_t)(rows - r));
        tc_store(target->scales + r, steps);
    }
    for (int64_t r = 0; r < rows; r += TC_LANES)
        convert_group(factors, source + r, rows - r, depth, head, tc_converted_from(*target, r));
    return !tc_lane_bits(declined) || tc_accept_zero_rows(source, rows, depth, target->scales);
}

bool tc_int16_convert_rows(const float *const *source, int64_t rows, int64_t depth,
                           const float *head, const tc_converted_rows *target) {
    return convert_rows(false, source, rows, depth, head, target);
}

#if TC_INT16_FACTORS
bool tc_int16_convert_factored_rows(const float *const *source, int64_t rows, int64_t depth,
                                    const float *head, const tc_converted_rows *target) {
    return convert_rows(true, source, rows, depth, head, target);
}
#endif
