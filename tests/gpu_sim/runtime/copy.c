/* Copies and memsets. Each is as asynchronous as "API synchronization behavior" in NVIDIA's runtime
 * manual lets it be: even cudaMemcpy can return before pageable data has reached the device. */
#include <string.h>

#include "tests/gpu_sim/runtime/memory.h"
#include "tests/gpu_sim/runtime/stream.h"

typedef struct transfer {
    char *target;
    size_t target_pitch;
    const char *source; /* null: a memset */
    size_t source_pitch, width, height;
    int value;
} transfer;

static size_t extent(const transfer *t, size_t pitch) {
    return (t->height - 1) * pitch + t->width;
}

static bool on_device(const void *address) {
    const sim_allocation *a = sim_find_allocation(address);
    return a && a->device != SIM_PINNED;
}

static void run_transfer(void *payload) {
    const transfer *t = payload;
    sim_open_allocation(sim_find_allocation(t->target));
    sim_open_allocation(sim_find_allocation(t->source));
    for (size_t row = 0; row < t->height; row++) {
        char *target = t->target + row * t->target_pitch;
        if (t->source)
            memcpy(target, t->source + row * t->source_pitch, t->width);
        else
            memset(target, t->value, t->width);
    }
}

static cudaError_t check_side(const transfer *t, const void *start, size_t pitch, bool device,
                              const char *what) {
    const sim_allocation *a = sim_find_allocation(start);
    if (!start) return SIM_REFUSE(cudaErrorInvalidValue, "the %s is null", what);
    if (pitch < t->width || (t->height > 1 && pitch > INT32_MAX))
        return SIM_REFUSE(cudaErrorInvalidPitchValue, "the %s has pitch %zu", what, pitch);
    if (device != on_device(start))
        return SIM_REFUSE(cudaErrorInvalidValue, "the %s is not %s memory", what,
                          device ? "device" : "host");
    if (a && !sim_holds(a, start, extent(t, pitch)))
        return SIM_REFUSE(cudaErrorInvalidValue, "the %s's %zu bytes are not in a live allocation",
                          what, extent(t, pitch));
    return cudaSuccess;
}

static cudaError_t check_copy(const transfer *t, enum cudaMemcpyKind kind) {
    bool to_device = kind == cudaMemcpyHostToDevice || kind == cudaMemcpyDeviceToDevice;
    bool from_device = kind == cudaMemcpyDeviceToHost || kind == cudaMemcpyDeviceToDevice;
    if (kind == cudaMemcpyDefault) {
        to_device = on_device(t->target);
        from_device = on_device(t->source);
    }
    SIM_TRY(check_side(t, t->target, t->target_pitch, to_device, "target"));
    SIM_TRY(check_side(t, t->source, t->source_pitch, from_device, "source"));
    const uintptr_t target = (uintptr_t)t->target, source = (uintptr_t)t->source;
    if ((target > source ? target - source : source - target) < t->width)
        sim_fault("the source and the target overlap");
    return cudaSuccess;
}

/* A copy of the transfer, followed by a copy of its source. */
static transfer *stage(const transfer *t) {
    transfer *copy = sim_new(sizeof *t + t->width * t->height);
    char *staged = (char *)(copy + 1);
    *copy = *t;
    for (size_t row = 0; row < t->height; row++)
        memcpy(staged + row * t->width, t->source + row * t->source_pitch, t->width);
    copy->source = staged;
    copy->source_pitch = t->width;
    return copy;
}

/* Whether anything but copies has yet to happen in the queue. */
static bool has_other_work(const sim_queue *queue) {
    for (size_t at = queue->done; at < queue->end; at++) {
        const sim_work *work = &queue->items[at - queue->first];
        if (work->run != run_transfer || !sim_has_passed(work->after)) return true;
    }
    return false;
}

static bool copies_beside_other_work(const sim_stream *stream) {
    if (stream->capture || has_other_work(&stream->queue)) return false;
    for (const sim_stream *other = sim_streams; other; other = other->next)
        if (has_other_work(&other->queue)) return true;
    return false;
}

static cudaError_t copy(const transfer *t, enum cudaMemcpyKind kind, cudaStream_t handle,
                        bool async) {
    sim_stream *stream = sim_find_stream(handle);
    if (t->width == 0 || t->height == 0) return cudaSuccess;
    SIM_TRY(check_copy(t, kind));
    const bool to_device = on_device(t->target), from_device = on_device(t->source);
    /* A captured copy reads its source at each replay, whatever memory that is. */
    const bool staged = to_device && !sim_find_allocation(t->source) && !stream->capture;
    const bool waits =
        async ? !stream->capture && !to_device && (!from_device || !sim_find_allocation(t->target))
              : !staged && !(to_device && from_device);
    if (staged && !async) SIM_TRY(sim_synchronize(stream));
    void *payload = staged ? stage(t) : sim_clone(t, sizeof *t);
    SIM_TRY(sim_submit(stream, (sim_work){.run = run_transfer, .payload = payload}));
    sim_count.copies++;
    if (to_device != from_device)
        *(to_device ? &sim_count.uploaded_bytes : &sim_count.downloaded_bytes) +=
            (int64_t)(t->width * t->height);
    if (to_device && !from_device && copies_beside_other_work(stream))
        sim_count.overlapped_bytes += (int64_t)(t->width * t->height);
    return waits ? sim_synchronize(stream) : cudaSuccess;
}

static transfer rows(void *target, size_t target_pitch, const void *source, size_t source_pitch,
                     size_t width, size_t height) {
    return (transfer){target, target_pitch, source, source_pitch, width, height, 0};
}

cudaError_t cudaMemcpy(void *target, const void *source, size_t bytes, enum cudaMemcpyKind kind) {
    SIM_CALL();
    const transfer t = rows(target, bytes, source, bytes, bytes, 1);
    return copy(&t, kind, NULL, false);
}

cudaError_t cudaMemcpyAsync(void *target, const void *source, size_t bytes,
                            enum cudaMemcpyKind kind, cudaStream_t stream) {
    SIM_CALL();
    const transfer t = rows(target, bytes, source, bytes, bytes, 1);
    return copy(&t, kind, stream, true);
}

cudaError_t cudaMemcpy2DAsync(void *target, size_t target_pitch, const void *source,
                              size_t source_pitch, size_t width, size_t height,
                              enum cudaMemcpyKind kind, cudaStream_t stream) {
    SIM_CALL();
    const transfer t = rows(target, target_pitch, source, source_pitch, width, height);
    return copy(&t, kind, stream, true);
}

cudaError_t cudaMemset2DAsync(void *target, size_t pitch, int value, size_t width, size_t height,
                              cudaStream_t handle) {
    SIM_CALL();
    sim_stream *stream = sim_find_stream(handle);
    const transfer t = {target, pitch, NULL, 0, width, height, value};
    if (width == 0 || height == 0) return cudaSuccess;
    SIM_TRY(check_side(&t, target, pitch, true, "target"));
    return sim_submit(stream, (sim_work){.run = run_transfer, .payload = sim_clone(&t, sizeof t)});
}

cudaError_t cudaMemsetAsync(void *target, int value, size_t bytes, cudaStream_t stream) {
    return cudaMemset2DAsync(target, bytes, value, bytes, 1, stream);
}

cudaError_t cudaMemset(void *target, int value, size_t bytes) {
    return cudaMemsetAsync(target, value, bytes, NULL);
}

cudaError_t cudaGraphAddMemsetNode(cudaGraphNode_t *node, cudaGraph_t graph,
                                   const cudaGraphNode_t *after, size_t after_count,
                                   const struct cudaMemsetParams *p) {
    SIM_CALL();
    if (p->elementSize != 1 || p->height != 1) sim_fault("only a row of bytes is simulated");
    if (p->width == 0) return SIM_REFUSE(cudaErrorInvalidValue, "a node cannot set no bytes");
    const transfer t = {p->dst, p->width, NULL, 0, p->width, 1, (int)p->value};
    SIM_TRY(check_side(&t, t.target, t.target_pitch, true, "target"));
    return sim_add_node(node, graph, after, after_count,
                        (sim_work){.run = run_transfer, .payload = sim_clone(&t, sizeof t)});
}
