/* Winograd convolution for dense 3x3 filters at stride 1. A tile of input becomes a square of
 * positions; each position is a matrix product over the channels; and the products become a tile of
 * output. A 4x4 tile takes 36 multiplications where the direct way takes 144. */
#pragma once

#include "engine/cpu/kernels/product/convert.h"

#define tc_winograd_pack TC_ISA(tc_winograd_pack)
#define tc_winograd_tile_for TC_ISA(tc_winograd_tile_for)
#define tc_winograd_derive TC_ISA(tc_winograd_derive)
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
    tc_product product;      /* of one position, with a row for each tile of a block */
    int64_t position_floats; /* between the weights of one position and the next */
    /* Where the weights are converted: the same layer as a direct float32 product, with a row for
     * each pixel of a tile. They are made from its weights, and it takes the tiles that they
     * cannot. */
    tc_product direct;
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

/* The size of tile that makes this Conv quickest; 0 if direct convolution is quicker still. */
int tc_winograd_tile_for(const tc_device *device, const tc_node *node);

/* A tc_task over panels, for tc_packed. */
void tc_winograd_pack(const void *repack, size_t thread, int64_t begin, int64_t end);
/* For tc_conversion. */
void tc_winograd_derive(const tc_conversion *c, int64_t k, int64_t depth, int64_t column,
                        tc_rows panels);

/* False if the transform would spoil the tile, which is then for tc_winograd_direct_tile(). */
bool tc_winograd_read_tile(const tc_winograd *w, const tc_operands *o, int64_t tile,
                           float *transformed);
void tc_winograd_write_tile(const tc_winograd *w, const tc_operands *o, int64_t tile,
                            const float *products);

/* Computes and writes a tile as plain sums. `scratch` has room for the tile's products, and
 * `buffer` is that of w->direct, if there is one. */
void tc_winograd_direct_tile(const tc_winograd *w, const tc_operands *o, int64_t tile,
                             float *scratch, float *buffer);

/* For these two, `pixels` are those of a tile of input, row by row. Whether one of them, none
 * being NaN, is so large that the transforms would lose another beside it, or overflow. */
bool tc_winograd_has_outlier(const tc_winograd *w, const float *const *pixels);
/* Gives a row of `output_width` sums for each pixel of the tile of output. */
void tc_winograd_sum_directly(const tc_winograd *w, const float *const *pixels, float *sums,
                              float *buffer);
