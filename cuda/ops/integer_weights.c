/* Each is made once for the model. */
#include "cuda/ops/integer_weights.h"

typedef struct packing {
    tc_filters filters;
    int64_t output_step, tap_step, channel_step;
} packing;

static tc_status pack(const void *argument, void *host) {
    const packing *p = argument;
    for (int64_t output = 0; output < p->filters.outputs; output++)
        for (int64_t channel = 0; channel < p->filters.channels; channel++)
            for (int64_t tap = 0; tap < p->filters.taps; tap++)
                ((int8_t *)host)[output * p->output_step + tap * p->tap_step +
                                 channel * p->channel_step] =
                    (int8_t)tc_filter_at(&p->filters, output, channel, tap);
    return TERCEL_OK;
}

static tc_filters filters_of(const tc_setup *setup) {
    return tc_filters_of(setup->operands.params, setup->operands.inputs[TC_IN_W]);
}

static tc_status upload(tc_setup *setup, packing p, int64_t bytes, const void **filters) {
    tc_digest key = {0};
    tc_digest_add_constant(&key, setup->operands.node->inputs[TC_IN_W]);
    TC_DIGEST_INTEGERS(&key, (intptr_t)pack, p.filters.output_stride, p.output_step, bytes);
    return tc_cuda_constant(setup, key, (size_t)bytes, pack, &p, filters);
}

tc_status tc_upload_filters(tc_setup *setup, int64_t outputs, int64_t inputs,
                            const void **filters) {
    const tc_filters f = filters_of(setup);
    const packing p = {
        .filters = f, .output_step = f.taps * inputs, .tap_step = inputs, .channel_step = 1};
    return upload(setup, p, outputs * f.taps * inputs, filters);
}

tc_status tc_upload_filters_by_tap(tc_setup *setup, const void **filters) {
    const tc_filters f = filters_of(setup);
    const packing p = {.filters = f,
                       .output_step = 1,
                       .tap_step = f.channels * f.outputs,
                       .channel_step = f.outputs};
    return upload(setup, p, f.outputs * f.taps * f.channels, filters);
}

static tc_status total_weights(void *argument, tc_cached *cached) {
    const tc_filters *f = argument;
    TC_TRY_MEMORY(cached->item =
                      tc_pool_zeroed(&cached->pool, (size_t)f->outputs, sizeof(int32_t)));
    tc_total_filters(f, cached->item);
    return TERCEL_OK;
}

tc_status tc_find_filter_totals(tc_setup *setup, const int32_t **totals) {
    tc_filters f = filters_of(setup);
    tc_digest key = {0};
    void *item = NULL;
    tc_digest_add_constant(&key, setup->operands.node->inputs[TC_IN_W]);
    TC_DIGEST_INTEGERS(&key, (intptr_t)total_weights, f.output_stride);
    TC_TRY(tc_cache_get(setup->queue->device->cache, setup->pool, key, total_weights, &f, &item));
    *totals = item;
    return TERCEL_OK;
}
