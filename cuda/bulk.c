/* The host packs one chunk of rows while the GPU fetches the one before. */
#include "cuda/bulk.h"

#include "cuda/memory.h"
#include "cuda/pinned.h"

#include <string.h>

enum { CHUNK_BYTES = 512 << 10 };

/* A way to the device: pinned memory, and the stream that copies from it. */
typedef struct lane {
    tc_device *device;
    cudaStream_t stream;
    char *pinned;
    size_t bytes;
    bool is_in_flight;
} lane;

typedef struct tc_bulk {
    lane in_order; /* on the queue's stream */
    lane ahead;    /* on one of its own, which is made when it is first needed */
    cudaEvent_t arrived;
} tc_bulk;

static void release_memory(lane *l) {
    if (l->pinned) tc_cuda_release_pinned(l->device, l->pinned, l->bytes);
    l->pinned = NULL;
    l->bytes = 0;
}

static void release_lanes(void *argument) {
    tc_bulk *bulk = argument;
    release_memory(&bulk->in_order);
    release_memory(&bulk->ahead);
}

static void close_stream(void *argument) {
    const tc_bulk *bulk = argument;
    if (bulk->arrived) (void)cudaEventDestroy(bulk->arrived);
    if (bulk->ahead.stream) (void)cudaStreamDestroy(bulk->ahead.stream);
}

tc_status tc_bulk_create(tc_pool *pool, tc_cuda_queue *queue) {
    tc_device *device = queue->base.device;
    TC_NEW(queue->bulk, pool, 1);
    *queue->bulk = (tc_bulk){.in_order = {.device = device, .stream = queue->stream},
                             .ahead = {.device = device}};
    TC_TRY(tc_cuda_defer(pool, tc_cuda_device_of(&queue->base), close_stream, queue->bulk));
    return tc_pool_defer(pool, release_lanes, queue->bulk);
}

void tc_bulk_settle(tc_bulk *bulk) {
    bulk->in_order.is_in_flight = bulk->ahead.is_in_flight = false;
}

static size_t bytes_of(const tc_row_upload *piece) {
    return piece->rows * piece->row_bytes;
}

/* Makes room for all the pieces. */
static tc_status reserve(lane *l, const tc_row_upload *pieces, size_t count) {
    size_t bytes = 0;
    for (size_t i = 0; i < count; i++) bytes += bytes_of(&pieces[i]);
    if (l->is_in_flight)
        TC_TRY(tc_cuda_status(cudaStreamSynchronize(l->stream), "waiting for a copy"));
    l->is_in_flight = true;
    if (bytes <= l->bytes) return TERCEL_OK;
    release_memory(l);
    void *pinned;
    TC_TRY(tc_cuda_allocate_pinned(l->device, bytes, &pinned));
    l->pinned = pinned;
    l->bytes = bytes;
    return TERCEL_OK;
}

static tc_status stage_piece(const tc_row_upload *piece, char *staged, cudaStream_t stream) {
    const size_t row = piece->row_bytes, chunk_rows = CHUNK_BYTES / row + 1;
    for (size_t first = 0; first < piece->rows; first += chunk_rows) {
        const size_t end = TC_MIN(first + chunk_rows, piece->rows);
        for (size_t y = first; y < end; y++)
            memcpy(staged + y * row, (const char *)piece->source + y * piece->pitch, row);
        TC_TRY(tc_cuda_status(cudaMemcpyAsync((char *)piece->target + first * row,
                                              staged + first * row, (end - first) * row,
                                              cudaMemcpyHostToDevice, stream),
                              "copying to the GPU"));
    }
    return TERCEL_OK;
}

static tc_status queue_copies(lane *l, const tc_row_upload *pieces, size_t count) {
    size_t staged_bytes = 0;
    for (size_t i = 0; i < count; i++) {
        bool queued;
        TC_TRY(tc_upload_if_pinned(&pieces[i], l->stream, &queued));
        if (queued) continue;
        if (staged_bytes == 0) TC_TRY(reserve(l, pieces + i, count - i));
        TC_TRY(stage_piece(&pieces[i], l->pinned + staged_bytes, l->stream));
        staged_bytes += bytes_of(&pieces[i]);
    }
    return TERCEL_OK;
}

/* After a failure no run follows, so none would wait for the copies that read the caller's memory.
 */
static tc_status drain_if_failed(const lane *l, tc_status status) {
    if (status != TERCEL_OK && cudaStreamSynchronize(l->stream) != cudaSuccess)
        (void)cudaGetLastError();
    return status;
}

tc_status tc_cuda_upload_rows(tc_queue *queue, const tc_row_upload *pieces, size_t count) {
    lane *l = &((tc_cuda_queue *)queue)->bulk->in_order;
    if (queue->captured) return tc_refuse_capture("it copies a frame to the GPU");
    return drain_if_failed(l, queue_copies(l, pieces, count));
}

static tc_status open_stream(tc_bulk *bulk) {
    cudaStream_t stream = bulk->ahead.stream;
    cudaEvent_t event = bulk->arrived;
    if (!stream)
        TC_TRY(tc_cuda_status(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking),
                              "creating a stream"));
    bulk->ahead.stream = stream;
    if (!event)
        TC_TRY(tc_cuda_status(cudaEventCreateWithFlags(&event, cudaEventDisableTiming),
                              "creating an event"));
    bulk->arrived = event;
    return TERCEL_OK;
}

static tc_status copy_and_join(tc_bulk *bulk, const tc_row_upload *pieces, size_t count) {
    TC_TRY(queue_copies(&bulk->ahead, pieces, count));
    cudaError_t error = cudaEventRecord(bulk->arrived, bulk->ahead.stream);
    if (error == cudaSuccess) error = cudaStreamWaitEvent(bulk->in_order.stream, bulk->arrived, 0);
    return tc_cuda_status(error, "ordering a copy");
}

tc_status tc_cuda_upload_rows_ahead(tc_queue *queue, const tc_row_upload *pieces, size_t count) {
    tc_bulk *bulk = ((tc_cuda_queue *)queue)->bulk;
    TC_TRY(open_stream(bulk));
    return drain_if_failed(&bulk->ahead, copy_and_join(bulk, pieces, count));
}
