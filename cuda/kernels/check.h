/* Holding a kernel's output to another's, on the device. */
#pragma once

#include <cuda_runtime_api.h>

#ifdef __cplusplus
extern "C" {
#endif

#include "engine/base/tensor.h"

/* A byte that makes NaN in every floating-point type. */
enum { TC_POISON = 0xFF };

enum { TC_MOST_LINES = 255 };

/* On the device, and zero at first. */
typedef struct tc_findings {
    int is_wrong;
    int largest[TC_MOST_LINES]; /* the bits of each line's largest finite expected magnitude */
} tc_findings;

/* So many bytes before and after the dense tensor must still be poison. */
cudaError_t tc_launch_guard_check(const tc_tensor *tensor, int bytes, tc_findings *findings,
                                  cudaStream_t stream);

/* For dense floats or levels. `rounded` allows for float16 or TF32 on the way. `by_lines` judges
 * each long row or column by its own size. */
cudaError_t tc_launch_comparison(const tc_tensor *actual, const tc_tensor *expected, bool rounded,
                                 bool by_lines, tc_findings *findings, cudaStream_t stream);

#ifdef __cplusplus
}
#endif
