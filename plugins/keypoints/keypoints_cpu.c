/* TC_PRIM_FindKeypoints on the CPU.
 *
 *     for each band of rows         whose taps stay in the first-level cache
 *       for each strip of columns   one to a lane
 *         for each row              a sum of four rows of the map, which are resized along x as the
 *                                   strip comes to them, and stay in registers */
#include "engine/cpu/cpu.h"
#include "engine/cpu/kernels/vector.h"
#include "plugins/keypoints/problem.h"

enum { BAND_ROWS = 512 };

typedef struct band {
    int32_t top, rows;
    tc_cubic_tap taps[BAND_ROWS];
} band;

TC_INLINE tc_vec resize_across(const tc_heatmap *h, int32_t row, const tc_cubic_tap *columns) {
    tc_vec values = {0};
    TC_FOR (lane, TC_LANES) values[lane] = tc_heatmap_across(h, row, &columns[lane]);
    return values;
}

/* Lanes past the last column repeat it, which changes nothing. */
static int32_t column_of(const tc_heatmap *h, int32_t left, int lane) {
    return TC_MIN(left + lane, h->x.pixels - 1);
}

static tc_peak search_strip(const tc_heatmap *h, const band *b, int32_t left, tc_peak best) {
    tc_cubic_tap columns[TC_LANES];
    for (int lane = 0; lane < TC_LANES; lane++)
        columns[lane] = tc_cubic_tap_at(&h->x, column_of(h, left, lane));
    tc_vec window[TC_CUBIC_TAPS] = {{0}}, highest = tc_splat(-INFINITY), found_at = {0};
    int32_t next = INT32_MIN; /* the row of the map after the window */
    for (int32_t i = 0; i < b->rows; i++) {
        const tc_cubic_tap *y = &b->taps[i];
        for (next = TC_MAX(next, y->first); next < y->first + TC_CUBIC_TAPS; next++) {
            TC_FOR (k, TC_CUBIC_TAPS - 1) window[k] = window[k + 1];
            window[TC_CUBIC_TAPS - 1] = resize_across(h, next, columns);
        }
        const tc_vec values = TC_CUBIC_SUM(*y, window);
        found_at = tc_select(values > highest, tc_splat((float)i), found_at);
        highest = tc_max(values, highest);
    }
    for (int lane = 0; lane < TC_LANES; lane++) {
        const int32_t row = b->top + (int32_t)found_at[lane];
        const tc_peak own = {highest[lane], row * h->x.pixels + column_of(h, left, lane)};
        best = tc_higher_peak(best, own);
    }
    return best;
}

static tc_peak search(const tc_heatmap *h) {
    tc_peak best = tc_heatmap_pixel(h, 0, 0);
    band b;
    for (b.top = 0; b.top < h->y.pixels; b.top += BAND_ROWS) {
        b.rows = TC_MIN(h->y.pixels - b.top, BAND_ROWS);
        for (int32_t i = 0; i < b.rows; i++) b.taps[i] = tc_cubic_tap_at(&h->y, b.top + i);
        for (int32_t left = 0; left < h->x.pixels; left += TC_LANES)
            best = search_strip(h, &b, left, best);
    }
    return best;
}

static void search_maps(const void *argument, size_t thread TC_UNUSED, int64_t begin, int64_t end) {
    for (int64_t map = begin; map < end; map++) {
        const tc_heatmap h = tc_heatmap_of(argument, map);
        tc_store_peak(argument, map, &h, search(&h));
    }
}

static tc_status run(const tc_launch *launch) {
    const tc_operands *operands = &launch->operands;
    const tc_keypoints_problem p = tc_keypoints_describe(operands->inputs, operands->outputs);
    const double cycles_for_a_cell = 20; /* in a box of a few times the map's size */
    tc_parallel(launch->queue, p.regions * p.keypoints, cycles_for_a_cell * p.height * p.width,
                search_maps, &p);
    return TERCEL_OK;
}

TC_CPU_KERNELS(keypoints, TC_KERNEL(TC_PRIM_FindKeypoints, "find-keypoints",
                                    .flags = TC_SKIPS_PADDING, .run = run));
