/* What convolutions and matrix products share: packed weights, and an epilogue that either a
 * library or one pass of our own does. */
#pragma once

#include "cuda/libraries/libraries.h"
#include "cuda/ops/support.h"
#include "engine/graph/primitives/products.h"

/* Which index of the weights names the output channel. */
typedef enum tc_channel_axis { TC_BY_MATRIX, TC_BY_ROW, TC_BY_COLUMN } tc_channel_axis;

/* The constant weights seen as [matrices, rows, columns], to be stored as [matrices, columns, rows]
 * with SCALE multiplied in. */
typedef struct tc_weight_layout {
    tercel_type type;
    int64_t rows, columns;
    tc_channel_axis channel;
    int64_t group_matrices; /* with TC_BY_ROW, if not 0: so many share each run of channels */
} tc_weight_layout;

tc_status tc_pack_weights(tc_setup *setup, tc_weight_layout packing, const void **packed);

/* The same for any constant of the node. `scale` may be NULL. */
tc_status tc_pack_constant(tc_setup *setup, tc_weight_layout packing, const tc_value *weights,
                           const tc_value *scale, const void **packed);

/* The type and shape of what a library computes, before the epilogue narrows or widens it. */
tc_tensor tc_sums_of(const tc_node *node);

/* The bias in the type of the sums, for a library; zeros if the node has none. */
tc_status tc_pack_bias(tc_setup *setup, const void **packed);

/* Which epilogues a library is asked to do. It gets all of one or none of it: if our own pass must
 * follow anyway, that adds the bias for free, and without rounding it to float16. */
typedef enum tc_fusion_level {
    TC_FUSE_PRECOMPILED, /* a bias and a residual, then a ReLU, or any part of that */
    TC_FUSE_NOTHING,
    TC_FUSE_ALL
} tc_fusion_level;

tc_fusion tc_fusion_at(const tc_device *device, const tc_node *node, tc_fusion_level level);
/* Whether that leaves nothing to do. */
bool tc_fusion_is_whole(const tc_node *node, const tc_fusion *fusion);
/* Whether a pass of ours follows: for the rest, or only to look for an overflow of float16. */
bool tc_needs_pass(const tc_device *device, const tc_node *node, const tc_fusion *fusion);
/* Whether tuning may try the fusions that cuDNN compiles at run time. */
bool tc_may_compile(const tc_device *device);

/* By the cost model: a library's call at that level, and our pass if that leaves any work. */
double tc_estimate_library(const tc_device *device, const tc_node *node, tc_fusion_level level,
                           bool is_cudnn);

/* A whole epilogue, of the layer whose inputs begin at that one of the node's. */
tc_epilogue_operands tc_epilogue_at(const tc_launch *launch, const tc_epilogue *epilogue,
                                    size_t first_input);

/* What is left after `fusion`, which may be NULL. */
tc_epilogue_operands tc_finish_after(const tc_launch *launch, const tc_fusion *fusion);
