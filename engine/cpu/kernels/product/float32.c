/* The register tile of the float32 product: y[rows][columns] += a[rows][depth] * panels.
 *
 *   for each panel              [depth][2 vectors], or 4 vectors with 32 registers; see product.c
 *     for each 6 rows           their sums fill the registers, starting from the bias or from y
 *       for k in depth, by 4    prefetches a little of the next panel
 *         sum[row][vector] += broadcast(a[row][k]) * panel[k][vector]
 *       add the residual, clamp, and store
 *
 * Mobile networks have a depth of 16 or 24 in their largest layers, so what a tile does outside
 * its loop matters as much as the loop. */
#include "engine/cpu/kernels/product/float32.h"
#include "engine/cpu/kernels/product/strip.h"

#if defined(TC_NEON)
#include "engine/cpu/kernels/product/neon/lanes.h"

TC_INLINE void add_products(int rows, int vectors, tc_float_sums sum, const tc_gemm_args *g,
                            tc_strip *s) {
    const int64_t bytes = g->depth * (int64_t)sizeof(float),
                  stride = g->segment_stride * (int64_t)sizeof(float);
    tc_lane_walk walk = {.w = s->panel, .ahead = s->ahead};
    tc_point_at_rows(&walk, rows, s);
    for (int64_t more = g->more_segments, at = 0; more >= 0; more--, at += stride)
        tc_add_run(TC_SINGLE_FLOATS, rows, vectors, sum, &walk, at, at + bytes);
    s->ahead += s->pace * (g->depth * (g->more_segments + 1) / TC_TURN);
}

#else

TC_INLINE void multiply_add(int rows, int vectors, tc_float_sums sum, const tc_cursor *a, int k,
                            const float *w) {
    tc_vec weights[TC_MOST_VECTORS];
    TC_FOR (v, vectors) weights[v] = tc_load(w + (k * vectors + v) * TC_LANES);
    TC_FOR (r, rows)
        TC_FOR (v, vectors)
            sum[r][v] = tc_accumulate(sum[r][v], tc_splat(tc_row_of(a, r)[k]), weights[v]);
}

TC_INLINE void add_products(int rows, int vectors, tc_float_sums sum, const tc_gemm_args *g,
                            tc_strip *s) {
    const float *w = s->panel, *ahead = s->ahead;
    const int64_t width = vectors * TC_LANES, depth = g->depth, pace = s->pace;
    tc_rows segment = s->a;
    int64_t more = g->more_segments;
    do {
        const float *unrolled_end = w + (depth & -TC_TURN) * width, *end = w + depth * width;
        tc_cursor a = tc_cursor_at(segment);
        for (; w != unrolled_end; w += TC_TURN * width, tc_advance(&a, rows, TC_TURN)) {
            TC_FOR (i, tc_fetches_in_a_turn(vectors), ahead += pace)
                __builtin_prefetch(ahead, 0, 2);
            TC_FOR (k, TC_TURN) multiply_add(rows, vectors, sum, &a, k, w);
        }
        for (; w != end; w += width, tc_advance(&a, rows, 1))
            multiply_add(rows, vectors, sum, &a, 0, w);
        segment.data += g->segment_stride;
    } while (more-- > 0);
    s->ahead = ahead;
}

#endif

TC_INLINE void start_sums(int rows, int vectors, tc_float_sums sum, const tc_gemm_args *g,
                          const tc_strip *s) {
    const float *y = s->y.data;
    if (g->accumulates) {
        TC_FOR (r, rows, y += s->y.pitch)
            TC_FOR (v, vectors) sum[r][v] = tc_load_piece(y, v, vectors, s);
        return;
    }
    TC_FOR (v, vectors) {
        const tc_vec bias = tc_load_piece(s->bias, v, vectors, s);
        TC_FOR (r, rows) sum[r][v] = bias;
    }
}

TC_INLINE void tile(int rows, int vectors, const tc_gemm_args *g, tc_strip *s) {
    tc_float_sums sum;
    start_sums(rows, vectors, sum, g, s);
    tc_fetch_output(rows, vectors, g, s);
    add_products(rows, vectors, sum, g, s);
    tc_store_tile(rows, vectors, sum, g, s);
}

TC_INLINE void tiles(int vectors, int64_t last_lanes, const tc_gemm_args *g, int64_t column) {
    const int rows = tc_tile_rows(vectors);
    tc_strip s =
        tc_start_strip(g, column, rows, vectors, last_lanes, g->depth * (g->more_segments + 1));
    int64_t left = g->rows;
    for (; left >= rows; left -= rows) tile(rows, vectors, g, &s);
    if (rows > 4 && (left & 4)) tile(4, vectors, g, &s);
    if (left & 2) tile(2, vectors, g, &s);
    if (left & 1) tile(1, vectors, g, &s);
}

TC_STRIPS(strips, tiles)

void tc_float32_multiply(const tc_gemm_args *args) {
    if (tc_suits_first_layer(args))
        tc_multiply_first_layer(args);
    else
        tc_run_strips(strips, args);
}
