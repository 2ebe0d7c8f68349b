/* NVIDIA's libraries: their handles and versions. */
#pragma once

#include "cuda/device.h"
#include "cuda/kernels/plain_product.h"

/* Each checks its library's version and sets the handle, which is on loan until the pool goes. */
tc_status tc_cudnn_open(tc_pool *pool, const tc_cuda_device *device, struct cudnnContext **handle);
tc_status tc_cublas_open(tc_pool *pool, tc_cuda_device *device);

/* As in 91900 for 9.19.0. */
size_t tc_cudnn_version(void);
size_t tc_cublas_version(void);

/* The largest power of two, up to `alignment`, that divides `bytes`. */
static inline int64_t tc_common_alignment(int64_t alignment, int64_t bytes) {
    while (bytes % alignment != 0) alignment /= 2;
    return alignment;
}
