/* The register tile of the 16-bit product on Arm; see split.h.
 *
 *   for each panel                        it stays in L1, and the next is fetched meanwhile
 *     for each 6 rows                     their int32 sums fill the registers
 *       sums = 256 * (high bytes . high weights)
 *       sums += high bytes . low weights
 *       sums += low bytes . high weights
 *       multiply by the row's and the column's scale, add the bias and the residual, clamp, store
 */
#include "engine/cpu/kernels/product/int16_sums.h"
#include "engine/cpu/kernels/product/neon/lanes.h"
#include "engine/cpu/kernels/product/neon/split.h"

TC_INLINE void add_products(tc_dot_kind dot, int rows, int vectors, tc_float_sums sum,
                            const tc_gemm_args *g, tc_strip *s) {
    const int64_t bytes = tc_split_words(g->depth) * TC_GROUP_BYTES;
    const float *high_weights = s->panel + TC_PANEL_HEAD * vectors * TC_LANES;
    tc_lane_walk walk = {.w = high_weights, .ahead = s->ahead};
    tc_point_at_rows(&walk, rows, s);
    tc_add_run(dot, rows, vectors, sum, &walk, 0, bytes);
    TC_FOR (r, rows + rows % 2)
        TC_FOR (v, vectors) __asm__ volatile("shl %0.4s, %0.4s, 8" : "+w"(sum[r][v]));
    const int64_t low = tc_round_up(bytes, TC_SPLIT_RUN);
    for (int64_t at = 0; at <= low; at += low, walk.w = high_weights)
        tc_add_run(dot, rows, vectors, sum, &walk, at, at + bytes);
    s->ahead += s->pace * (2 * bytes / TC_VECTOR_BYTES);
}

TC_INLINE void tile(tc_dot_kind dot, int rows, int vectors, const tc_gemm_args *g, tc_strip *s) {
    tc_float_sums sum;
    tc_integer_sums integers;
    tc_clear_sums(rows, vectors, sum);
    tc_fetch_output(rows, vectors, g, s);
    add_products(dot, rows, vectors, sum, g, s);
    tc_sort_sums(dot, rows, vectors, sum);
    TC_FOR (r, rows)
        TC_FOR (v, vectors) integers[r][v] = (tc_ivec)sum[r][v];
    tc_scale_sums(rows, vectors, integers, g, s, sum);
    tc_store_tile(rows, vectors, sum, g, s);
}

TC_INLINE void tiles(tc_dot_kind dot, int vectors, int64_t last_lanes, const tc_gemm_args *g,
                     int64_t column) {
    const int rows = tc_tile_rows(vectors);
    tc_strip s =
        tc_start_strip(g, column, rows, vectors, last_lanes, tc_split_layout(g->depth).column);
    while (g->rows - s.row >= rows) tile(dot, rows, vectors, g, &s);
    while (g->rows - s.row >= 2) tile(dot, 2, vectors, g, &s);
    if (g->rows > s.row) tile(dot, 1, vectors, g, &s);
}

#define QUAD_TILES(...) tiles(TC_SIGNED_QUADS, __VA_ARGS__)
#define MATRIX_TILES(...) tiles(TC_SIGNED_MATRICES, __VA_ARGS__)
TC_STRIPS(quad_strips, QUAD_TILES)
TC_STRIPS(matrix_strips, MATRIX_TILES)

void tc_split_multiply_quads(const tc_gemm_args *args) {
    tc_run_strips(quad_strips, args);
}

void tc_split_multiply_matrices(const tc_gemm_args *args) {
    tc_run_strips(matrix_strips, args);
}
