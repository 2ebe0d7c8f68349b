/* The functions that queue the kernels of quantized networks. As in kernels.h, tensors hold device
 * addresses. Any of them may have a pitch. */
#pragma once

#include <cuda_runtime_api.h>

#ifdef __cplusplus
extern "C" {
#endif

#include "engine/graph/primitives/integer.h"

/* What is left of TC_PRIM_IntegerConv after SCALE and BIAS. TC_PRIM_Quantize is that with only
 * `y`. */
typedef struct tc_integer_finish {
    const tc_integer_conv_params *params;
    const tc_tensor *residual, *y, *table;
} tc_integer_finish;

/* `reals` is float32, with the shape of y. */
cudaError_t tc_launch_integer_finish(const tc_integer_finish *finish, const tc_tensor *reals,
                                     cudaStream_t stream);

/* The whole layer, with weights [kH,kW,C/groups,M]. */
cudaError_t tc_launch_integer_conv(const tc_integer_finish *finish, const tc_tensor *x,
                                   const int8_t *weights, const float *scale, const float *bias,
                                   cudaStream_t stream);

/* Copies levels into the int8 image `y` at (top, left), amid the level `zero`. Those of a uint8
 * image become 128 smaller; `zero` is in the terms of `y`. */
cudaError_t tc_launch_signed_image(const tc_tensor *x, const int64_t *top_left, int32_t zero,
                                   const tc_tensor *y, cudaStream_t stream);

cudaError_t tc_launch_level_pool(const tc_window2d *window, const tc_tensor *x, const tc_tensor *y,
                                 cudaStream_t stream);

#ifdef __cplusplus
}
#endif
