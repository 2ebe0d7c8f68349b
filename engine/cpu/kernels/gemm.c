/* The register tile of the matrix product: y[rows][columns] += a[rows][depth] * panels.
 *
 *   for each panel              [depth][2 vectors], or 4 vectors with AVX-512; see product.c
 *     for each 6 rows           their sums fill the registers, starting from the bias or from y
 *       for k in depth, by 4    prefetches a little of the next panel
 *         sum[row][vector] += broadcast(a[row][k]) * panel[k][vector]
 *       add the residual, clamp, and store
 *
 * Mobile networks have a depth of 16 or 24 in their largest layers, so what a tile does outside
 * its loop matters as much as the loop. */
#include "engine/cpu/kernels/gemm.h"

#include <math.h>

enum { MOST_ROWS = 8, MOST_VECTORS = 4, UNROLLED = 4, FLOATS_IN_A_LINE = 16 };

/* One panel, moving down the rows. */
typedef struct strip {
    const float *panel, *bias;
    tc_rows a, y, residual;
    int64_t last_lanes; /* columns in its last vector */
    /* The next panel, fetched while this one is used, at a pace that just gets through it. */
    const float *ahead;
    int64_t pace;
    bool floors, ceils;
} strip;

typedef tc_vec sums[MOST_ROWS][MOST_VECTORS];

TC_INLINE int64_t lanes_of(int v, int vectors, const strip *s) {
    return v < vectors - 1 ? TC_LANES : s->last_lanes;
}

TC_INLINE void multiply_add(int rows, int vectors, sums sum, const float *a, int64_t pitch,
                            const float *w) {
    tc_vec weights[MOST_VECTORS];
    TC_FOR (v, vectors) weights[v] = tc_load(w + v * TC_LANES);
    TC_FOR (r, rows, a += pitch)
        TC_FOR (v, vectors) sum[r][v] = tc_accumulate(sum[r][v], tc_splat(*a), weights[v]);
}

TC_INLINE void start_sums(int rows, int vectors, sums sum, const tc_gemm_args *g, const strip *s) {
    const float *y = s->y.data;
    if (g->accumulates) {
        TC_FOR (r, rows, y += s->y.pitch)
            TC_FOR (v, vectors) sum[r][v] = tc_load_some(y + v * TC_LANES, lanes_of(v, vectors, s));
        return;
    }
    TC_FOR (v, vectors) {
        const tc_vec bias = tc_load_some(s->bias + v * TC_LANES, lanes_of(v, vectors, s));
        TC_FOR (r, rows) sum[r][v] = bias;
    }
}

TC_INLINE void store_sums(int rows, int vectors, sums sum, const tc_gemm_args *g, strip *s) {
    if (s->residual.data) {
        TC_FOR (r, rows, s->residual.data += s->residual.pitch)
            TC_FOR (v, vectors)
                sum[r][v] += tc_load_some(s->residual.data + v * TC_LANES, lanes_of(v, vectors, s));
    }
    if (s->floors) {
        TC_FOR (r, rows)
            TC_FOR (v, vectors) sum[r][v] = tc_max(tc_splat(g->low), sum[r][v]);
    }
    if (s->ceils) {
        TC_FOR (r, rows)
            TC_FOR (v, vectors) sum[r][v] = tc_min(tc_splat(g->high), sum[r][v]);
    }
    TC_FOR (r, rows, s->y.data += s->y.pitch)
        TC_FOR (v, vectors)
            tc_store_some(s->y.data + v * TC_LANES, sum[r][v], lanes_of(v, vectors, s));
}

/* A panel touches one short piece of each row, a pattern that the hardware does not predict. */
TC_INLINE void fetch_pieces(int rows, int vectors, tc_rows pieces) {
    TC_FOR (r, rows, pieces.data += pieces.pitch)
        TC_UNROLL for (int i = 0; i < vectors * TC_LANES; i += FLOATS_IN_A_LINE)
            __builtin_prefetch(pieces.data + i);
}

/* Enough for four tiles to fetch a whole panel. */
TC_INLINE int fetches_in_a_turn(int vectors) {
    return TC_MAX(vectors * TC_LANES / FLOATS_IN_A_LINE, 1);
}

TC_INLINE void tile(int rows, int vectors, const tc_gemm_args *g, strip *s) {
    const float *w = s->panel, *ahead = s->ahead, *segment = s->a.data;
    const int64_t pitch = s->a.pitch, length = g->depth, pace = s->pace;
    sums sum;
    start_sums(rows, vectors, sum, g, s);
    if (g->fetches_output) {
        fetch_pieces(rows, vectors, tc_rows_from(s->y, g->accumulates ? rows : 0, 0));
        if (s->residual.data) fetch_pieces(rows, vectors, s->residual);
    }
    int64_t more = g->more_segments;
    do {
        const float *a = segment, *unrolled_end = a + (length & -UNROLLED);
        while (a != unrolled_end) {
            TC_FOR (u, UNROLLED, a++, w += vectors * TC_LANES) {
                if (u < fetches_in_a_turn(vectors)) __builtin_prefetch(ahead, 0, 2), ahead += pace;
                multiply_add(rows, vectors, sum, a, pitch, w);
            }
        }
        for (; a != segment + length; a++, w += vectors * TC_LANES)
            multiply_add(rows, vectors, sum, a, pitch, w);
        segment += g->segment_stride;
    } while (more-- > 0);
    s->ahead = ahead;
    s->a.data += rows * pitch;
    store_sums(rows, vectors, sum, g, s);
}

TC_INLINE void tiles(int vectors, int64_t last_lanes, const tc_gemm_args *g, int64_t column) {
    static const float no_bias[MOST_VECTORS * TC_LANES];
    const int rows = vectors == 1 ? MOST_ROWS : vectors == 3 && TC_LANES < 16 ? 4 : TC_TILE_ROWS;
    const int64_t depth = g->depth * (g->more_segments + 1), size = vectors * TC_LANES * depth;
    const float *panel = g->panels + column * depth;
    strip s = {.panel = panel,
               .bias = g->bias ? g->bias + column : no_bias,
               .a = g->a,
               .y = tc_rows_from(g->y, 0, column),
               .residual = tc_any_rows_from(g->residual, 0, column),
               .last_lanes = last_lanes,
               .ahead = panel + size,
               .pace =
                   TC_MIN(tc_divide_up(vectors * TC_LANES * UNROLLED / fetches_in_a_turn(vectors),
                                       TC_MAX(g->rows / rows, 1)),
                          FLOATS_IN_A_LINE),
               .floors = g->clamps,
               .ceils = g->clamps && g->high < INFINITY};
    int64_t left = g->rows;
    for (; left >= rows; left -= rows) tile(rows, vectors, g, &s);
    if (rows > 4 && (left & 4)) tile(4, vectors, g, &s);
    if (left & 2) tile(2, vectors, g, &s);
    if (left & 1) tile(1, vectors, g, &s);
}

/* Each in a function of its own, so that the register allocator sees one loop nest at a time. */
#define STRIP(vectors)                                                                             \
    __attribute__((noinline)) static void whole_##vectors(const tc_gemm_args *g, int64_t column) { \
        tiles(vectors, TC_LANES, g, column);                                                       \
    }                                                                                              \
    __attribute__((noinline)) static void partial_##vectors(const tc_gemm_args *g,                 \
                                                            int64_t column) {                      \
        tiles(vectors, g->columns &(TC_LANES - 1), g, column);                                     \
    }
STRIP(1)
STRIP(2)
STRIP(3)
#if TC_LANES == 16
STRIP(4)
#endif

static void (*const strips[][2])(const tc_gemm_args *, int64_t) = {
    {partial_1, whole_1},
    {partial_2, whole_2},
    {partial_3, whole_3},
#if TC_LANES == 16
    {partial_4, whole_4},
#endif
};

void tc_gemm(const tc_gemm_args *args) {
    if (tc_suits_first_layer(args)) {
        tc_gemm_first_layer(args);
        return;
    }
    for (int64_t column = 0, width; column < args->columns; column += width) {
        width = tc_panel_width(args->columns - column);
        strips[width / TC_LANES - 1][column + width <= args->columns](args, column);
    }
}
