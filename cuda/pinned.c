/* Allocating pinned memory, and recognising that of others. */
#include "cuda/pinned.h"

#include "cuda/context.h"
#include "engine/base/meter.h"

static tc_status pin(const tc_cuda_device *device, size_t bytes, void **memory) {
    tc_cuda_scope scope;
    TC_TRY(tc_cuda_enter(device, &scope));
    const cudaError_t error =
        cudaHostAlloc(memory, TC_MAX(bytes, 1), cudaHostAllocPortable | cudaHostAllocMapped);
    const tc_status status = tc_cuda_status(error, "pinning host memory");
    tc_cuda_leave(&scope);
    return status;
}

tc_status tc_cuda_allocate_pinned(tc_device *device, size_t bytes, void **memory) {
    TC_TRY(tc_meter_add(device->settings, TERCEL_HOST, bytes));
    const tc_status status = pin((tc_cuda_device *)device, bytes, memory);
    if (status == TERCEL_OK)
        tc_meter_confirm(device->settings, TERCEL_HOST);
    else
        tc_meter_subtract(device->settings, TERCEL_HOST, bytes);
    return status;
}

/* cudaFreeHost waits for the copies that are queued. */
static void unpin(void *memory) {
    (void)cudaFreeHost(memory);
}

void tc_cuda_release_pinned(tc_device *device, void *memory, size_t bytes) {
    tc_cuda_clean_up((tc_cuda_device *)device, unpin, memory);
    tc_meter_subtract(device->settings, TERCEL_HOST, bytes);
}

static tc_status examine(const void *address, bool *is_pinned) {
    struct cudaPointerAttributes found;
    TC_TRY(tc_cuda_status(cudaPointerGetAttributes(&found, address), "examining host memory"));
    *is_pinned = found.type == cudaMemoryTypeHost;
    return TERCEL_OK;
}

/* Memory that the caller has registered may have another address on the GPU, or none. */
static bool is_mapped(const char *host) {
    struct cudaPointerAttributes found;
    return cudaPointerGetAttributes(&found, host) == cudaSuccess &&
           found.type == cudaMemoryTypeHost && found.devicePointer == host;
}

bool tc_cuda_reaches(tc_device *device, const void *host, size_t bytes) {
    tc_cuda_scope scope;
    if (bytes == 0 || tc_cuda_enter((tc_cuda_device *)device, &scope) != TERCEL_OK) return false;
    const bool reaches = is_mapped(host) && is_mapped((const char *)host + bytes - 1);
    tc_cuda_leave(&scope);
    return reaches;
}

/* Asking about a small block would take about as long as copying it. */
static tc_status is_worth_a_direct_copy(const char *host, size_t bytes, bool *is_worth) {
    enum { LEAST_BYTES = 16 << 10 };
    *is_worth = false;
    if (bytes >= LEAST_BYTES) TC_TRY(examine(host, is_worth));
    return *is_worth ? examine(host + bytes - 1, is_worth) : TERCEL_OK;
}

/* CUDA may refuse memory that was pinned in several parts, which can still be staged. */
static tc_status conclude(cudaError_t error, const char *doing, bool *queued) {
    *queued = error == cudaSuccess;
    if (error != cudaErrorInvalidValue) return tc_cuda_status(error, doing);
    (void)cudaGetLastError();
    return TERCEL_OK;
}

tc_status tc_upload_if_pinned(const tc_row_upload *rows, cudaStream_t stream, bool *queued) {
    const size_t row = rows->row_bytes, extent = (rows->rows - 1) * rows->pitch + row;
    TC_TRY(is_worth_a_direct_copy(rows->source, extent, queued));
    if (!*queued) return TERCEL_OK;
    const cudaError_t error =
        extent == rows->rows * row
            ? cudaMemcpyAsync(rows->target, rows->source, extent, cudaMemcpyHostToDevice, stream)
            : cudaMemcpy2DAsync(rows->target, row, rows->source, rows->pitch, row, rows->rows,
                                cudaMemcpyHostToDevice, stream);
    return conclude(error, "copying to the GPU", queued);
}

tc_status tc_download_if_pinned(void *target, const void *source, size_t bytes, cudaStream_t stream,
                                bool *queued) {
    TC_TRY(is_worth_a_direct_copy(target, bytes, queued));
    if (!*queued) return TERCEL_OK;
    return conclude(cudaMemcpyAsync(target, source, bytes, cudaMemcpyDeviceToHost, stream),
                    "copying from the GPU", queued);
}
