/* The host packs one chunk of rows while the GPU fetches the one before. */
#include "cuda/bulk.h"

#include "cuda/memory.h"
#include "engine/base/meter.h"

#include <string.h>

enum { CHUNK_BYTES = 512 << 10 };

typedef struct tc_bulk {
    const tc_settings *settings;
    char *pinned;
    size_t bytes;
    bool is_in_flight;
} tc_bulk;

static void release(void *argument) {
    tc_bulk *bulk = argument;
    if (bulk->pinned) (void)cudaFreeHost(bulk->pinned); /* which waits for the copies */
    tc_meter_subtract(bulk->settings, TERCEL_HOST, bulk->bytes);
    *bulk = (tc_bulk){.settings = bulk->settings};
}

tc_status tc_bulk_create(tc_pool *pool, tc_cuda_queue *queue) {
    TC_NEW(queue->bulk, pool, 1);
    queue->bulk->settings = queue->base.device->settings;
    return tc_cuda_defer(pool, tc_cuda_device_of(&queue->base), release, queue->bulk);
}

void tc_bulk_settle(tc_bulk *bulk) {
    bulk->is_in_flight = false;
}

static tc_status reserve(tc_bulk *bulk, size_t bytes) {
    if (bulk->pinned && bytes <= bulk->bytes) return TERCEL_OK;
    release(bulk);
    TC_TRY(tc_meter_add(bulk->settings, TERCEL_HOST, bytes));
    bulk->bytes = bytes;
    void *pinned;
    TC_TRY(
        tc_cuda_status(cudaHostAlloc(&pinned, bytes, cudaHostAllocDefault), "pinning host memory"));
    bulk->pinned = pinned;
    tc_meter_confirm(bulk->settings, TERCEL_HOST);
    return TERCEL_OK;
}

static tc_status upload_piece(const tc_row_upload *piece, char *staged, cudaStream_t stream) {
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

tc_status tc_cuda_upload_rows(tc_queue *queue, const tc_row_upload *pieces, size_t count) {
    const tc_cuda_queue *q = (tc_cuda_queue *)queue;
    if (queue->captured) return tc_refuse_capture("it copies a frame to the GPU");
    if (q->bulk->is_in_flight)
        TC_TRY(tc_cuda_status(cudaStreamSynchronize(q->stream), "waiting for a copy"));
    size_t bytes = 0;
    for (size_t i = 0; i < count; i++) bytes += pieces[i].rows * pieces[i].row_bytes;
    TC_TRY(reserve(q->bulk, bytes));
    q->bulk->is_in_flight = true;
    char *staged = q->bulk->pinned;
    for (const tc_row_upload *piece = pieces; piece < pieces + count; piece++) {
        TC_TRY(upload_piece(piece, staged, q->stream));
        staged += piece->rows * piece->row_bytes;
    }
    return TERCEL_OK;
}
