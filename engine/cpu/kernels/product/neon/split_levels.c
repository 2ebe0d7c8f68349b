/* Converts rows of activations and panels of weights to levels that are split into bytes. */
#include "engine/cpu/kernels/across_lanes.h"
#include "engine/cpu/kernels/product/int16_columns.h"
#include "engine/cpu/kernels/product/neon/lanes.h"
#include "engine/cpu/kernels/product/neon/split.h"

/* ---- Activations ----------------------------------------------------------------------------- */

TC_INLINE void add_squares(const float *const *rows, const float *head, int64_t k, int64_t lanes,
                           tc_vec *totals, tc_vec *peaks) {
    const tc_vec importance = tc_load(head + k);
    TC_FOR (r, TC_LANES) {
        const tc_vec value = tc_load_some(rows[r] + k, lanes) * importance, square = value * value;
        totals[r] += square;
        peaks[r] = vmaxq_f32(peaks[r], square);
    }
}

/* Gives the step from one level to the next, or NaN, of one row in each lane. */
TC_INLINE tc_vec measure_rows(const float *const *rows, int64_t depth, const float *head) {
    tc_vec totals[TC_LANES] = {0}, peaks[TC_LANES] = {0};
    int64_t k = 0;
    for (; k + TC_LANES <= depth; k += TC_LANES)
        add_squares(rows, head, k, TC_LANES, totals, peaks);
    if (k < depth) add_squares(rows, head, k, depth - k, totals, peaks);
    const tc_vec largest = tc_across_lanes(TC_LARGEST_FLOAT, peaks);
    return tc_select(tc_rows_fit(tc_across_lanes(TC_SUM_OF_FLOATS, totals), largest),
                     tc_sqrt(largest) * (1.0F / TC_SPLIT_PEAK), tc_splat(NAN));
}

TC_INLINE void write_run(const float *source, const float *head, int64_t count, tc_vec scale,
                         uint8_t *high, uint8_t *low) {
    tc_vec values[4];
    TC_FOR (i, 4)
        values[i] = tc_load_some(source + i * TC_LANES, count - i * TC_LANES) *
                    tc_load(head + i * TC_LANES);
    const uint8x16x2_t bytes = tc_split_levels(values, scale);
    vst1q_u8(high, bytes.val[0]);
    vst1q_u8(low, bytes.val[1]);
}

TC_INLINE void write_row(const float *source, int64_t depth, const float *head, float scale,
                         uint8_t *high) {
    uint8_t *low = high + tc_round_up(depth, TC_SPLIT_RUN);
    int64_t k = 0;
    for (; k + TC_SPLIT_RUN <= depth; k += TC_SPLIT_RUN)
        write_run(source + k, head + k, TC_SPLIT_RUN, tc_splat(scale), high + k, low + k);
    if (k < depth) write_run(source + k, head + k, depth - k, tc_splat(scale), high + k, low + k);
}

bool tc_split_rows(const float *const *source, int64_t rows, int64_t depth, const float *head,
                   const tc_converted_rows *target) {
    tc_ivec declined = {0};
    for (int64_t first = 0; first < rows; first += TC_LANES) {
        const float *group[TC_LANES]; /* a short one repeats its last row */
        TC_FOR (r, TC_LANES) group[r] = source[TC_MIN(first + r, rows - 1)];
        const tc_vec steps = measure_rows(group, depth, head), scales = 1 / steps;
        declined |= tc_is_nan(steps);
        tc_store(target->scales + first, steps);
        for (int r = 0; r < TC_LANES && first + r < rows; r++)
            write_row(group[r], depth, head, scales[r],
                      (uint8_t *)tc_rows_from(target->words, first + r, 0).data);
    }
    return !tc_lane_bits(declined) || tc_accept_zero_rows(source, rows, depth, target->scales);
}

/* ---- Weights --------------------------------------------------------------------------------- */

static void write_columns(const tc_columns *c, float *target) {
    const uint8x16_t by_column = {0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15};
    const int64_t words = tc_split_words(c->depth);
    for (int64_t word = 0; word < words; word++) {
        tc_vec values[4];
        TC_FOR (i, 4) values[i] = tc_weights_at(c, 4 * word + i);
        const uint8x16x2_t bytes = tc_split_levels(values, c->unit * (float)TC_SPLIT_PEAK);
        TC_FOR (part, 2)
            tc_store(target + (TC_PANEL_HEAD + part * words + word) * c->width,
                     (tc_vec)vqtbl1q_u8(bytes.val[part], by_column));
    }
    tc_store(target + TC_COLUMN_SCALES * c->width, c->peak * (256.0F / TC_SPLIT_PEAK));
}

bool tc_split_panel_in_quads(const float *source, int64_t depth, int64_t width, const float *head,
                             float *target) {
    return tc_convert_by_columns(source, depth, width, head, target, write_columns);
}

bool tc_split_panel_in_matrices(const float *source, int64_t depth, int64_t width,
                                const float *head, float *target) {
    if (!tc_split_panel_in_quads(source, depth, width, head, target)) return false;
    tc_arrange_panel(TC_SIGNED_MATRICES, (int32_t *)target + TC_PANEL_HEAD * width,
                     2 * tc_split_words(depth), width);
    return true;
}
