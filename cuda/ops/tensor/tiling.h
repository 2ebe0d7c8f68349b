/* The tiles of the implicit product on a given card, and what each would cost. */
#pragma once

#include "cuda/device.h"
#include "cuda/kernels/tensor/product.h"

typedef struct tc_product_size {
    int64_t rows, columns, depth_bytes;
    int64_t
        overlap; /* windows along a line that hold the same pixel, and find it in the L1 cache */
    int64_t sum_bytes; /* that the epilogue moves for each sum */
} tc_product_size;

static inline int64_t tc_overlap_of(const tc_window2d *window) {
    return TC_MAX(window->kernel[1] / window->stride[1], 1);
}

tc_tiling tc_tiling_on(const tc_device *device, unsigned tile, tc_product_size size);

/* Infinite if the card lacks the shared memory. */
double tc_estimate_tiling(const tc_device *device, unsigned tile, tc_product_size size);

/* A call of cuDNN or cuBLASLt for the node, without any pass of ours after it. */
double tc_cost_of_library(const tc_device *device, const tc_node *node, bool is_cudnn);

/* As in "mma_64x64". */
tc_status tc_name_tiling(tc_setup *setup, const tc_tiling *tiling);

/* For a kernel with TC_SKIPS_PADDING. */
static inline tc_live_product tc_live_product_of(const tc_launch *launch) {
    const tc_live_rows *live = &launch->operands.node->live;
    const tc_shape *y = &launch->operands.outputs[0]->shape;
    return (tc_live_product){launch->live_count ? launch->live_count->data : NULL,
                             live->factor * tc_shape_span(y, live->axis + 1, y->rank - 1)};
}
