/* The reductions that TC_PRIM_Reduce leaves out: products, and all those of types other than
 * float32 and float16. They are computed in double or in int64. */
#pragma once

#include "cuda/kernels/kernels.h"

#ifdef __cplusplus
extern "C" {
#endif

#include "engine/ops/math/reduce.h"

typedef struct tc_exact_reduction {
    tc_reduction what;
    double norm;
    tc_reduced_shapes shapes;
} tc_exact_reduction;

size_t tc_exact_reduce_workspace(const tc_exact_reduction *reduction);
cudaError_t tc_launch_exact_reduce(const tc_exact_reduction *reduction, const tc_tensor *x,
                                   const tc_tensor *y, void *workspace, cudaStream_t stream);

#ifdef __cplusplus
}
#endif
