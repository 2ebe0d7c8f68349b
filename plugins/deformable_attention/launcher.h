/* The deformable attention kernel, as its host side sees it. */
#pragma once

#include <cuda_runtime_api.h>

#ifdef __cplusplus
extern "C" {
#endif

#include "plugins/deformable_attention/deformable_attention.h"

/* A block sums so many runs of channels, which are 16 bytes long in the maps. */
enum { TC_DEFORMABLE_RUNS = 32, TC_RUN_BYTES = 16 };

/* `inputs` has TC_DEFORMABLE_INPUTS entries, with NULL where one is omitted. */
cudaError_t tc_launch_deformable_attention(const tc_deformable_params *params,
                                           const tc_tensor *const *inputs, const tc_tensor *output,
                                           int *overflow, cudaStream_t stream);

#ifdef __cplusplus
}
#endif
