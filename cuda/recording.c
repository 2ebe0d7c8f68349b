/* Builds a CUDA graph with a chain of nodes for each strand. Our own kernels are added directly.
 * What libraries and users' operators launch can only be captured: each unbroken series of their
 * calls is captured by itself, and becomes a child graph.
 *
 * On Hopper and later, a kernel that follows just one other starts before that has ended, and waits
 * by itself: see tc_await_earlier_kernels().
 *
 * cuBLASLt's calls may run side by side although they share a handle, since each is given all the
 * device memory that it writes. cuDNN's keep their order, by TC_SHARES_STATE. */
#include "cuda/recording.h"

#include "cuda/context.h"
#include "cuda/kernels/graph_builder.h"
#include "cuda/libraries/proof.h"

#include <string.h>

typedef struct recorder {
    tc_graph_builder base;
    tc_enqueue_function *enqueue;
    /* The queue's own stream, since the caller's may be a default stream, which cannot capture, or
     * be shared with other threads. */
    cudaStream_t stream;
    bool capturing, starts_early;
    cudaGraph_t graph;
    cudaGraphNode_t after[TC_MOST_BRANCHES]; /* what the next node waits for */
    size_t after_count;
    cudaGraphNode_t last; /* NULL while the strand has no node */
} recorder;

static const cudaGraphNode_t *waits_of(const recorder *r) {
    return r->after_count ? r->after : NULL;
}

/* Takes the result of adding `last`. */
static cudaError_t advance(recorder *r, cudaError_t error) {
    r->after[0] = r->last;
    r->after_count = 1;
    return error;
}

/* Thread-local mode leaves other threads free to allocate. */
static cudaError_t begin_capture(recorder *r) {
    if (r->capturing) return cudaSuccess;
    tc_cuda_hold_off_waits();
    const cudaError_t error = cudaStreamBeginCapture(r->stream, cudaStreamCaptureModeThreadLocal);
    r->capturing = error == cudaSuccess;
    if (error) tc_cuda_allow_waits();
    return error;
}

static cudaError_t end_capture(recorder *r) {
    if (!r->capturing) return cudaSuccess;
    cudaGraph_t captured = NULL;
    cudaError_t error = cudaStreamEndCapture(r->stream, &captured);
    r->capturing = false;
    tc_cuda_allow_waits();
    if (error) return error;
    error = cudaGraphAddChildGraphNode(&r->last, r->graph, waits_of(r), r->after_count, captured);
    (void)cudaGraphDestroy(captured);
    return advance(r, error);
}

#if CUDART_VERSION >= 13000 /* not every driver for CUDA 12 has such edges */

/* Code that the driver has compiled from an older card's PTX does not wait. */
static bool may_start_early(const recorder *r, const void *function) {
    enum cudaGraphNodeType before;
    struct cudaFuncAttributes kernel;
    return r->starts_early && r->after_count == 1 && !cudaGraphNodeGetType(r->after[0], &before) &&
           before == cudaGraphNodeTypeKernel && !cudaFuncGetAttributes(&kernel, function) &&
           kernel.ptxVersion >= 90;
}

static cudaError_t add_early_kernel(recorder *r, const struct cudaKernelNodeParams *kernel) {
    const cudaGraphEdgeData edge = {.from_port = cudaGraphKernelNodePortProgrammatic,
                                    .type = cudaGraphDependencyTypeProgrammatic};
    struct cudaGraphNodeParams node;
    memset(&node, 0, sizeof node); /* all of its union */
    node.type = cudaGraphNodeTypeKernel;
    node.kernel.func = kernel->func;
    node.kernel.gridDim = kernel->gridDim;
    node.kernel.blockDim = kernel->blockDim;
    node.kernel.sharedMemBytes = kernel->sharedMemBytes;
    node.kernel.kernelParams = kernel->kernelParams;
    return cudaGraphAddNode(&r->last, r->graph, r->after, &edge, 1, &node);
}

#endif

static cudaError_t add_kernel(tc_graph_builder *builder,
                              const struct cudaKernelNodeParams *kernel) {
    recorder *r = (recorder *)builder;
    const cudaError_t error = end_capture(r);
    if (error) return error;
#if CUDART_VERSION >= 13000
    if (may_start_early(r, kernel->func)) return advance(r, add_early_kernel(r, kernel));
#endif
    return advance(r,
                   cudaGraphAddKernelNode(&r->last, r->graph, waits_of(r), r->after_count, kernel));
}

static cudaError_t add_clear(tc_graph_builder *builder, void *memory, size_t bytes) {
    recorder *r = (recorder *)builder;
    const cudaError_t error = end_capture(r);
    if (error) return error;
    const struct cudaMemsetParams zeros = {
        .dst = memory, .pitch = bytes, .elementSize = 1, .width = bytes, .height = 1};
    return advance(r,
                   cudaGraphAddMemsetNode(&r->last, r->graph, waits_of(r), r->after_count, &zeros));
}

tc_status tc_cuda_lend_stream(tc_cuda_queue *queue, cudaStream_t *stream) {
    if (queue->base.tally)
        return TC_FAIL(TERCEL_ERROR_INTERNAL, "a library was called while launches were counted");
    recorder *r = (recorder *)tc_builder_of(queue->stream);
    *stream = r ? r->stream : queue->stream;
    return r ? tc_cuda_status(begin_capture(r), "starting a capture") : TERCEL_OK;
}

/* A strand that launches nothing gets an empty node, which passes on what it waits for. */
static tc_status add_strand(recorder *r, tc_strand *strand) {
    r->last = NULL;
    r->after_count = strand->after_count;
    for (size_t i = 0; i < strand->after_count; i++) r->after[i] = strand->after[i]->end;
    const tc_status status = r->enqueue(strand);
    cudaError_t error = end_capture(r);
    TC_TRY(status);
    if (!error && !r->last)
        error = cudaGraphAddEmptyNode(&r->last, r->graph, waits_of(r), r->after_count);
    strand->end = r->last;
    return tc_cuda_status(error, "ending a capture");
}

/* The thread leaves relaxed mode for this, so that an operator which allocates, against the rules,
 * spoils the recording instead of leaving an address in it that is about to be freed. */
static tc_status add_nodes(recorder *r, tc_cuda_queue *queue, tc_strand *strands, size_t count) {
    enum cudaStreamCaptureMode mode = cudaStreamCaptureModeThreadLocal;
    cudaStream_t usual = queue->stream;
    (void)cudaThreadExchangeStreamCaptureMode(&mode);
    queue->stream = tc_builder_as_stream(&r->base);
    tc_status status = TERCEL_OK;
    for (size_t i = 0; status == TERCEL_OK && i < count; i++) status = add_strand(r, &strands[i]);
    queue->stream = usual;
    (void)cudaThreadExchangeStreamCaptureMode(&mode);
    return status;
}

static tc_status build(tc_cuda_queue *queue, tc_enqueue_function *enqueue, tc_strand *strands,
                       size_t count, cudaGraphExec_t *ready) {
    recorder r = {.base = {.add_kernel = add_kernel, .add_clear = add_clear},
                  .enqueue = enqueue,
                  .stream = queue->own_stream,
                  .starts_early = !tc_is_disabled(queue->base.device->settings, "early-starts")};
    TC_TRY(tc_cuda_status(cudaGraphCreate(&r.graph, 0), "creating a graph"));
    tc_status status = add_nodes(&r, queue, strands, count);
    if (status == TERCEL_OK)
        status = tc_cuda_status(cudaGraphInstantiate(ready, r.graph, 0), "instantiating a graph");
    (void)cudaGraphDestroy(r.graph);
    return status;
}

/* The kernels have run without a graph and can do so again, so only a sticky error is a failure. */
tc_status tc_cuda_record(tc_queue *queue, tc_enqueue_function *enqueue, tc_strand *strands,
                         size_t count, void **recording) {
    cudaGraphExec_t ready = NULL;
    const tc_status status = build((tc_cuda_queue *)queue, enqueue, strands, count, &ready);
    *recording = status == TERCEL_OK ? ready : NULL;
    if (status == TERCEL_OK) return TERCEL_OK;
    const bool is_third_in_a_row = queue->failed_recordings == 2;
    tc_log(queue->device->settings, is_third_in_a_row ? TERCEL_LOG_WARNING : TERCEL_LOG_INFO,
           "no CUDA graph was recorded this time: %s", tc_message_buffer());
    return tc_check_device("recording a graph");
}

tc_status tc_cuda_replay(tc_queue *queue, void *recording) {
    return tc_cuda_status(cudaGraphLaunch(recording, ((tc_cuda_queue *)queue)->stream),
                          "launching a graph");
}

/* A graph that is still running is freed when it ends. */
static void destroy_graph(void *graph) {
    (void)cudaGraphExecDestroy(graph);
}

void tc_cuda_forget(tc_device *device, void *recording) {
    if (recording) tc_cuda_clean_up((tc_cuda_device *)device, destroy_graph, recording);
}
