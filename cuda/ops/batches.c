/* The model's cache remembers each kind of layer's first large batch. */
#include "cuda/ops/batches.h"

#include "engine/graph/primitives/primitives.h"

static tc_digest layer_key(const tc_operands *o) {
    const tc_conv_params *conv = o->params;
    const tc_tensor *x = o->inputs[TC_IN_X];
    tc_digest key = {0};
    tc_digest_add_text(&key, "first batch");
    tc_digest_add(&key, &conv->window, sizeof conv->window);
    TC_DIGEST_INTEGERS(&key, tc_op_of(o->node), conv->groups, x->type, x->shape.dims[3],
                       o->outputs[0]->shape.dims[3]);
    return key;
}

static tc_status remember_batch(void *batch, tc_cached *cached) {
    TC_TRY_MEMORY(cached->item = tc_pool_copy(&cached->pool, batch, 1, sizeof(int64_t)));
    return TERCEL_OK;
}

tc_status tc_is_usual_batch(tc_setup *setup, bool *usual) {
    int64_t batch = setup->operands.outputs[0]->shape.dims[0];
    void *first = &batch;
    if (batch > TC_SMALL_BATCH)
        TC_TRY(tc_cache_get(setup->queue->device->cache, setup->pool, layer_key(&setup->operands),
                            remember_batch, &batch, &first));
    *usual = *(const int64_t *)first == batch;
    return TERCEL_OK;
}
