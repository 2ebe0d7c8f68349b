/* How a matrix of weights is packed: as blocks of its depth, each a row of panels a few vectors
 * wide. Every arithmetic has the same blocks and panels. */
#pragma once

#include "engine/cpu/cpu.h"
#include "engine/cpu/kernels/vector.h"

#define tc_pack_columns TC_ISA(tc_pack_columns)
#define tc_unpack_row TC_ISA(tc_unpack_row)

/* A tile of sums fills the registers: 6 by 2 vectors of 16, or 6 by 4 of 32. */
enum { TC_TILE_ROWS = 6, TC_PANEL = (TC_REGISTERS == 32 ? 4 : 2) * TC_LANES };
enum { TC_WIDEST_PANEL = (TC_REGISTERS == 32 ? 4 : 3) * TC_LANES };

/* The depth of a block. With narrow vectors a panel stays in the first-level cache. Wide ones would
 * leave it too shallow, and their tile is large enough to be fed from the second level. */
enum { TC_PANEL_STAYS = TC_LANES < 16, TC_MOST_DEPTH = TC_PANEL_STAYS ? 6144 / TC_PANEL : 512 };

/* Floats in the panel that starts with `remaining` columns to go. With 16 registers an odd vector
 * joins the last panel, as 4 rows by 3 keep the FMA units busy and 8 by 1 do not. */
static inline int64_t tc_panel_width(int64_t remaining) {
    const int64_t padded = tc_round_up(remaining, TC_LANES);
    return padded <= TC_WIDEST_PANEL ? padded : TC_PANEL;
}

static inline int64_t tc_panel_count(int64_t columns) {
    const int64_t vectors = tc_divide_up(columns, TC_LANES);
    return TC_REGISTERS == 32 ? tc_divide_up(vectors, 4) : TC_MAX(vectors / 2, 1);
}

/* Where a panel starts; for the one past the last, the number of columns. */
static inline int64_t tc_panel_start(int64_t panel, int64_t columns) {
    return panel < tc_panel_count(columns) ? panel * TC_PANEL : columns;
}

/* A matrix of `depth` rows, packed as blocks of rows, each a row of panels, each dense. That is the
 * order in which it is read. */
typedef struct tc_packing {
    int64_t depth, columns, depth_block;
} tc_packing;

static inline tc_packing tc_choose_packing(int64_t depth, int64_t columns) {
    const int64_t blocks = tc_divide_up(depth, TC_MOST_DEPTH);
    return (tc_packing){depth, columns,
                        blocks > 1 ? tc_round_up(tc_divide_up(depth, blocks), 16) : depth};
}

static inline int64_t tc_packed_floats(const tc_packing *packing) {
    return packing->depth * tc_round_up(packing->columns, TC_LANES);
}

/* Of the block that starts at row `k`. */
static inline int64_t tc_block_depth(const tc_packing *packing, int64_t k) {
    return TC_MIN(packing->depth_block, packing->depth - k);
}

/* Of the panel at `column`, in the block that starts at row `k`. */
static inline int64_t tc_packed_offset(const tc_packing *packing, int64_t k, int64_t column) {
    return k * tc_round_up(packing->columns, TC_LANES) + column * tc_block_depth(packing, k);
}

/* Of row `k` of that panel. */
static inline int64_t tc_packed_row(const tc_packing *packing, int64_t k, int64_t column) {
    const int64_t inside = k % packing->depth_block;
    return tc_packed_offset(packing, k - inside, column) +
           inside * tc_panel_width(packing->columns - column);
}

/* An odd number of cache lines, so that rows this far apart spread over the cache's sets. */
static inline int64_t tc_staggered(int64_t floats) {
    return (tc_divide_up(floats, 16) | 1) * 16;
}

/* Weights as they come. Row k is channel k % channels of tap k / channels. */
typedef struct tc_weights {
    const float *data;
    int64_t column_stride, channels, channel_stride, tap_stride;
    const float *scale; /* for each column, or NULL */
} tc_weights;

/* Packs the panels [begin, end). */
void tc_pack_columns(const tc_packing *packing, const tc_weights *weights, int64_t begin,
                     int64_t end, float *packed);

/* The reverse, for row `k`. It writes to `matrix`, and not to layout->data. */
void tc_unpack_row(const tc_packing *packing, const tc_weights *layout, const float *packed,
                   int64_t k, float *matrix);
