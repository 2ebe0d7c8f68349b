/* Streams, and waiting for them. */
#include "cuda/queue.h"

#include "cuda/bulk.h"
#include "cuda/context.h"
#include "cuda/faults.h"
#include "cuda/libraries/libraries.h"
#include "cuda/memory.h"
#include "cuda/staging.h"

static void destroy_stream(void *stream) {
    (void)cudaStreamDestroy(stream);
}

tc_status tc_cuda_create_stream(tc_pool *pool, const tc_cuda_device *device, cudaStream_t *stream) {
    TC_TRY(tc_cuda_status(cudaStreamCreateWithFlags(stream, cudaStreamNonBlocking),
                          "creating a stream"));
    return tc_cuda_defer(pool, device, destroy_stream, *stream);
}

static tc_status equip(tc_pool *pool, tc_cuda_queue *queue) {
    const tc_cuda_device *device = tc_cuda_device_of(&queue->base);
    if (queue->stream) TC_TRY(tc_cuda_check_stream(device, queue->stream));
    TC_TRY(tc_cuda_create_stream(pool, device, &queue->own_stream));
    if (!queue->stream) queue->stream = queue->own_stream;
    TC_TRY(tc_cudnn_open(pool, device, &queue->cudnn));
    TC_TRY(tc_bulk_create(pool, queue));
    return tc_staging_create(pool, queue);
}

tc_status tc_cuda_create_queue(tc_pool *pool, tc_device *device, void *stream, tc_queue **queue) {
    tc_cuda_queue *made;
    TC_NEW(made, pool, 1);
    *made = (tc_cuda_queue){{device}, stream};
    *queue = &made->base;
    tc_cuda_scope scope;
    TC_TRY(tc_cuda_enter((tc_cuda_device *)device, &scope));
    const tc_status status = equip(pool, made);
    tc_cuda_leave(&scope);
    return status;
}

static tc_status notice_capture(tc_cuda_queue *queue) {
    enum cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
    const cudaError_t error = cudaStreamIsCapturing(queue->stream, &capture);
    queue->base.captured = capture == cudaStreamCaptureStatusActive;
    if (!error && capture == cudaStreamCaptureStatusInvalidated)
        return TC_FAIL(TERCEL_ERROR_ARGUMENT, "the stream is in a capture that has already failed: "
                                              "end it with cudaStreamEndCapture()");
    return tc_cuda_status(error, "examining the stream");
}

tc_status tc_cuda_enclose(tc_queue *queue, tc_status (*work)(void *), void *argument) {
    tc_cuda_queue *q = (tc_cuda_queue *)queue;
    tc_cuda_scope scope;
    TC_TRY(tc_cuda_enter(tc_cuda_device_of(queue), &scope));
    q->callers_context = scope.callers_context;
    tc_status status = notice_capture(q);
    if (status == TERCEL_OK) status = work(argument);
    queue->captured = false;
    tc_staging_abandon(q->staging);
    tc_cuda_leave(&scope);
    return status;
}

/* The caller's cudaMemcpy() went to the default stream of whichever context it had current. */
tc_status tc_cuda_follow_caller(tc_queue *queue) {
    const tc_cuda_queue *q = (tc_cuda_queue *)queue;
    struct CUctx_st *ours = tc_cuda_device_of(queue)->context;
    if (queue->captured) return TERCEL_OK; /* a graph cannot wait for work outside it */
    TC_TRY(tc_cuda_follow_default_stream(q->stream, ours));
    if (!q->callers_context || q->callers_context == ours) return TERCEL_OK;
    return tc_cuda_follow_default_stream(q->stream, q->callers_context);
}

tc_status tc_cuda_copy(tc_queue *queue, void *target, const void *source, size_t bytes) {
    if (bytes == 0) return TERCEL_OK;
    return tc_cuda_status(cudaMemcpyAsync(target, source, bytes, cudaMemcpyDeviceToDevice,
                                          ((tc_cuda_queue *)queue)->stream),
                          "copying on the GPU");
}

static void take_overflow(tc_cuda_queue *queue) {
    volatile int *flag = queue->overflow;
    if (!flag || !*flag) return;
    queue->base.overflowed = true;
    *flag = 0;
}

tc_status tc_cuda_wait(tc_queue *queue) {
    tc_cuda_queue *q = (tc_cuda_queue *)queue;
    if (queue->captured) return tc_refuse_capture("it waits for the GPU");
    tc_status status = tc_staging_deliver(q->staging);
    tc_staging_abandon(q->staging);
    const cudaError_t error = cudaStreamSynchronize(q->stream);
    if (error != cudaSuccess) return tc_cuda_status(error, "running the model");
    queue->reads_lent = false;
    tc_bulk_settle(q->bulk);
    take_overflow(q);
    const tc_status fault = tc_take_fault(q);
    return fault != TERCEL_OK ? fault : status;
}
