/* What a call of cuDNN or cuBLASLt computes, by its definition and from the same buffers: to check
 * an algorithm's results, and to stand in for one that refuses to run. */
#pragma once

#include <cuda_runtime_api.h>

#ifdef __cplusplus
extern "C" {
#endif

#include "engine/graph/primitives/primitives.h"

/* The epilogue that a library is asked to do. */
typedef struct tc_fusion {
    bool bias, residual; /* both of the output's type */
    tc_epilogue epilogue;
} tc_fusion;

/* In int8, with a float32 scale and bias, v = sums * scale + bias goes on to one of
 *     activation((v + residual) * RESIDUAL_FACTOR) * OUTPUT_FACTOR + OUTPUT_OFFSET
 *     (activation(v) * RESIDUAL_FACTOR + residual) * OUTPUT_FACTOR + OUTPUT_OFFSET
 * The numbers come with each call, so that layers of one shape share a compiled plan. */
enum { TC_RESIDUAL_FACTOR, TC_OUTPUT_FACTOR, TC_OUTPUT_OFFSET, TC_INTEGER_SCALARS };

/* Device addresses for one call. */
typedef struct tc_buffers {
    const void *x, *w, *bias, *residual;
    void *y, *workspace;
    /* For int8 alone; `scalars` is on the host. */
    const void *scale;
    const float *scalars;
} tc_buffers;

/* Channels-last images, with their steps in elements. */
typedef struct tc_images {
    int64_t height, width, image_step, pixel_step;
} tc_images;

/* A convolution. A batch of matrix products is a 1x1 one, with weights for each image. */
typedef struct tc_plain_product {
    tercel_type type, output_type; /* they differ only if the first is int8 */
    bool transposed;
    int64_t images, groups, group_inputs, group_outputs;
    tc_window2d window;
    tc_images x, y, residual;
    struct {
        int64_t image, group, output, tap, input;
    } w_step;
    tc_fusion fusion;
} tc_plain_product;

cudaError_t tc_launch_plain_product(const tc_plain_product *product, const tc_buffers *buffers,
                                    cudaStream_t stream);

typedef struct tc_spot_check {
    int64_t samples;
    float absolute, relative; /* their sum is the error allowed */
    int *wrong; /* on the device; set to 1 by an output with more, and never cleared */
} tc_spot_check;

/* Recomputes some outputs and compares them with those in `buffers`. They are scattered over the
 * whole output, with a preference for its edges, where an algorithm's tiles are partly empty. */
cudaError_t tc_launch_spot_check(const tc_plain_product *product, const tc_buffers *buffers,
                                 const tc_spot_check *check, cudaStream_t stream);

/* Fills float or int8 elements with numbers that are spread evenly from -bound to bound. */
cudaError_t tc_launch_noise(tercel_type type, void *data, int64_t count, float bound, uint32_t seed,
                            cudaStream_t stream);

#ifdef __cplusplus
}
#endif
