/* Streams, and the capture of their work into graphs. */
#pragma once

#include "tests/gpu_sim/runtime/context.h"
#include "tests/gpu_sim/runtime/queue.h"

typedef struct CUstream_st sim_stream;
typedef struct sim_capture sim_capture;

/* Streams are never freed: marks point into them, and work outlives a destroyed one. */
struct CUstream_st {
    sim_queue queue;
    sim_context *context;
    bool legacy, blocking, destroyed, polled;
    sim_capture *capture; /* while it is captured, with the branch that takes its work */
    sim_queue *branch;
    sim_stream *next;
};

/* All streams, newest first. */
extern sim_stream *sim_streams;

/* Resolves the names of the default streams too. Faults on any other unknown handle. */
sim_stream *sim_find_stream(cudaStream_t handle);

/* Refuses a stream of another context than the current one, as launches do. */
cudaError_t sim_check_stream_device(const sim_stream *stream);

/* Queues or captures the work. Takes over its payload, on failure too. */
cudaError_t sim_submit(sim_stream *stream, sim_work work);

/* Runs the stream's work, as a synchronizing call does. */
cudaError_t sim_synchronize(sim_stream *stream);

/* Runs everything queued on a device. */
void sim_finish_device(int device);

/* A device-wide wait, as in cudaDeviceSynchronize and in destroying a library's handle. It is
 * refused while any thread captures on the device, in whatever mode, and voids those captures. */
cudaError_t sim_wait_for_device(int device);

/* The wait in freeing memory. It is the same, but that a thread in relaxed mode may free while
 * streams are captured, as NCCL does. */
cudaError_t sim_wait_to_free(int device);

/* A query finds work unfinished once, so that callers must handle it, and then finishes it. */
cudaError_t sim_poll(sim_mark mark, bool *polled);

/* Refuses, and voids the capture, if one forbids this thread the "potentially unsafe" calls. */
cudaError_t sim_check_unsafe_call(void);

bool sim_thread_is_relaxed(void);

/* Voids the capture that the stream is in, and returns the error. */
cudaError_t sim_void_capture(sim_stream *stream, cudaError_t error, const char *why);
cudaError_t sim_check_capture(const sim_stream *stream);

/* Captures have numbers from 1; a stream outside any has 0. */
int64_t sim_capture_number(const sim_stream *stream);

/* Makes the stream wait for a mark recorded in the numbered capture, which it thereby joins. */
cudaError_t sim_wait_in_capture(sim_stream *stream, int64_t number, sim_mark mark);

/* Adds work to a graph that is built node by node, and takes over its payload. */
cudaError_t sim_add_node(cudaGraphNode_t *node, cudaGraph_t graph, const cudaGraphNode_t *after,
                         size_t after_count, sim_work work);
