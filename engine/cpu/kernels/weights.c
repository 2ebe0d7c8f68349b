/* Packing weights once, through the model's cache, or for each run. */
#include "engine/cpu/kernels/weights.h"

#include "engine/graph/last_bits.h"
#include "engine/graph/op.h"
#include "engine/graph/primitives/primitives.h"

typedef struct request {
    tc_queue *queue;
    const tc_operands *operands;
    const tc_packed *packed;
} request;

static const tc_value *scale_of(const request *r) {
    const tc_packed *p = r->packed;
    return p->leaves_scale ? NULL : tc_node_input(r->operands->node, p->first_input + TC_IN_SCALE);
}

static void pack(const request *r, const float *weights, float *target) {
    const tc_packed *p = r->packed;
    const tc_value *scale = scale_of(r);
    const tc_repack repack = {.format = p->format,
                              .weights = weights,
                              .scale = scale ? scale->tensor.data : NULL,
                              .packed = target};
    tc_parallel(r->queue, p->items, 2.0 * (double)p->floats / (double)p->items, p->task, &repack);
}

typedef struct pieces {
    char *memory;
    size_t bytes, piece_bytes;
} pieces;

static void populate_pieces(const void *argument, size_t thread TC_UNUSED, int64_t begin,
                            int64_t end) {
    const pieces *p = argument;
    const size_t start = (size_t)begin * p->piece_bytes;
    tc_populate(p->memory + start, TC_MIN((size_t)end * p->piece_bytes, p->bytes) - start);
}

/* Where the system gives huge pages, threads that met one together would each clear it. */
float *tc_populated_floats(tc_queue *queue, tc_pool *pool, int64_t count) {
    enum { SMALL_PIECE = 64 << 10 };
    void *memory = tc_pool_uninitialized(pool, (size_t)count, sizeof(float));
    if (!memory) return NULL;
    const size_t bytes = (size_t)count * sizeof(float);
    const pieces p = {memory, bytes,
                      bytes >= (size_t)2 * TC_HUGE_PAGE ? TC_HUGE_PAGE : SMALL_PIECE};
    const double cycles = (double)p.piece_bytes; /* about one for each byte */
    tc_parallel(queue, tc_divide_up((int64_t)bytes, (int64_t)p.piece_bytes), cycles,
                populate_pieces, &p);
    return memory;
}

static tc_status pack_for_model(void *argument, tc_cached *cached) {
    const request *r = argument;
    const tc_packed *p = r->packed;
    tc_repack *item;
    TC_NEW(item, &cached->pool, 1);
    cached->item = item;
    TC_TRY_MEMORY(item->format = tc_pool_copy(&cached->pool, p->format, p->format_bytes, 1));
    const tc_value *scale = scale_of(r);
    if (scale && p->unpack)
        TC_TRY_MEMORY(item->scale = tc_pool_copy(&cached->pool, scale->tensor.data,
                                                 tc_bytes(&scale->tensor), 1));
    TC_TRY_MEMORY(item->packed = tc_populated_floats(r->queue, &cached->pool, p->floats));
    tc_pool scratch = {.allocator = cached->pool.allocator};
    tc_tensor weights;
    const tc_status status =
        tc_constant_read(r->operands->node->inputs[p->first_input + TC_IN_W], &scratch, &weights);
    if (status == TERCEL_OK) pack(r, weights.data, item->packed);
    tc_pool_free(&scratch);
    return status;
}

static bool is_reversible(const tc_value *scale) {
    for (int64_t i = 0; scale && i < tc_count(&scale->tensor); i++)
        if (!tc_is_moderate((float)tc_real_at(&scale->tensor, i))) return false;
    return true;
}

tc_status tc_prepare_weights(tc_setup *setup, tc_digest key, tc_packed *packed) {
    const tc_node *node = setup->operands.node;
    const tc_value *weights = node->inputs[packed->first_input + TC_IN_W];
    if (!weights->constant) {
        packed->offset = tc_add_workspace(setup, packed->floats);
        return TERCEL_OK;
    }
    request r = {setup->queue, &setup->operands, packed};
    tc_digest_add_constant(&key, weights);
    tc_digest_add_constant(&key, scale_of(&r));
    TC_DIGEST_INTEGERS(&key, (intptr_t)packed->task);
    const tc_derivative derivative = {.key = key,
                                      .build = pack_for_model,
                                      .argument = &r,
                                      .unpack = is_reversible(scale_of(&r)) ? packed->unpack : NULL,
                                      .unpack_rounds = scale_of(&r) != NULL};
    void *item;
    TC_TRY(tc_cache_get_from_weight(setup->queue->device->cache, setup->pool, weights, &derivative,
                                    &item));
    packed->key = key;
    packed->shared = ((const tc_repack *)item)->packed;
    setup->baked_inputs |= TC_BIT(packed->first_input + TC_IN_W);
    return TERCEL_OK;
}

const float *tc_weights_for_run(const tc_launch *launch, const tc_packed *packed) {
    if (packed->shared) return packed->shared;
    float *target = tc_workspace_at(launch, packed->offset);
    pack(&(request){launch->queue, &launch->operands, packed},
         launch->operands.inputs[packed->first_input + TC_IN_W]->data, target);
    return target;
}
