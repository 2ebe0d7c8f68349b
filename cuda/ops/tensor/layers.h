/* What the tensor-core kernels of float16 layers share on the host. */
#pragma once

#include "cuda/kernels/tensor/product.h"
#include "cuda/ops/linear.h"
#include "engine/graph/primitives/fused_layers.h"

typedef struct tc_packed_layers {
    tc_fused_layers fused;
    /* [M,kH,kW,C] in float16, or for a depthwise layer [kH,kW,C] in float32. The libraries and the
     * depthwise kernel have the same layouts, so a model holds one copy whichever wins. */
    const void *weights[TC_MOST_LAYERS];
} tc_packed_layers;

tc_status tc_pack_layers(tc_setup *setup, tc_packed_layers *packed);

tc_epilogue_operands tc_epilogue_of_layer(const tc_launch *launch, const tc_fused_layers *fused,
                                          int index);

/* A product has a row for each pixel of its output. */
static inline tc_needed_rows tc_needed_pixels(const tc_launch *launch) {
    return tc_cuda_needed_rows(launch, launch->operands.outputs[0]->shape.rank - 1);
}
