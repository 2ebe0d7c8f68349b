/* Reductions, softmax and normalization of floats. Addresses and pitches are multiples of 16 bytes,
 * so the shape alone decides how wide the accesses are. */
#pragma once

#include "cuda/kernels/kernels.h"

#ifdef __cplusplus
extern "C" {
#endif

size_t tc_reduce_workspace(const tc_reduce_params *reduce, const tc_shape *shape);
cudaError_t tc_launch_reduce(const tc_reduce_params *reduce, const tc_tensor *x, const tc_tensor *y,
                             void *workspace, cudaStream_t stream);

typedef enum tc_line_access {
    TC_REREAD_LINES, /* from memory, in each pass over them */
    TC_HOLD_LINES    /* in registers; only where tc_can_hold_lines() says so */
} tc_line_access;

bool tc_can_hold_lines(const tc_shape *shape, int axis);

cudaError_t tc_launch_softmax(tc_line_access access, int axis, bool logarithm, const tc_tensor *x,
                              const tc_tensor *y, cudaStream_t stream);

/* `inputs` has TC_NORM_INPUTS entries, and any tensor may have a pitch. An addend needs
 * TC_HOLD_LINES, and groups need TC_REREAD_LINES. */
cudaError_t tc_launch_normalize(tc_line_access access, const tc_normalize_params *params,
                                const tc_tensor *const *inputs, const tc_tensor *y, int *overflow,
                                cudaStream_t stream);

#ifdef __cplusplus
}
#endif
