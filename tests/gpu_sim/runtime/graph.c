/* Graphs: stream capture and its rules, building node by node, and replay. */
#include <pthread.h>
#include <stdlib.h>
#include <sys/param.h>

#include "tests/gpu_sim/runtime/nodes.h"
#include "tests/gpu_sim/runtime/stream.h"

enum { MAX_BRANCHES = 32 };

/* A captured graph has a branch for each stream that took part. The first began the capture, and
 * the rest join it. Any other graph has nodes. */
struct CUgraph_st {
    int references, branch_count;
    sim_queue branches[MAX_BRANCHES];
    sim_nodes nodes;
    int64_t kernels, chain;
};

struct CUgraphExec_st {
    cudaGraph_t graph;
    sim_mark last_launch;
};

struct sim_capture {
    int64_t number;
    enum cudaStreamCaptureMode mode;
    pthread_t thread;
    bool voided;
    cudaGraph_t graph;
};

static _Thread_local enum cudaStreamCaptureMode thread_mode = cudaStreamCaptureModeGlobal;

static void (*capture_hook)(void *);
static void *capture_hook_argument;

static void release_graph(void *payload) {
    cudaGraph_t graph = payload;
    if (--graph->references > 0) return;
    for (int i = 0; i < graph->branch_count; i++) sim_queue_clear(&graph->branches[i]);
    sim_nodes_clear(&graph->nodes);
    free(graph);
}

static void rewind_graph(cudaGraph_t graph) {
    for (int i = 0; i < graph->branch_count; i++) graph->branches[i].done = 0;
}

static void replay(void *payload) {
    cudaGraph_t graph = payload;
    rewind_graph(graph);
    sim_run_to(sim_queue_end(&graph->branches[0]));
    sim_nodes_run(&graph->nodes);
}

static sim_work replay_of(cudaGraph_t graph) {
    graph->references++;
    return (sim_work){
        .run = replay, .release = release_graph, .payload = graph, .kernels = graph->kernels};
}

int64_t sim_capture_number(const sim_stream *stream) {
    return stream->capture ? stream->capture->number : 0;
}

cudaError_t sim_void_capture(sim_stream *stream, cudaError_t error, const char *why) {
    stream->capture->voided = true;
    return SIM_REFUSE(error, "%s", why);
}

cudaError_t sim_check_capture(const sim_stream *stream) {
    return sim_error(stream->capture->voided ? cudaErrorStreamCaptureInvalidated : cudaSuccess);
}

bool sim_thread_is_relaxed(void) {
    return thread_mode == cudaStreamCaptureModeRelaxed;
}

static bool restricts_this_thread(const sim_capture *capture) {
    if (sim_thread_is_relaxed()) return false;
    if (pthread_equal(capture->thread, pthread_self()))
        return capture->mode != cudaStreamCaptureModeRelaxed;
    return thread_mode == cudaStreamCaptureModeGlobal &&
           capture->mode == cudaStreamCaptureModeGlobal;
}

cudaError_t sim_check_unsafe_call(void) {
    for (sim_stream *stream = sim_streams; stream; stream = stream->next)
        if (stream->capture && restricts_this_thread(stream->capture))
            return sim_void_capture(stream, cudaErrorStreamCaptureUnsupported,
                                    "not allowed during stream capture");
    return cudaSuccess;
}

static void join_capture(sim_stream *stream, sim_capture *capture) {
    cudaGraph_t graph = capture->graph;
    if (graph->branch_count == MAX_BRANCHES) sim_fault("too many streams in one capture");
    stream->capture = capture;
    stream->branch = &graph->branches[graph->branch_count++];
    *stream->branch = (sim_queue){.device = stream->queue.device, .replayed = true};
}

cudaError_t sim_wait_in_capture(sim_stream *stream, int64_t number, sim_mark mark) {
    sim_stream *member = sim_streams;
    while (member && sim_capture_number(member) != number) member = member->next;
    if (!member) return SIM_REFUSE(cudaErrorCapturedEvent, "the event's capture has ended");
    if (stream->legacy)
        return sim_void_capture(member, cudaErrorStreamCaptureImplicit,
                                "the default stream cannot join a capture");
    if (!stream->capture) join_capture(stream, member->capture);
    if (stream->capture != member->capture)
        return sim_void_capture(stream, cudaErrorStreamCaptureMerge,
                                "the event belongs to another capture");
    return sim_submit(stream, (sim_work){.after = mark});
}

cudaError_t cudaThreadExchangeStreamCaptureMode(enum cudaStreamCaptureMode *mode) {
    const enum cudaStreamCaptureMode before = thread_mode;
    thread_mode = *mode;
    *mode = before;
    return cudaSuccess;
}

static cudaError_t begin_capture(cudaStream_t handle, enum cudaStreamCaptureMode mode) {
    const cudaError_t entry __attribute__((cleanup(sim_leave))) =
        sim_enter("cudaStreamBeginCapture");
    SIM_TRY(sim_error(entry));
    sim_stream *stream = sim_find_stream(handle);
    if (stream->legacy)
        return SIM_REFUSE(cudaErrorStreamCaptureUnsupported, "cannot capture the default stream");
    if (stream->capture) return SIM_REFUSE(cudaErrorIllegalState, "already being captured");
    sim_capture capture = {++sim_count.captures, mode, pthread_self(), false,
                           sim_new(sizeof *capture.graph)};
    capture.graph->references = 1;
    join_capture(stream, sim_clone(&capture, sizeof capture));
    return cudaSuccess;
}

void sim_set_capture_hook(void (*hook)(void *), void *argument) {
    capture_hook = hook;
    capture_hook_argument = argument;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, enum cudaStreamCaptureMode mode) {
    SIM_TRY(begin_capture(stream, mode));
    if (capture_hook) capture_hook(capture_hook_argument);
    return cudaSuccess;
}

cudaError_t cudaStreamIsCapturing(cudaStream_t handle, enum cudaStreamCaptureStatus *status) {
    SIM_CALL();
    const sim_stream *stream = sim_find_stream(handle);
    for (const sim_stream *other = sim_streams; other && stream->legacy; other = other->next)
        if (other->capture && other->blocking && other->context == stream->context)
            return sim_error(cudaErrorStreamCaptureImplicit);
    const sim_capture *capture = stream->capture;
    *status = !capture          ? cudaStreamCaptureStatusNone
              : capture->voided ? cudaStreamCaptureStatusInvalidated
                                : cudaStreamCaptureStatusActive;
    return cudaSuccess;
}

static int64_t chain_at(sim_mark mark) {
    return mark.queue && mark.position ? mark.queue->items[mark.position - 1].chain : 0;
}

/* Advances the branches as a replay would, and counts their kernels instead of running them. */
static void trace_to(cudaGraph_t graph, sim_mark mark) {
    while (!sim_has_passed(mark)) {
        const sim_mark start = {mark.queue, mark.queue->done++};
        sim_work *work = &mark.queue->items[start.position];
        trace_to(graph, work->after);
        work->chain = MAX(chain_at(start), chain_at(work->after)) + work->kernels;
        graph->chain = MAX(graph->chain, work->chain);
        graph->kernels += work->kernels;
    }
}

static bool all_branches_join(cudaGraph_t graph) {
    trace_to(graph, sim_queue_end(&graph->branches[0]));
    for (const sim_queue *b = graph->branches; b < graph->branches + graph->branch_count; b++)
        for (size_t i = b->done; i < b->end; i++)
            if (b->items[i].run) return false;
    return true;
}

static cudaError_t check_finished_capture(const sim_capture *capture) {
    if (capture->mode != cudaStreamCaptureModeRelaxed &&
        !pthread_equal(capture->thread, pthread_self()))
        return SIM_REFUSE(cudaErrorStreamCaptureWrongThread, "another thread began the capture");
    if (capture->voided) return cudaErrorStreamCaptureInvalidated;
    if (!all_branches_join(capture->graph))
        return SIM_REFUSE(cudaErrorStreamCaptureUnjoined, "a forked stream was never joined");
    return cudaSuccess;
}

/* An injected failure ends the capture too, as every failure of the real call does. */
cudaError_t cudaStreamEndCapture(cudaStream_t handle, cudaGraph_t *graph) {
    SIM_ENTER(sim_enter);
    sim_stream *origin = sim_find_stream(handle);
    sim_capture *capture = origin->capture;
    *graph = NULL;
    if (!capture) return SIM_REFUSE(cudaErrorIllegalState, "the stream is not being captured");
    if (origin->branch != capture->graph->branches)
        return sim_void_capture(origin, cudaErrorStreamCaptureUnmatched,
                                "another stream began the capture");
    for (sim_stream *stream = sim_streams; stream; stream = stream->next)
        if (stream->capture == capture) stream->capture = NULL;
    const cudaError_t error = entry ? entry : check_finished_capture(capture);
    if (error) {
        release_graph(capture->graph);
    } else {
        *graph = capture->graph;
        sim_count.live_objects++;
    }
    free(capture);
    return sim_error(error);
}

cudaError_t cudaGraphCreate(cudaGraph_t *graph, unsigned flags) {
    SIM_CALL();
    if (flags) return SIM_REFUSE(cudaErrorInvalidValue, "unknown flags %#x", flags);
    *graph = sim_new(sizeof **graph);
    (*graph)->references = 1;
    (*graph)->nodes.device = sim_current_device;
    sim_count.live_objects++;
    return cudaSuccess;
}

/* `chain` is the longest one inside the work. */
static cudaError_t add_node(cudaGraphNode_t *node, cudaGraph_t graph, const cudaGraphNode_t *after,
                            size_t after_count, sim_work work, int64_t chain) {
    if (graph->branch_count) sim_fault("adding nodes to a captured graph is not simulated");
    SIM_TRY(sim_nodes_add(&graph->nodes, node, after, after_count, work, chain));
    graph->kernels += work.kernels;
    graph->chain = graph->nodes.longest_chain;
    return cudaSuccess;
}

cudaError_t sim_add_node(cudaGraphNode_t *node, cudaGraph_t graph, const cudaGraphNode_t *after,
                         size_t after_count, sim_work work) {
    return add_node(node, graph, after, after_count, work, work.kernels);
}

cudaError_t cudaGraphAddEmptyNode(cudaGraphNode_t *node, cudaGraph_t graph,
                                  const cudaGraphNode_t *after, size_t after_count) {
    SIM_CALL();
    return sim_add_node(node, graph, after, after_count, (sim_work){0});
}

cudaError_t cudaGraphAddChildGraphNode(cudaGraphNode_t *node, cudaGraph_t graph,
                                       const cudaGraphNode_t *after, size_t after_count,
                                       cudaGraph_t child) {
    SIM_CALL();
    if (!child) return SIM_REFUSE(cudaErrorInvalidValue, "the child graph is null");
    return add_node(node, graph, after, after_count, replay_of(child), child->chain);
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
    SIM_RELEASE();
    if (!graph) return SIM_REFUSE(cudaErrorInvalidValue, "the graph is null");
    release_graph(graph);
    sim_count.live_objects--;
    return entry;
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t *instance, cudaGraph_t graph,
                                 unsigned long long flags) {
    SIM_CALL();
    if (flags) sim_fault("instantiation flags are not simulated");
    if (!graph) return SIM_REFUSE(cudaErrorInvalidValue, "the graph is null");
    *instance = sim_new_object(sizeof **instance);
    (*instance)->graph = graph;
    graph->references++;
    return cudaSuccess;
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t *instance, cudaGraph_t graph,
                                          unsigned long long flags) {
    return cudaGraphInstantiate(instance, graph, flags);
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t instance) {
    SIM_RELEASE();
    if (!instance) return SIM_REFUSE(cudaErrorInvalidValue, "the graph is null");
    SIM_TRY(sim_check_unsafe_call());
    release_graph(instance->graph);
    sim_delete_object(instance);
    return entry;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t instance, cudaStream_t handle) {
    SIM_CALL();
    sim_stream *stream = sim_find_stream(handle);
    if (!instance) return SIM_REFUSE(cudaErrorInvalidValue, "the graph is null");
    if (stream->capture)
        return sim_void_capture(stream, cudaErrorStreamCaptureUnsupported,
                                "a graph cannot be launched into a capture");
    sim_work work = replay_of(instance->graph);
    work.after = instance->last_launch;
    SIM_TRY(sim_submit(stream, work));
    instance->last_launch = sim_queue_end(&stream->queue);
    sim_count.graph_launches++;
    sim_count.longest_chain = instance->graph->chain;
    sim_count.graph_edges = instance->graph->nodes.edges;
    return cudaSuccess;
}
