/* The matrix product under every dense layer: rows of activations, read where they lie, times
 * weights that are packed into panels a few vectors wide. */
#pragma once

#include "engine/cpu/kernels/opcodes.h"
#include "engine/cpu/kernels/vector.h"

#define tc_gemm TC_ISA(tc_gemm)
#define tc_gemm_first_layer TC_ISA(tc_gemm_first_layer)
#define tc_pack_columns TC_ISA(tc_pack_columns)

/* A tile of sums fills the registers: 6 by 2 vectors of 16, or 6 by 4 of 32. */
enum { TC_TILE_ROWS = 6, TC_PANEL = (TC_LANES == 16 ? 4 : 2) * TC_LANES };

/* The depth of a block. With narrow vectors a panel stays in the first-level cache. Wide ones would
 * leave it too shallow, and their tile is large enough to be fed from the second level. */
enum { TC_PANEL_STAYS = TC_LANES < 16, TC_MOST_DEPTH = TC_PANEL_STAYS ? 6144 / TC_PANEL : 512 };

/* Floats in the panel that starts with `remaining` columns to go. With 16 registers an odd vector
 * joins the last panel, as 4 rows by 3 keep the FMA units busy and 8 by 1 do not. */
static inline int64_t tc_panel_width(int64_t remaining) {
    const int64_t padded = tc_round_up(remaining, TC_LANES);
    return padded <= TC_MAX(TC_PANEL, 3 * TC_LANES) ? padded : TC_PANEL;
}

static inline int64_t tc_panel_count(int64_t columns) {
    const int64_t vectors = tc_divide_up(columns, TC_LANES);
    return TC_LANES == 16 ? tc_divide_up(vectors, 4) : TC_MAX(vectors / 2, 1);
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

/* Of the panel at `column`, in the block that starts at row `k`. */
static inline int64_t tc_packed_offset(const tc_packing *packing, int64_t k, int64_t column) {
    return k * tc_round_up(packing->columns, TC_LANES) +
           column * TC_MIN(packing->depth_block, packing->depth - k);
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

/* y = clamp(start + a * panels + residual), for one block of the depth. */
typedef struct tc_gemm_args {
    int64_t rows, depth, columns; /* the columns are whole panels */
    tc_rows a, y, residual;
    const float *panels;
    bool accumulates;    /* start from y, */
    const float *bias;   /* or from this, or from zero */
    bool fetches_output; /* y and the residual are wide and probably not in the cache */
    bool clamps;
    float low, high;
    /* A row of `a` may go on in further runs of `depth` floats, each this far after the last. */
    int64_t more_segments, segment_stride;
} tc_gemm_args;

void tc_gemm(const tc_gemm_args *args);

/* The usual first layer: windows of three-channel pixels at stride 2, and few outputs. */
enum { TC_FIRST_LAYER_PITCH = 6, TC_FIRST_LAYER_ROWS = 12, TC_FIRST_LAYER_VECTORS = 2 };

static inline bool tc_suits_first_layer(const tc_gemm_args *g) {
    return g->a.pitch == TC_FIRST_LAYER_PITCH && g->rows >= TC_FIRST_LAYER_ROWS &&
           g->columns <= TC_FIRST_LAYER_VECTORS * TC_LANES && !g->accumulates && !g->residual.data;
}

void tc_gemm_first_layer(const tc_gemm_args *args);
