/* The attention kernel, as its host side sees it. */
#pragma once

#include <cuda_runtime_api.h>

#ifdef __cplusplus
extern "C" {
#endif

#include "engine/graph/primitives/attention.h"

enum { TC_LARGEST_HEAD = 128, TC_TILE_QUERIES = 16, TC_MOST_ATTENTION_WARPS = 8 };

/* A block has key_warps x query_warps warps, and each of them so many tiles of queries. */
typedef struct tc_attention_tiling {
    int tiles; /* 1, or 2 without a mask and with heads of up to 64 elements */
    int key_warps, query_warps;
} tc_attention_tiling;

/* The size of head that the kernel computes with. */
static inline int tc_padded_head(const tc_attention_sizes *sizes) {
    const int size = TC_MAX(sizes->key_size, sizes->value_size);
    return size <= 32 ? 32 : size <= 64 ? 64 : TC_LARGEST_HEAD;
}

/* The keys that a warp takes at a time. */
#define TC_KEYS_IN_STEP(padded_head) ((padded_head) <= 64 ? 32 : 16)
/* The floats that a warp leaves in shared memory for each of its queries. */
#define TC_PARTIAL_PITCH(padded_head) ((padded_head) + 4)

static inline size_t tc_attention_shared_bytes(const tc_attention_sizes *sizes,
                                               tc_attention_tiling t) {
    return sizeof(float) * (size_t)TC_PARTIAL_PITCH(tc_padded_head(sizes)) * TC_TILE_QUERIES *
           (size_t)(t.tiles * t.key_warps * t.query_warps);
}

/* `inputs` has the keys and the values too. The mask and `gathered_values` may be NULL. */
cudaError_t tc_launch_attention(const tc_fused_attention_params *params, tc_attention_tiling tiling,
                                const tc_tensor *const *inputs, const tc_tensor *output,
                                void *gathered_values, cudaStream_t stream);

#ifdef __cplusplus
}
#endif
