/* Tables from a layer's filters, through the model's cache. */
#include "engine/cpu/kernels/integer/filters.h"

#include "engine/graph/op.h"
#include "engine/graph/weight.h"

typedef struct request {
    const tc_operands *operands;
    const tc_filter_table *table;
} request;

static tc_status build_table(void *argument, tc_cached *cached) {
    const request *r = argument;
    TC_TRY_MEMORY(cached->item =
                      tc_pool_zeroed(&cached->pool, (size_t)r->table->count, sizeof(int32_t)));
    tc_pool scratch = {.allocator = cached->pool.allocator};
    tc_tensor weights;
    const tc_status status =
        tc_constant_read(r->operands->node->inputs[TC_IN_W], &scratch, &weights);
    const tc_filters filters = tc_filters_of(r->operands->params, &weights);
    if (status == TERCEL_OK) r->table->fill(r->table->argument, &filters, cached->item);
    tc_pool_free(&scratch);
    return status;
}

tc_status tc_derive_from_filters(tc_setup *setup, tc_filter_table table, const int32_t **numbers) {
    const tc_operands *o = &setup->operands;
    const tc_value *weights = o->node->inputs[TC_IN_W];
    request r = {.operands = o, .table = &table};
    tc_derivative derivative = {.key = table.key, .build = build_table, .argument = &r};
    tc_digest_add_constant(&derivative.key, weights);
    TC_DIGEST_INTEGERS(&derivative.key, (intptr_t)table.fill,
                       ((const tc_integer_conv_params *)o->params)->matrix_weights);
    void *item;
    TC_TRY(tc_cache_get_from_weight(setup->queue->device->cache, setup->pool, weights, &derivative,
                                    &item));
    *numbers = item;
    setup->baked_inputs |= TC_BIT(TC_IN_W);
    return TERCEL_OK;
}
