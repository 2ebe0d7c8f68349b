/* Memory of a discrete device that goes with a pool. The CUDA library uses it too. */
#pragma once

#include "engine/backend/backend.h"

typedef struct tc_pooled_block {
    tc_device *device;
    void *memory;
    size_t bytes;
} tc_pooled_block;

static inline void tc_release_pooled(void *block) {
    const tc_pooled_block *b = block;
    b->device->backend->release(b->device, b->memory, b->bytes);
}

static inline tc_status tc_allocate_pooled(tc_pool *pool, tc_device *device, size_t bytes,
                                           void **memory) {
    tc_pooled_block *b;
    TC_NEW(b, pool, 1);
    TC_TRY(device->backend->allocate(device, bytes, memory));
    *b = (tc_pooled_block){.device = device, .memory = *memory, .bytes = bytes};
    return tc_pool_defer(pool, tc_release_pooled, b);
}
