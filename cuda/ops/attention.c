/* TC_PRIM_Attention, on our own kernel. Its variants share out queries and keys differently. */
#include "cuda/kernels/attention.h"

#include "cuda/cost.h"

#include <math.h>

static const tc_attention_tiling tilings[] = {
    {.tiles = 1, .key_warps = 8, .query_warps = 1}, {.tiles = 1, .key_warps = 4, .query_warps = 1},
    {.tiles = 1, .key_warps = 2, .query_warps = 2}, {.tiles = 1, .key_warps = 1, .query_warps = 4},
    {.tiles = 2, .key_warps = 8, .query_warps = 1}, {.tiles = 2, .key_warps = 4, .query_warps = 1},
    {.tiles = 2, .key_warps = 2, .query_warps = 2}, {.tiles = 2, .key_warps = 1, .query_warps = 4},
};

static const tc_attention_sizes *sizes_of(const tc_node *node) {
    return &((const tc_fused_attention_params *)node->params)->sizes;
}

static bool supports_attention(const tc_device *device TC_UNUSED, const tc_node *node) {
    enum { MOST_BLOCKS_ALONG_Z = 65535 };
    const tc_attention_sizes *n = sizes_of(node);
    return TC_MAX(n->key_size, n->value_size) <= TC_LARGEST_HEAD && n->batch <= MOST_BLOCKS_ALONG_Z;
}

/* A multiprocessor does its blocks' arithmetic and reads their keys and values. Besides, a warp
 * waits for each step's operands, and registers let only some warps wait at once. */
static double estimate_attention(const tc_device *device, const tc_node *node, unsigned variant) {
    enum { MOST_SHARED_BYTES = 48 << 10, OPERATIONS_FOR_A_SCORE = 6 };
    const tc_attention_sizes *n = sizes_of(node);
    const tc_attention_tiling t = tilings[variant];
    const int size = tc_padded_head(n), step = TC_KEYS_IN_STEP(size);
    if (t.tiles * size > TC_LARGEST_HEAD || (t.tiles > 1 && tc_node_input(node, TC_IN_MASK)) ||
        tc_attention_shared_bytes(n, t) > MOST_SHARED_BYTES)
        return INFINITY;
    const tc_rates rates = tc_rates_of(device);
    const double queries = t.query_warps * t.tiles * TC_TILE_QUERIES;
    const double blocks =
        ceil(ceil(n->queries / queries) * n->heads * n->batch / rates.multiprocessors);
    const double scores = queries * (double)tc_round_up(n->keys, step);
    const double arithmetic =
        scores * (OPERATIONS_FOR_A_SCORE / rates.plain_products + 2 * size / rates.products);
    const double reading = 2.0 * n->keys * (n->key_size + n->value_size) / rates.bytes;
    const double resident = t.tiles * size == 32 ? 16 : 8;
    const double waits = ceil(n->keys / (double)(step * t.key_warps)) *
                         ceil(blocks * t.key_warps * t.query_warps / resident);
    return TC_LAUNCH_MICROSECONDS + (1 + waits / 2) * TC_READ_MICROSECONDS +
           blocks * fmax(arithmetic, reading);
}

static tc_status run_attention(const tc_launch *launch) {
    const tc_operands *o = &launch->operands;
    const tc_tensor *inputs[TC_ATTENTION_INPUTS];
    for (size_t i = 0; i < TC_ATTENTION_INPUTS; i++)
        inputs[i] =
            tc_operand(o, i) || i == TC_IN_MASK ? tc_operand(o, i) : o->inputs[TC_IN_QUERIES];
    void *values = o->output_count > TC_OUT_VALUES ? o->outputs[TC_OUT_VALUES]->data : NULL;
    return tc_cuda_launched(tc_launch_attention(o->params, tilings[o->node->variant], inputs,
                                                o->outputs[TC_OUT_ATTENDED], values,
                                                tc_cuda_stream(launch)));
}

TC_CUDA_KERNELS(attention,
                TC_KERNEL(TC_PRIM_Attention, "attention", .flags = TC_ON_TRIAL,
                          .supports = supports_attention, .run = run_attention,
                          .variants = TC_COUNT(tilings), .estimate = estimate_attention));
