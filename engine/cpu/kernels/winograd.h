/* Winograd convolution for dense 3x3 filters at stride 1. A tile of input becomes a square of
 * positions; each position is a matrix product over the channels; and the products become a tile of
 * output. A 4x4 tile takes 36 multiplications where the direct way takes 144. */
#pragma once

#include "engine/cpu/kernels/gemm.h"
#include "engine/cpu/kernels/weights.h"

#define tc_winograd_pack TC_ISA(tc_winograd_pack)
#define tc_winograd_read_tile TC_ISA(tc_winograd_read_tile)
#define tc_winograd_write_tile TC_ISA(tc_winograd_write_tile)
#define tc_winograd_direct_tile TC_ISA(tc_winograd_direct_tile)
#define tc_winograd_has_outlier TC_ISA(tc_winograd_has_outlier)
#define tc_winograd_sum_directly TC_ISA(tc_winograd_sum_directly)

/* No input up to this counts as huge, whatever lies beside it. */
#define TC_WINOGRAD_ORDINARY 0x1p11F

typedef struct tc_winograd {
    int tile;
    int64_t positions, tiles_down, tiles_across, tile_count;
    bool overhangs_down, overhangs_across;
    tc_packing packing;      /* of one position */
    int64_t position_floats; /* between the weights of one position and the next */
    /* A transformed tile is its positions in turn, each with whole vectors of channels. */
    int64_t input_width, input_pitch, output_width, output_pitch;
    tc_finish finish;
    const float *zeros; /* a pixel outside the image */
} tc_winograd;

/* The last row of positions serves only a tile's last row of output, and likewise the last column.
 * So tiles that overhang the image need fewer products: 121 rather than 144 for a 7x7 map. */
static inline bool tc_winograd_lacks_row(const tc_winograd *w, int64_t tile) {
    return w->overhangs_down && tile / w->tiles_across % w->tiles_down == w->tiles_down - 1;
}

static inline bool tc_winograd_lacks_column(const tc_winograd *w, int64_t tile) {
    return w->overhangs_across && tile % w->tiles_across == w->tiles_across - 1;
}

/* Where row `k` of the panel at `column` lies in the weights of one position. */
static inline int64_t tc_winograd_packed_row(const tc_packing *p, int64_t k, int64_t column) {
    const int64_t inside = k % p->depth_block;
    return tc_packed_offset(p, k - inside, column) + inside * tc_panel_width(p->columns - column);
}

/* A tc_task over panels, for tc_packed. */
void tc_winograd_pack(const void *repack, size_t thread, int64_t begin, int64_t end);

/* False if the transform would spoil the tile, which is then for tc_winograd_direct_tile(). */
bool tc_winograd_read_tile(const tc_winograd *w, const tc_operands *o, int64_t tile,
                           float *transformed);
void tc_winograd_write_tile(const tc_winograd *w, const tc_operands *o, int64_t tile,
                            const float *products);

/* Computes and writes a tile as plain sums. `scratch` has room for the tile's products. */
void tc_winograd_direct_tile(const tc_winograd *w, const tc_operands *o, int64_t tile,
                             const float *weights, float *scratch);

/* For these two, `pixels` are those of a tile of input, row by row. Whether one of them, none
 * being NaN, is so large that the transforms would lose another beside it, or overflow. */
bool tc_winograd_has_outlier(const tc_winograd *w, const float *const *pixels);
/* Gives a row of `output_width` sums for each pixel of the tile of output. */
void tc_winograd_sum_directly(const tc_winograd *w, const float *weights,
                              const float *const *pixels, float *sums);
