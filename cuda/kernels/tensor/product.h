/* Convolutions and matrix products on tensor cores, as one product of tiles. Tensors may have a
 * pitch. Their rows are whole, aligned vectors of 16 bytes, but for outputs and residuals. */
#pragma once

#include "cuda/kernels/integer.h"
#include "cuda/kernels/kernels.h"
#include "cuda/kernels/needed_rows.h"

#ifdef __cplusplus
extern "C" {
#endif

#include "engine/graph/primitives/fused_layers.h"

/* X(rows, columns, warps along the rows, the columns and the depth, chunks in a stage, stages).
 * The small tiles share the depth among their warps, since a small layer has little else to share.
 * int8 has only the first four. */
#define TC_INTEGER_TILES(X)                                                                        \
    X(128, 64, 4, 2, 1, 8, 3)                                                                      \
    X(128, 32, 4, 1, 1, 4, 4) X(64, 64, 2, 2, 1, 8, 4) X(32, 32, 2, 1, 4, 16, 4)
#define TC_TILES(X)                                                                                \
    TC_INTEGER_TILES(X)                                                                            \
    X(128, 128, 2, 4, 1, 8, 3) X(32, 64, 1, 2, 4, 16, 3) X(16, 16, 1, 1, 8, 32, 3)

enum { TC_INTEGER_TILE_COUNT = 4, TC_TILE_COUNT = 7 };

typedef struct tc_tile_shape {
    int rows, columns, row_warps, column_warps, depth_warps, chunks, stages;
} tc_tile_shape;

/* A tile on one card. */
typedef struct tc_tiling {
    unsigned index;
    tc_tile_shape shape;
    int threads, steps; /* of `chunks` each, to the end of the depth */
    size_t shared_bytes;
} tc_tiling;

tc_tiling tc_tiling_for(unsigned index, int64_t depth_bytes, bool is_turing);

/* The image that is read, as TC_PRIM_LayerGroup has it. A matrix is one line of pixels. */
typedef struct tc_product_input {
    const tc_tensor *sources[2];
    int shifts[2];
    bool is_matrix;
    tc_window2d window;
    tc_needed_rows live;
} tc_product_input;

typedef struct tc_product_member {
    const void *weights; /* [M,kH,kW,C] */
    tc_epilogue_operands finish;
    int residual_shift;
    const tc_tensor *y;
} tc_product_member;

cudaError_t tc_launch_half_product(const tc_tiling *tiling, const tc_product_input *input,
                                   const tc_product_member *members, int count,
                                   cudaStream_t stream);

typedef struct tc_integer_weights {
    const void *filters; /* [M,kH,kW,C] */
    const void *padding; /* 16 bytes of the input's zero point */
    /* For each output: what the zero point adds to its sum, in int32, and then SCALE and BIAS. */
    const void *excess, *scale, *bias;
} tc_integer_weights;

cudaError_t tc_launch_integer_product(const tc_tiling *tiling, const tc_product_input *input,
                                      const tc_integer_weights *weights,
                                      const tc_integer_finish *finish, cudaStream_t stream);

#ifdef __cplusplus
}
#endif
