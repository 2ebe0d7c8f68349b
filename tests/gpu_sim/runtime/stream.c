/* Streams, with the implicit ordering between the legacy default stream and blocking ones. */
#include "tests/gpu_sim/runtime/stream.h"

#include "tests/gpu_sim/runtime/memory.h"

sim_stream *sim_streams;

static sim_stream *new_stream(bool blocking) {
    const sim_stream stream = {.queue.device = sim_current_device,
                               .context = sim_bind_context(),
                               .blocking = blocking,
                               .next = sim_streams};
    return sim_streams = sim_clone(&stream, sizeof stream);
}

sim_stream *sim_find_stream(cudaStream_t handle) {
    static _Thread_local sim_stream *per_thread[SIM_MAX_DEVICES];
    const uintptr_t name = (uintptr_t)handle;
    if (name <= (uintptr_t)cudaStreamPerThread) {
        const bool is_legacy = name != (uintptr_t)cudaStreamPerThread;
        sim_context *context = sim_bind_context();
        sim_stream **slot = is_legacy ? &context->legacy_stream : &per_thread[context->device];
        if (!*slot || (*slot)->context != context) *slot = new_stream(true);
        (*slot)->legacy = is_legacy;
        return *slot;
    }
    for (sim_stream *stream = sim_streams; stream; stream = stream->next)
        if (stream == handle && !stream->destroyed) return stream;
    sim_fault("%p is not a stream, or was destroyed", (void *)handle);
}

cudaError_t sim_check_stream_device(const sim_stream *stream) {
    if (stream->context == sim_current_context()) return cudaSuccess;
    if (stream->queue.device == sim_current_device)
        return SIM_REFUSE(cudaErrorInvalidResourceHandle, "the stream is of another context");
    return SIM_REFUSE(cudaErrorInvalidResourceHandle,
                      "the stream is of device %d, but %d is current", stream->queue.device,
                      sim_current_device);
}

static cudaError_t add_implicit_waits(sim_stream *stream) {
    for (sim_stream *other = sim_streams; other && stream->blocking; other = other->next) {
        if (!other->blocking || other->legacy == stream->legacy) continue;
        if (other->context != stream->context) continue;
        if (other->capture)
            return sim_void_capture(other, cudaErrorStreamCaptureImplicit,
                                    "the default stream was used while a blocking one is captured");
        const sim_mark end = sim_queue_end(&other->queue);
        if (!sim_has_passed(end)) sim_queue_push(&stream->queue, (sim_work){.after = end});
    }
    return cudaSuccess;
}

cudaError_t sim_submit(sim_stream *stream, sim_work work) {
    const cudaError_t error =
        stream->capture ? sim_check_capture(stream) : add_implicit_waits(stream);
    if (error)
        sim_discard_work(work);
    else
        sim_queue_push(stream->capture ? stream->branch : &stream->queue, work);
    return error;
}

static cudaError_t check_host_may_wait(sim_stream *stream) {
    if (stream->capture)
        return sim_void_capture(stream, cudaErrorStreamCaptureUnsupported,
                                "the host cannot wait for a stream that is being captured");
    if (stream->legacy) SIM_TRY(add_implicit_waits(stream));
    return sim_check_unsafe_call();
}

cudaError_t sim_synchronize(sim_stream *stream) {
    SIM_TRY(check_host_may_wait(stream));
    sim_count.synchronizations++;
    sim_wait_for(sim_queue_end(&stream->queue));
    return cudaSuccess;
}

/* Newest first, since a stream made later is the likelier consumer. */
void sim_finish_device(int device) {
    for (sim_stream *stream = sim_streams; stream; stream = stream->next)
        if (stream->queue.device == device) sim_wait_for(sim_queue_end(&stream->queue));
}

static cudaError_t wait_for_device(int device, bool spares_captures) {
    cudaError_t error = cudaSuccess;
    for (sim_stream *stream = sim_streams; stream; stream = stream->next) {
        if (!stream->capture || stream->queue.device != device) continue;
        sim_count.waits_in_captures++;
        if (!spares_captures)
            error = sim_void_capture(stream, cudaErrorStreamCaptureUnsupported,
                                     "a device-wide wait met a stream that is being captured");
    }
    if (!error) sim_finish_device(device);
    return error;
}

cudaError_t sim_wait_for_device(int device) {
    return wait_for_device(device, false);
}

cudaError_t sim_wait_to_free(int device) {
    return wait_for_device(device, sim_thread_is_relaxed());
}

cudaError_t sim_poll(sim_mark mark, bool *polled) {
    *polled = !*polled && !sim_has_passed(mark);
    if (*polled) return cudaErrorNotReady;
    sim_wait_for(mark);
    return cudaSuccess;
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t *stream, unsigned flags) {
    SIM_CALL();
    if (flags & ~cudaStreamNonBlocking) return SIM_REFUSE(cudaErrorInvalidValue, "unknown flags");
    *stream = new_stream(flags == cudaStreamDefault);
    sim_count.live_objects++;
    return cudaSuccess;
}

cudaError_t cudaStreamCreate(cudaStream_t *stream) {
    return cudaStreamCreateWithFlags(stream, cudaStreamDefault);
}

cudaError_t cudaStreamDestroy(cudaStream_t handle) {
    SIM_RELEASE();
    sim_stream *stream = sim_find_stream(handle);
    if (stream != handle)
        return SIM_REFUSE(cudaErrorInvalidResourceHandle, "a default stream cannot be destroyed");
    if (stream->capture) sim_fault("the stream is still being captured");
    stream->destroyed = true;
    sim_count.live_objects--;
    return entry;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
    SIM_CALL();
    return sim_synchronize(sim_find_stream(stream));
}

cudaError_t cudaStreamQuery(cudaStream_t handle) {
    SIM_CALL();
    sim_stream *stream = sim_find_stream(handle);
    SIM_TRY(check_host_may_wait(stream));
    return sim_poll(sim_queue_end(&stream->queue), &stream->polled);
}

cudaError_t cudaDeviceSynchronize(void) {
    SIM_CALL();
    sim_count.synchronizations++;
    return sim_wait_for_device(sim_current_device);
}

typedef struct host_call {
    cudaHostFn_t function;
    void *argument;
} host_call;

static void run_host_call(void *payload) {
    const host_call *call = payload;
    sim_close_memory();
    call->function(call->argument);
}

cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t function, void *argument) {
    SIM_CALL();
    const host_call call = {function, argument};
    return sim_submit(sim_find_stream(stream),
                      (sim_work){.run = run_host_call, .payload = sim_clone(&call, sizeof call)});
}
