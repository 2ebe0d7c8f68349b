/* The backend's table, and opening a device by its number. */
#include "cuda/bulk.h"
#include "cuda/context.h"
#include "cuda/counting.h"
#include "cuda/faults.h"
#include "cuda/kernels/kernels.h"
#include "cuda/libraries/imports.h"
#include "cuda/libraries/libraries.h"
#include "cuda/memory.h"
#include "cuda/pinned.h"
#include "cuda/queue.h"
#include "cuda/recording.h"
#include "cuda/staging.h"
#include "cuda/trials.h"
#include "kernels_id.h"

#include <stdlib.h>
#include <string.h>

static const tc_backend backend;

/* The core has found a driver, and the device, before it opened this library. */
static tc_status check_driver_version(void) {
    int driver = 0;
    TC_TRY(tc_cuda_status(cudaDriverGetVersion(&driver), "asking for the driver's version"));
    if (driver / 1000 >= CUDART_VERSION / 1000) return TERCEL_OK;
    return TC_FAIL(TERCEL_ERROR_DEVICE,
                   "the NVIDIA driver supports CUDA %d.%d, but CUDA %d is needed: update it",
                   driver / 1000, driver % 1000 / 10, CUDART_VERSION / 1000);
}

static tercel_precision resolve_precision(const tc_cuda_device *device) {
    const tercel_precision asked = device->base.settings->precision;
    if (asked != TERCEL_PRECISION_DEFAULT && asked != TERCEL_PRECISION_TF32) return asked;
    const char *allowed = getenv("NVIDIA_TF32_OVERRIDE"); /* which NVIDIA's libraries obey */
    const bool has_tf32 = device->properties.major >= 8 && !(allowed && strcmp(allowed, "0") == 0);
    return has_tf32 ? TERCEL_PRECISION_TF32 : TERCEL_PRECISION_FP32;
}

static tc_status describe(tc_pool *pool, tc_cuda_device *device) {
    const struct cudaDeviceProp *card = &device->properties;
    const size_t cudnn = tc_cudnn_version(), cublas = tc_cublas_version();
    tercel_device_info *info = &device->base.info;
    *info = (tercel_device_info){
        .name = tc_pool_format(pool, "cuda:%d", device->index),
        .description =
            tc_pool_format(pool, "%s, sm_%d%d, cuDNN %zu.%zu.%zu, cuBLASLt %zu.%zu.%zu", card->name,
                           card->major, card->minor, cudnn / 10000, cudnn / 100 % 100, cudnn % 100,
                           cublas / 10000, cublas / 100 % 100, cublas % 100),
        .precision = resolve_precision(device),
        .threads = 1,
        .simulated = strncmp(card->name, "Simulated", strlen("Simulated")) == 0};
    TC_TRY_MEMORY(info->name && info->description);
    const bool half =
        info->precision == TERCEL_PRECISION_FP16 || info->precision == TERCEL_PRECISION_FAST;
    device->base.traits =
        (tc_device_traits){.tuned = true,
                           .discrete = true,
                           .shares_memory = card->integrated && card->canMapHostMemory &&
                                            !tc_is_disabled(device->base.settings, "zero-copy"),
                           .half = half,
                           .fused_activations = TC_CUDA_ACTIVATIONS,
                           .fused_residual_last = true,
                           .channel_multiple = half ? 8 : 4,
                           .finishes_layers = true,
                           .drops_channels = true,
                           .normalizes_groups = true,
                           .view_alignment = 16,
                           .level_type = TERCEL_INT8};
    return TERCEL_OK;
}

/* The driver is part of it, since it compiles our kernels for a card that the build did not know.
 */
static tc_status identify(tc_cuda_device *device) {
    int driver = 0;
    TC_TRY(tc_cuda_status(cudaDriverGetVersion(&driver), "asking for the driver's version"));
    tc_digest *identity = &device->base.identity;
    tc_digest_add_text(identity, TC_KERNELS_ID);
    tc_digest_add_text(identity, device->base.info.description);
    TC_DIGEST_INTEGERS(identity, device->properties.multiProcessorCount, driver);
    return TERCEL_OK;
}

/* Weights are uploaded by the first run, which is too late for `auto` to take the CPU. */
static tc_status check_room(const tc_cuda_device *device) {
    enum { LEAST_USEFUL_BYTES = 16 << 20 };
    if (strcmp(device->base.settings->device, "auto") != 0) return TERCEL_OK;
    size_t available, total;
    TC_TRY(tc_cuda_status(cudaMemGetInfo(&available, &total), "examining the GPU"));
    if (available >= LEAST_USEFUL_BYTES) return TERCEL_OK;
    return TC_FAIL(TERCEL_ERROR_MEMORY, "cuda:%d has only %zu of its %zu bytes free", device->index,
                   available, total);
}

static tc_status equip(tc_pool *pool, tc_cuda_device *device) {
    TC_TRY(check_room(device));
    TC_TRY(tc_cudnn_open(pool, device, &device->planner));
    TC_TRY(tc_cublas_open(pool, device));
    TC_TRY(tc_cuda_create_stream(pool, device, &device->upload_stream));
    TC_TRY(describe(pool, device));
    return identify(device);
}

tc_status tc_open_cuda(tc_pool *pool, const tc_settings *settings, int index,
                       const tc_kernel *const *kernels, tc_device **opened) {
    tc_cuda_device *device;
    TC_TRY(check_driver_version());
    TC_TRY(tc_import_libraries());
    TC_NEW(device, pool, 1);
    device->base = (tc_device){.backend = &backend, .settings = settings, .kernels = kernels};
    device->index = index;
    const struct cudaDeviceProp *card = &device->properties;
    TC_TRY(
        tc_cuda_status(cudaGetDeviceProperties(&device->properties, index), "examining the GPU"));
    if (card->major * 10 + card->minor < 75)
        return TC_FAIL(TERCEL_ERROR_DEVICE,
                       "cuda:%d (%s) has compute capability %d.%d, but 7.5 or later is needed",
                       index, card->name, card->major, card->minor);
    TC_TRY(tc_cuda_open_context(device));
    tc_cuda_scope scope;
    TC_TRY(tc_cuda_enter(device, &scope));
    const tc_status status = equip(pool, device);
    tc_cuda_leave(&scope);
    *opened = &device->base;
    return status;
}

static void *stream_of(const tc_queue *queue) {
    return ((const tc_cuda_queue *)queue)->stream;
}

static tc_status lend_stream(tc_queue *queue, void **stream) {
    cudaStream_t lent = NULL;
    const tc_status status = tc_cuda_lend_stream((tc_cuda_queue *)queue, &lent);
    *stream = lent;
    return status;
}

static const tc_backend backend = {
    .name = "cuda",
    .create_queue = tc_cuda_create_queue,
    .enclose = tc_cuda_enclose,
    .allocate = tc_cuda_allocate,
    .release = tc_cuda_release,
    .allocate_pinned = tc_cuda_allocate_pinned,
    .release_pinned = tc_cuda_release_pinned,
    .reaches = tc_cuda_reaches,
    .upload = tc_cuda_upload,
    .upload_lent = tc_cuda_upload_lent,
    .upload_rows = tc_cuda_upload_rows,
    .upload_rows_ahead = tc_cuda_upload_rows_ahead,
    .download = tc_cuda_download,
    .copy = tc_cuda_copy,
    .wait = tc_cuda_wait,
    .set_faults_aside = tc_cuda_set_faults_aside,
    .check_queued = tc_cuda_check_queued,
    .check_captured = tc_cuda_check_captured,
    .follow_caller = tc_cuda_follow_caller,
    .count_launches = tc_cuda_count_launches,
    .record = tc_cuda_record,
    .replay = tc_cuda_replay,
    .forget = tc_cuda_forget,
    .stream = stream_of,
    .lend_stream = lend_stream,
    .trials = &tc_cuda_trial_tools,
};
