/* Device memory, and the constants that kernels derive and a model's plans share. */
#include "cuda/memory.h"

#include "cuda/context.h"
#include "engine/backend/pooled.h"
#include "engine/base/meter.h"

#include <string.h>

typedef struct deferred {
    const tc_cuda_device *device;
    void (*cleanup)(void *);
    void *argument;
} deferred;

static void run_deferred(void *argument) {
    const deferred *d = argument;
    tc_cuda_clean_up(d->device, d->cleanup, d->argument);
}

tc_status tc_cuda_defer(tc_pool *pool, const tc_cuda_device *device, void (*cleanup)(void *),
                        void *argument) {
    deferred now = {device, cleanup, argument};
    deferred *kept = tc_pool_copy(pool, &now, 1, sizeof now);
    if (kept) return tc_pool_defer(pool, run_deferred, kept);
    run_deferred(&now);
    return TERCEL_ERROR_MEMORY;
}

static tc_status allocate_on(const tc_cuda_device *device, size_t bytes, void **memory) {
    tc_cuda_scope scope;
    TC_TRY(tc_cuda_enter(device, &scope));
    const tc_status status = tc_cuda_status(cudaMalloc(memory, TC_MAX(bytes, 1)), "allocating");
    if (status == TERCEL_ERROR_MEMORY) {
        size_t available = 0, total = 0;
        tc_message_append(" %zu bytes", bytes);
        if (cudaMemGetInfo(&available, &total) == cudaSuccess)
            tc_message_append("; cuda:%d has %zu of its %zu free", device->index, available, total);
    }
    tc_cuda_leave(&scope);
    return status;
}

tc_status tc_cuda_allocate(tc_device *device, size_t bytes, void **memory) {
    TC_TRY(tc_meter_add(device->settings, TERCEL_DEVICE, bytes));
    const tc_status status = allocate_on((tc_cuda_device *)device, bytes, memory);
    if (status == TERCEL_OK)
        tc_meter_confirm(device->settings, TERCEL_DEVICE);
    else
        tc_meter_subtract(device->settings, TERCEL_DEVICE, bytes);
    return status;
}

/* cudaFree waits for the work that is queued on the device. */
static void free_memory(void *memory) {
    (void)cudaFree(memory);
}

void tc_cuda_release(tc_device *device, void *memory, size_t bytes) {
    tc_cuda_clean_up((tc_cuda_device *)device, free_memory, memory);
    tc_meter_subtract(device->settings, TERCEL_DEVICE, bytes);
}

typedef struct recipe {
    tc_cuda_device *device;
    size_t bytes;
    tc_status (*fill)(const void *argument, void *host);
    const void *argument;
} recipe;

static tc_status fill_and_upload(const recipe *r, void *host, void *target) {
    memset(host, 0, r->bytes);
    TC_TRY(r->fill(r->argument, host));
    cudaStream_t stream = r->device->upload_stream;
    cudaError_t error = cudaMemcpyAsync(target, host, r->bytes, cudaMemcpyHostToDevice, stream);
    if (error == cudaSuccess) error = cudaStreamSynchronize(stream);
    return tc_cuda_status(error, "uploading weights");
}

static tc_status build_constant(void *argument, tc_cached *cached) {
    const recipe *r = argument;
    TC_TRY(tc_allocate_pooled(&cached->pool, &r->device->base, r->bytes, &cached->item));
    cached->device_bytes = r->bytes;
    void *host = tc_allocate(cached->pool.allocator, TC_MAX(r->bytes, 1));
    TC_TRY_MEMORY(host);
    const tc_status status = fill_and_upload(r, host, cached->item);
    tc_release(cached->pool.allocator, host);
    return status;
}

tc_status tc_cuda_constant(tc_setup *setup, tc_digest key, size_t bytes,
                           tc_status (*fill)(const void *argument, void *host),
                           const void *argument, const void **constant) {
    recipe r = {.device = tc_cuda_device_of(setup->queue),
                .bytes = bytes,
                .fill = fill,
                .argument = argument};
    void *item = NULL;
    tc_digest_add_text(&key, "cuda constant");
    TC_TRY(tc_cache_get(r.device->base.cache, setup->pool, key, build_constant, &r, &item));
    *constant = item;
    return TERCEL_OK;
}

static tc_status copy_bytes(const void *argument, void *host) {
    const tercel_string *bytes = argument;
    memcpy(host, bytes->data, bytes->size);
    return TERCEL_OK;
}

tc_status tc_cuda_constant_copy(tc_setup *setup, const void *data, size_t bytes,
                                const void **constant) {
    tc_digest key = {0};
    tc_digest_add(&key, data, bytes);
    return tc_cuda_constant(setup, key, bytes, copy_bytes, &(tercel_string){data, bytes}, constant);
}
