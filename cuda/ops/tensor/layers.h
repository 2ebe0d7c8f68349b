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

/* For a kernel with TC_SKIPS_PADDING. */
static inline tc_live_product tc_live_product_of(const tc_launch *launch) {
    const tc_live_rows *live = &launch->operands.node->live;
    const tc_shape *y = &launch->operands.outputs[0]->shape;
    return (tc_live_product){launch->live_count ? launch->live_count->data : NULL,
                             live->factor * tc_shape_span(y, live->axis + 1, y->rank - 1)};
}
