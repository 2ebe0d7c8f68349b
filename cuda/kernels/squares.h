/* Kernels for the common square windows. Any tensor may have a pitch. */
#pragma once

#include "cuda/kernels/kernels.h"

#ifdef __cplusplus
extern "C" {
#endif

#include "engine/graph/primitives/pool_pyramid.h"

/* What they all need of their images: pixels of whole 16-byte vectors, and 32-bit indices. */
static inline bool tc_is_vector_image(const tc_tensor *image) {
    return tc_shape_last(&image->shape) * tc_type_size(image->type) % 16 == 0 &&
           tc_count(image) <= 1 << 30;
}

/* The side of a square window with no gaps and moderate strides and padding, or else 0. */
static inline int tc_square_side(const tc_window2d *window) {
    enum { LARGEST = 64 };
    const int64_t side = window->kernel[0];
    for (int k = 0; k < 2; k++)
        if (window->kernel[k] != side || window->dilation[k] != 1 || window->stride[k] > LARGEST ||
            window->pad_begin[k] < 0 || window->pad_begin[k] > side || window->pad_end[k] > side)
            return 0;
    return side <= LARGEST ? (int)side : 0;
}

/* For a side of 2 or 3. */
cudaError_t tc_launch_square_pool(const tc_pooling_params *pool, const tc_tensor *x,
                                  const tc_tensor *y, cudaStream_t stream);

enum { TC_PYRAMID_WIDEST = 256 /* pixels in a row */ };
cudaError_t tc_launch_pool_pyramid(const tc_pyramid_params *pyramid, const tc_tensor *x,
                                   tc_tensor *const *outputs, cudaStream_t stream);

/* Whether there is a kernel in which each thread computes `span` pixels of a row. */
bool tc_has_half_depthwise(const tc_window2d *window, int span);
/* The rows of its window that such a thread loads together. */
#define TC_DEPTHWISE_ROWS_AT_ONCE(side, span) ((side) * (side) * (span) <= 36 ? (side) : 2)
/* X and the weights [kH,kW,C] are float16. */
cudaError_t tc_launch_half_depthwise(const tc_window2d *window, int span,
                                     const tc_epilogue_operands *finish, const tc_tensor *x,
                                     const void *weights, const tc_tensor *y, cudaStream_t stream);

#ifdef __cplusplus
}
#endif
