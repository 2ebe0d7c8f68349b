/* The launcher of sort.cu. */
#pragma once

#include "plugins/top_k/top_k.h"

#include <cuda_runtime_api.h>

#ifdef __cplusplus
extern "C" {
#endif

size_t tc_sorting_bytes(const tc_top_k_problem *p);
cudaError_t tc_launch_sorting_top_k(const tc_top_k_problem *p, void *workspace,
                                    cudaStream_t stream);

#ifdef __cplusplus
}
#endif
