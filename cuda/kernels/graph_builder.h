/* How our kernels get into a CUDA graph without a stream capture, which a device-wide wait in any
 * thread would collide with. While a graph is built they are handed, in place of a stream, a tagged
 * pointer to its builder, and tc_launch() and tc_clear() add nodes instead of queueing work. */
#pragma once

#include <cuda_runtime_api.h>
#include <stdint.h>

/* Each node runs after the one that was added before it. */
typedef struct tc_graph_builder tc_graph_builder;
struct tc_graph_builder {
    cudaError_t (*add_kernel)(tc_graph_builder *builder, const struct cudaKernelNodeParams *kernel);
    cudaError_t (*add_clear)(tc_graph_builder *builder, void *memory, size_t bytes);
};

static inline cudaStream_t tc_builder_as_stream(tc_graph_builder *builder) {
    return (cudaStream_t)((char *)builder + 1);
}

/* NULL for a stream. Those are aligned pointers, but for cudaStreamLegacy, which is 1. */
static inline tc_graph_builder *tc_builder_of(cudaStream_t stream) {
    if ((uintptr_t)stream % 2 == 0 || stream == cudaStreamLegacy) return NULL;
    return (tc_graph_builder *)((char *)stream - 1);
}
