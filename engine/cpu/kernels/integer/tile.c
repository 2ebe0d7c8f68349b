/* A tile's sums stay in registers over the whole depth: a panel of bytes is small enough for the
 * second-level cache to feed it.
 *
 *   for each 6 pixels
 *     for each run of a window             the taps that lie side by side in the image
 *       for each group of 2 or 4 levels    prefetches a little of the next panel
 *         sum[pixel][vector] += dot(broadcast(window[pixel][group]), panel[group][vector]) */
#include "engine/cpu/kernels/integer/tile.h"

enum { SHORT_ROWS = 2 };

typedef tc_ivec sums[TC_INTEGER_ROWS][TC_SUM_VECTORS];

TC_INLINE void multiply_add(int group_size, int rows, int vectors, sums sum,
                            const uint8_t *const *windows, int64_t at, const int32_t *w) {
    tc_ivec weights[TC_SUM_VECTORS];
    TC_FOR (v, vectors) weights[v] = tc_load_integers(w + v * TC_LANES);
    TC_FOR (r, rows) {
        int32_t group;
        memcpy(&group, windows[r] + at, sizeof group);
        TC_FOR (v, vectors)
            sum[r][v] = tc_dot(group_size, sum[r][v], group + (tc_ivec){0}, weights[v]);
    }
}

TC_INLINE void tile(int group_size, int rows, int vectors, tc_panel_product *p, int64_t row) {
    const uint8_t *windows[TC_INTEGER_ROWS];
    const int32_t *w = p->panel;
    const char *ahead = p->ahead;
    sums sum;
    TC_FOR (r, rows) windows[r] = p->windows[row + r];
    TC_FOR (r, rows)
        TC_FOR (v, vectors) sum[r][v] = tc_load_integers(p->start + v * TC_LANES);
    for (const int64_t *run = p->run_offsets; run < p->run_offsets + p->runs; run++) {
        const int64_t end = *run + p->run_groups * TC_GROUP_BYTES;
        int64_t at = *run;
        do {
            __builtin_prefetch(ahead, 0, 2);
            multiply_add(group_size, rows, vectors, sum, windows, at, w);
            ahead += vectors * TC_VECTOR_BYTES / 8;
            w += vectors * TC_LANES;
        } while ((at += TC_GROUP_BYTES) != end);
    }
    if (ahead < p->ahead_end) p->ahead = ahead;
    int32_t *target = p->sums + row * vectors * TC_LANES;
    TC_FOR (r, rows)
        TC_FOR (v, vectors) tc_store_integers(target + (r * vectors + v) * TC_LANES, sum[r][v]);
}

TC_INLINE void tiles(int group_size, int vectors, tc_panel_product *p) {
    int64_t row = 0;
    for (; p->rows - row > TC_INTEGER_ROWS - SHORT_ROWS; row += TC_INTEGER_ROWS)
        tile(group_size, TC_INTEGER_ROWS, vectors, p, row);
    for (; row < p->rows; row += SHORT_ROWS) tile(group_size, SHORT_ROWS, vectors, p, row);
}

/* Each in a function of its own, so that the register allocator sees one loop nest at a time. */
#define STRIP(vectors)                                                                             \
    static void pairs_##vectors(tc_panel_product *p) {                                             \
        tiles(TC_PAIRS, vectors, p);                                                               \
    }                                                                                              \
    static void quads_##vectors(tc_panel_product *p) {                                             \
        tiles(TC_QUADS, vectors, p);                                                               \
    }
STRIP(1)
STRIP(2)
#if TC_LANES == 16
STRIP(3)
STRIP(4)
#endif

static void (*const strips[][2])(tc_panel_product *) = {
    {pairs_1, quads_1},
    {pairs_2, quads_2},
#if TC_LANES == 16
    {pairs_3, quads_3},
    {pairs_4, quads_4},
#endif
};

void tc_multiply_panel(tc_panel_product *product) {
    strips[product->vectors - 1][product->group_size == TC_QUADS](product);
}
