/* Events: marks in a stream, or in a capture. */
#include <stdlib.h>

#include "tests/gpu_sim/runtime/stream.h"

struct CUevent_st {
    const sim_context *context;
    int references; /* the caller's, and one for each record that has yet to run */
    bool timed, polled;
    double clock_ms;
    sim_mark mark;
    int64_t capture; /* the number of the capture that it was last recorded in, or 0 */
};

cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned flags) {
    SIM_CALL();
    if (flags & ~(cudaEventBlockingSync | cudaEventDisableTiming))
        return SIM_REFUSE(cudaErrorInvalidValue, "unknown flags %#x", flags);
    *event = sim_new_object(sizeof **event);
    (*event)->references = 1;
    (*event)->context = sim_current_context();
    (*event)->timed = !(flags & cudaEventDisableTiming);
    return cudaSuccess;
}

cudaError_t cudaEventCreate(cudaEvent_t *event) {
    return cudaEventCreateWithFlags(event, cudaEventDefault);
}

static void let_go(void *payload) {
    cudaEvent_t event = payload;
    if (--event->references == 0) free(event);
}

static void read_clock(void *event) {
    ((cudaEvent_t)event)->clock_ms = sim_clock_ms;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
    SIM_RELEASE();
    if (!event) return SIM_REFUSE(cudaErrorInvalidResourceHandle, "the event is null");
    sim_count.live_objects--;
    let_go(event);
    return entry;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t handle) {
    SIM_CALL();
    sim_stream *stream = sim_find_stream(handle);
    if (!event || event->context != stream->context)
        return SIM_REFUSE(cudaErrorInvalidResourceHandle, "not an event of the stream's context");
    event->references++;
    const sim_work record = {
        .run = stream->capture ? NULL : read_clock, .release = let_go, .payload = event};
    SIM_TRY(sim_submit(stream, record));
    event->mark = sim_queue_end(stream->capture ? stream->branch : &stream->queue);
    event->capture = sim_capture_number(stream);
    return cudaSuccess;
}

cudaError_t cudaStreamWaitEvent(cudaStream_t handle, cudaEvent_t event, unsigned flags) {
    SIM_CALL();
    sim_stream *stream = sim_find_stream(handle);
    if (flags) sim_fault("waiting for external events is not simulated");
    if (!event) return SIM_REFUSE(cudaErrorInvalidResourceHandle, "the event is null");
    if (event->capture) return sim_wait_in_capture(stream, event->capture, event->mark);
    if (stream->capture && event->mark.queue)
        return sim_void_capture(stream, cudaErrorStreamCaptureIsolation,
                                "a captured stream cannot wait for work outside the capture");
    return sim_submit(stream, (sim_work){.after = event->mark});
}

static cudaError_t check_host_may_inspect(cudaEvent_t event) {
    if (!event) return SIM_REFUSE(cudaErrorInvalidResourceHandle, "the event is null");
    if (event->capture) return SIM_REFUSE(cudaErrorCapturedEvent, "the event is in a capture");
    return sim_check_unsafe_call();
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
    SIM_CALL();
    SIM_TRY(check_host_may_inspect(event));
    sim_count.synchronizations++;
    sim_wait_for(event->mark);
    return cudaSuccess;
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
    SIM_CALL();
    SIM_TRY(check_host_may_inspect(event));
    return sim_poll(event->mark, &event->polled);
}

/* Nothing here takes a GPU's time, so an interval is a millisecond and the made-up time between. */
cudaError_t cudaEventElapsedTime(float *milliseconds, cudaEvent_t start, cudaEvent_t end) {
    SIM_CALL();
    SIM_TRY(check_host_may_inspect(start));
    SIM_TRY(check_host_may_inspect(end));
    if (!start->timed || !end->timed || !start->mark.queue || !end->mark.queue ||
        start->context != end->context)
        return SIM_REFUSE(cudaErrorInvalidResourceHandle,
                          "both events must be timed, recorded, and of one context");
    if (!sim_has_passed(start->mark) || !sim_has_passed(end->mark)) return cudaErrorNotReady;
    *milliseconds = (float)(1 + end->clock_ms - start->clock_ms);
    return cudaSuccess;
}
