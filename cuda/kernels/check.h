/* Holding a kernel's output to another's, on the device. */
#pragma once

#include <cuda_runtime_api.h>

#ifdef __cplusplus
extern "C" {
#endif

#include "engine/base/tensor.h"

/* A byte that makes NaN in every floating-point type. */
enum { TC_POISON = 0xFF };

/* On the device, and zero at first. */
typedef struct tc_findings {
    int is_wrong;
    int largest; /* the bits of the largest finite magnitude that was expected */
} tc_findings;

/* So many bytes before and after the dense tensor must still be poison. */
cudaError_t tc_launch_guard_check(const tc_tensor *tensor, int bytes, tc_findings *findings,
                                  cudaStream_t stream);

/* For dense floats or levels. `rounded` allows for float16 or TF32 on the way. */
cudaError_t tc_launch_comparison(const tc_tensor *actual, const tc_tensor *expected, bool rounded,
                                 tc_findings *findings, cudaStream_t stream);

#ifdef __cplusplus
}
#endif
