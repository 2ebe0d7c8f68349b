/* The ring of pinned slots. Small copies share a slot, and large ones span several. */
#include "cuda/staging.h"

#include "cuda/memory.h"
#include "cuda/pinned.h"
#include "engine/base/meter.h"

#include <string.h>

enum { SLOTS = 8, SLOT_BYTES = 512 << 10, DELIVERIES = 16, GRAIN = 256 };
enum { RING_BYTES = SLOTS * SLOT_BYTES, PINNED_BYTES = RING_BYTES + GRAIN };

/* Kernels reach mapped memory at the same address, so a run that raises none costs no copy. */
typedef struct flags {
    tc_fault_words faults;
    int overflow[2];
} flags;

typedef struct delivery {
    void *target;
    const void *staged;
    size_t bytes;
} delivery;

typedef struct slot {
    cudaEvent_t done; /* follows the last copy that uses the slot */
    size_t used;
    int delivery_count;
    delivery deliveries[DELIVERIES];
} slot;

typedef struct tc_staging {
    const tc_settings *settings;
    char *pinned;
    int current;
    slot slots[SLOTS];
} tc_staging;

static void destroy(void *argument) {
    tc_staging *s = argument;
    for (int i = 0; i < SLOTS && s->slots[i].done; i++) {
        (void)cudaEventSynchronize(s->slots[i].done);
        (void)cudaEventDestroy(s->slots[i].done);
    }
    if (s->pinned) (void)cudaFreeHost(s->pinned);
    tc_meter_subtract(s->settings, TERCEL_HOST, PINNED_BYTES);
}

tc_status tc_staging_create(tc_pool *pool, tc_cuda_queue *queue) {
    TC_NEW(queue->staging, pool, 1);
    tc_staging *s = queue->staging;
    s->settings = queue->base.device->settings;
    TC_TRY(tc_meter_add(s->settings, TERCEL_HOST, PINNED_BYTES));
    TC_TRY(tc_cuda_defer(pool, tc_cuda_device_of(&queue->base), destroy, s));
    void *pinned;
    TC_TRY(tc_cuda_status(cudaHostAlloc(&pinned, PINNED_BYTES, cudaHostAllocMapped),
                          "pinning host memory"));
    s->pinned = pinned;
    tc_meter_confirm(s->settings, TERCEL_HOST);
    flags *after_ring = (flags *)(s->pinned + RING_BYTES);
    *after_ring = (flags){0};
    queue->faults = &after_ring->faults;
    if (queue->base.device->info.precision == TERCEL_PRECISION_FAST)
        queue->overflow = after_ring->overflow;
    for (int i = 0; i < SLOTS; i++) {
        cudaEvent_t done;
        TC_TRY(tc_cuda_status(cudaEventCreateWithFlags(&done, cudaEventDisableTiming),
                              "creating an event"));
        s->slots[i].done = done;
    }
    return TERCEL_OK;
}

static tc_status empty_slot(slot *s) {
    if (s->used == 0) return TERCEL_OK;
    TC_TRY(tc_cuda_status(cudaEventSynchronize(s->done), "waiting for a copy"));
    for (int i = 0; i < s->delivery_count; i++)
        memcpy(s->deliveries[i].target, s->deliveries[i].staged, s->deliveries[i].bytes);
    s->used = 0;
    s->delivery_count = 0;
    return TERCEL_OK;
}

/* Moves at most SLOT_BYTES. */
static tc_status stage(tc_cuda_queue *queue, void *target, const void *source, size_t bytes,
                       enum cudaMemcpyKind direction) {
    tc_staging *ring = queue->staging;
    slot *s = &ring->slots[ring->current];
    if (s->used + bytes > SLOT_BYTES || s->delivery_count == DELIVERIES) {
        const int next = (ring->current + 1) % SLOTS;
        TC_TRY(empty_slot(s = &ring->slots[next]));
        ring->current = next;
    }
    char *staged = ring->pinned + (size_t)ring->current * SLOT_BYTES + s->used;
    const bool up = direction == cudaMemcpyHostToDevice;
    if (up) memcpy(staged, source, bytes);
    TC_TRY(tc_cuda_status(cudaMemcpyAsync(up ? target : staged, up ? staged : source, bytes,
                                          direction, queue->stream),
                          up ? "copying to the GPU" : "copying from the GPU"));
    s->used += (size_t)tc_round_up((int64_t)bytes, GRAIN);
    if (!up) s->deliveries[s->delivery_count++] = (delivery){target, staged, bytes};
    const cudaError_t error = cudaEventRecord(s->done, queue->stream);
    if (error != cudaSuccess)
        (void)cudaStreamSynchronize(queue->stream); /* the slot is unguarded */
    return tc_cuda_status(error, "recording an event");
}

static tc_status transfer(tc_queue *queue, char *target, const char *source, size_t bytes,
                          enum cudaMemcpyKind direction) {
    if (queue->captured && bytes > 0)
        return tc_refuse_capture(
            direction == cudaMemcpyHostToDevice
                ? "it copies an input, or a result of the CPU, to the GPU"
                : "it copies an output, a size or an operand of the CPU to the host");
    for (size_t done = 0; done < bytes; done += SLOT_BYTES)
        TC_TRY(stage((tc_cuda_queue *)queue, target + done, source + done,
                     TC_MIN(bytes - done, SLOT_BYTES), direction));
    return TERCEL_OK;
}

tc_status tc_cuda_upload(tc_queue *queue, void *target, const void *source, size_t bytes) {
    return transfer(queue, target, source, bytes, cudaMemcpyHostToDevice);
}

tc_status tc_cuda_upload_lent(tc_queue *queue, void *target, const void *source, size_t bytes) {
    const tc_row_upload whole = {
        .target = target, .source = source, .row_bytes = bytes, .pitch = bytes, .rows = 1};
    bool queued = false;
    if (!queue->captured)
        TC_TRY(tc_upload_if_pinned(&whole, ((tc_cuda_queue *)queue)->stream, &queued));
    queue->reads_lent |= queued;
    return queued ? TERCEL_OK : tc_cuda_upload(queue, target, source, bytes);
}

tc_status tc_cuda_download(tc_queue *queue, void *target, const void *source, size_t bytes) {
    cudaStream_t stream = ((tc_cuda_queue *)queue)->stream;
    bool queued = false;
    if (!queue->captured) TC_TRY(tc_download_if_pinned(target, source, bytes, stream, &queued));
    return queued ? TERCEL_OK : transfer(queue, target, source, bytes, cudaMemcpyDeviceToHost);
}

tc_status tc_staging_deliver(tc_staging *staging) {
    for (int age = 1; age <= SLOTS; age++) {
        slot *s = &staging->slots[(staging->current + age) % SLOTS];
        if (s->delivery_count > 0) TC_TRY(empty_slot(s));
    }
    return TERCEL_OK;
}

void tc_staging_abandon(tc_staging *staging) {
    for (int i = 0; i < SLOTS; i++) staging->slots[i].delivery_count = 0;
}
