/* A few float16 layers in one kernel, whose blocks keep the patches between them in shared memory.
 * Tensors may have a pitch. */
#pragma once

#include "cuda/kernels/tensor/product.h"

#ifdef __cplusplus
extern "C" {
#endif

#include "engine/graph/primitives/fused_layers.h"

enum { TC_CHAIN_THREADS = 256, TC_CHAIN_LANES = 4 /* the last layer's channels are a multiple */ };

/* The part of an image that a block holds. Index 0 is vertical, and places are in shared memory. */
typedef struct tc_patch {
    int image[2], size[2];
    /* Its corner is that of the block's last patch times `scale`, less `reach`. */
    int scale[2], reach[2];
    int at, pitch;
} tc_patch;

typedef struct tc_chain_weights {
    int at, pitch; /* of a dense layer: [filter][chunk], to multiples of 16 and 2 */
    int offsets_at, bias_at;
    int columns_at_once; /* that a warp takes of 16 pixels: 16 or 32 */
} tc_chain_weights;

/* Layer i reads patch i and gives patch i + 1, the last of which goes straight to the output.
 * Shared memory begins with a chunk of zeros. */
typedef struct tc_chain_layout {
    int images;
    tc_patch patches[TC_CHAIN_LAYERS + 1];
    tc_chain_weights weights[TC_CHAIN_LAYERS];
    size_t shared_bytes;
} tc_chain_layout;

typedef struct tc_chain_operands {
    const tc_fused_layers *fused;
    const void *const *weights; /* [M,kH,kW,C] in float16, or if depthwise [kH,kW,C] in float32 */
    tc_epilogue_operands finish[TC_CHAIN_LAYERS];
    const tc_tensor *x, *y;
    tc_needed_rows live;
} tc_chain_operands;

cudaError_t tc_launch_chain(const tc_chain_layout *layout, const tc_chain_operands *operands,
                            cudaStream_t stream);

#ifdef __cplusplus
}
#endif
