/* A kernel's own `run` is handed a graph builder that only counts, so the count cannot differ from
 * what that `run` launches. */
#include "cuda/counting.h"

#include "cuda/kernels/graph_builder.h"

typedef struct counter {
    tc_graph_builder base;
    tc_launch_tally *tally;
} counter;

static cudaError_t count_kernel(tc_graph_builder *builder,
                                const struct cudaKernelNodeParams *kernel TC_UNUSED) {
    tc_launch_tally *tally = ((counter *)builder)->tally;
    tally->launches++;
    tally->finishes_library = tally->calls_library;
    return cudaSuccess;
}

static cudaError_t skip_clear(tc_graph_builder *builder TC_UNUSED, void *memory TC_UNUSED,
                              size_t bytes TC_UNUSED) {
    return cudaSuccess;
}

tc_status tc_cuda_count_launches(const tc_kernel *kernel, const tc_launch *launch,
                                 tc_launch_tally *tally) {
    counter c = {.base = {.add_kernel = count_kernel, .add_clear = skip_clear}, .tally = tally};
    tc_cuda_queue *queue = (tc_cuda_queue *)launch->queue;
    cudaStream_t usual = queue->stream;
    queue->stream = tc_builder_as_stream(&c.base);
    queue->base.tally = tally;
    const tc_status status = kernel->run(launch);
    queue->base.tally = NULL;
    queue->stream = usual;
    return status;
}
