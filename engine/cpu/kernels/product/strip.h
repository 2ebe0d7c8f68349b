/* What every microkernel's tiles share. A strip is one panel, moving down the rows of a block. */
#pragma once

#include "engine/cpu/kernels/activate.h"
#include "engine/cpu/kernels/product/microkernel.h"

/* A turn of a tile's loop takes TC_TURN rows of the panel. */
enum { TC_MOST_ROWS = 8, TC_MOST_VECTORS = 4, TC_TURN = 4, TC_LINE_FLOATS = 16 };

typedef tc_vec tc_float_sums[TC_MOST_ROWS][TC_MOST_VECTORS];

typedef struct tc_strip {
    const float *panel, *bias;
    int64_t row; /* that these three have reached */
    tc_rows a, y, residual;
    int64_t last_lanes; /* columns in its last vector */
    /* The next panel or input, which is fetched at a pace that just gets through it. */
    const float *ahead;
    int64_t pace;
} tc_strip;

/* As many as fill the registers, beside a row of the panel. */
TC_INLINE int tc_tile_rows(int vectors) {
    return vectors == 1 ? TC_MOST_ROWS : vectors == 3 && TC_REGISTERS == 16 ? 4 : TC_TILE_ROWS;
}

/* Enough for four tiles to fetch a whole panel. */
TC_INLINE int tc_fetches_in_a_turn(int vectors) {
    return TC_MAX(vectors * TC_LANES / TC_LINE_FLOATS, 1);
}

TC_INLINE tc_strip tc_start_strip(const tc_gemm_args *g, int64_t column, int rows, int vectors,
                                  int64_t last_lanes, int64_t panel_rows) {
    static const float no_bias[TC_MOST_VECTORS * TC_LANES];
    const float *panel = g->panels + column * panel_rows;
    const int64_t width = vectors * TC_LANES;
    const tc_rows ahead = g->upcoming.data
                              ? tc_rows_from(g->upcoming, column, 0)
                              : (tc_rows){(float *)panel + width * panel_rows, panel_rows};
    const unsigned floats = width * ahead.pitch,
                   turns = (unsigned)g->rows / rows * panel_rows / TC_TURN,
                   fetches = TC_MAX(turns * tc_fetches_in_a_turn(vectors), 1);
    return (tc_strip){.panel = panel,
                      .bias = g->bias ? g->bias + column : no_bias,
                      .a = g->a,
                      .y = tc_rows_from(g->y, 0, column),
                      .residual = tc_any_rows_from(g->residual, 0, column),
                      .last_lanes = last_lanes,
                      .ahead = ahead.data,
                      .pace = TC_MIN((floats + fetches - 1) / fetches, TC_LINE_FLOATS)};
}

/* One place in each row of a tile. An address can add the pitch or twice that for free, so a
 * pointer serves three rows. */
typedef struct tc_cursor {
    const char *pointers[3];
    int64_t pitch; /* in bytes */
} tc_cursor;

TC_INLINE tc_cursor tc_cursor_at(tc_rows a) {
    tc_cursor c = {.pitch = a.pitch * (int64_t)sizeof(float)};
    TC_FOR (i, 3) c.pointers[i] = (const char *)a.data + 3 * i * c.pitch;
    return c;
}

TC_INLINE const float *tc_row_of(const tc_cursor *c, int row) {
    return (const float *)(c->pointers[row / 3] + row % 3 * c->pitch);
}

/* The pointers are hidden from GCC, which would give each address a register, and run out. */
TC_INLINE void tc_advance(tc_cursor *c, int rows, int floats) {
    TC_FOR (i, (rows + 2) / 3) {
        c->pointers[i] += floats * sizeof(float);
        __asm__("" : "+r"(c->pointers[i]));
    }
}

TC_INLINE int64_t tc_lanes_of(int v, int vectors, const tc_strip *s) {
    return v < vectors - 1 ? TC_LANES : s->last_lanes;
}

/* Vector `v` of the strip's piece of a row. */
TC_INLINE tc_vec tc_load_piece(const float *piece, int v, int vectors, const tc_strip *s) {
    return tc_load_some(piece + v * TC_LANES, tc_lanes_of(v, vectors, s));
}

/* A panel touches one short piece of each row, a pattern that the hardware does not predict. The
 * output is claimed some tiles ahead, since another core may hold its lines. */
TC_INLINE void tc_fetch_output(int rows, int vectors, const tc_gemm_args *g, const tc_strip *s) {
    enum { LEAD = 12 };
    if (!g->fetches_output) return;
    TC_FOR (r, rows) TC_UNROLL for (int i = 0; i < vectors * TC_LANES; i += TC_LINE_FLOATS) {
            __builtin_prefetch(s->y.data + (LEAD + r) * s->y.pitch + i, 1);
            if (s->residual.data) __builtin_prefetch(s->residual.data + r * s->residual.pitch + i);
        }
}

/* Adds the residual, clamps, stores, and moves on to the next tile. */
TC_INLINE void tc_store_tile(int rows, int vectors, tc_float_sums sum, const tc_gemm_args *g,
                             tc_strip *s) {
    if (s->residual.data) {
        TC_FOR (r, rows, s->residual.data += s->residual.pitch)
            TC_FOR (v, vectors) sum[r][v] += tc_load_piece(s->residual.data, v, vectors, s);
    }
    tc_vec results[TC_MOST_ROWS * TC_MOST_VECTORS];
    TC_FOR (r, rows)
        TC_FOR (v, vectors) results[r * vectors + v] = sum[r][v];
    tc_clamp_sums(&g->activation, rows * vectors, results);
    TC_FOR (r, rows, s->y.data += s->y.pitch)
        TC_FOR (v, vectors)
            tc_store_some(s->y.data + v * TC_LANES, results[r * vectors + v],
                          tc_lanes_of(v, vectors, s));
    s->a.data += rows * s->a.pitch;
    s->row += rows;
}

typedef void tc_strip_function(const tc_gemm_args *g, int64_t column);

/* Defines `table`, with a function for each width of panel that calls
 * tiles(vectors, last_lanes, g, column). So the register allocator sees one loop nest at a time. */
#define TC_STRIP(table, tiles, vectors)                                                            \
    __attribute__((noinline)) static void table##_whole_##vectors(const tc_gemm_args *g,           \
                                                                  int64_t column) {                \
        tiles(vectors, TC_LANES, g, column);                                                       \
    }                                                                                              \
    __attribute__((noinline)) static void table##_partial_##vectors(const tc_gemm_args *g,         \
                                                                    int64_t column) {              \
        tiles(vectors, g->columns &(TC_LANES - 1), g, column);                                     \
    }
#define TC_STRIP_ENTRY(table, tiles, vectors) {table##_partial_##vectors, table##_whole_##vectors},
#if TC_REGISTERS == 32
#define TC_EACH_WIDTH(X, ...)                                                                      \
    X(__VA_ARGS__, 1) X(__VA_ARGS__, 2) X(__VA_ARGS__, 3) X(__VA_ARGS__, 4)
#else
#define TC_EACH_WIDTH(X, ...) X(__VA_ARGS__, 1) X(__VA_ARGS__, 2) X(__VA_ARGS__, 3)
#endif
#define TC_STRIPS(table, tiles)                                                                    \
    TC_EACH_WIDTH(TC_STRIP, table, tiles)                                                          \
    static tc_strip_function *const table[][2] = {TC_EACH_WIDTH(TC_STRIP_ENTRY, table, tiles)};

TC_INLINE void tc_run_strips(tc_strip_function *const table[][2], const tc_gemm_args *g) {
    for (int64_t column = 0, width; column < g->columns; column += width) {
        width = tc_panel_width(g->columns - column);
        table[width / TC_LANES - 1][column + width <= g->columns](g, column);
    }
}
