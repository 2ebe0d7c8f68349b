/* What every kernel file needs: a launch without <<<>>>, thread indices and dynamic shared memory.
 * Kernel files stay plain C++ this way, so the simulated GPU can compile them unchanged. */
#pragma once

#include "cuda/kernels/graph_builder.h"
#include "cuda/kernels/needed_rows.h"

#include <cuda_fp16.h>
#include <cuda_runtime.h>
#include <stdint.h>

constexpr int TC_WARP_SIZE = 32;
constexpr unsigned TC_FULL_WARP = 0xffffffffu;
/* The largest block that launches however many registers its kernel takes. A kernel launched with
 * more threads needs __launch_bounds__. */
constexpr int TC_BLOCK_SIZE = 256;

struct tc_grid {
    dim3 blocks;
    dim3 threads;
    size_t shared_bytes = 0; /* dynamic shared memory for each block */
};

/* One thread for each of `count` items; the last block may have threads to spare. */
inline tc_grid tc_grid_for(int64_t count, int threads = TC_BLOCK_SIZE) {
    const int64_t blocks = count / threads + (count % threads != 0);
    /* Too many blocks must fail at the launch, not wrap around to too few. */
    return {dim3(blocks > INT32_MAX ? UINT32_MAX : (unsigned)blocks), dim3(threads)};
}

/* This thread's item in a grid from tc_grid_for. */
__device__ inline int64_t tc_thread_index() {
    return (int64_t)blockIdx.x * blockDim.x + threadIdx.x;
}

/* In a graph on Hopper and later, a kernel starts while the ones before it are still running. So
 * each of its threads calls this before it touches any device memory but constants. The next kernel
 * may start only then, which keeps a long line of waiting blocks off the multiprocessors. */
#ifdef __CUDACC__
__device__ inline void tc_await_earlier_kernels([[maybe_unused]] bool lets_next_start = true) {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait;" : : : "memory");
    if (lets_next_start) asm volatile("griddepcontrol.launch_dependents;");
#endif
}
#endif

__device__ inline bool tc_is_spare_row(tc_needed_rows live, int64_t row) {
    return live.count && row >= *live.count * live.factor;
}

/* The block's tc_grid::shared_bytes of shared memory, aligned to 16 bytes. */
template <typename T> __device__ inline T *tc_dynamic_shared() {
#ifdef __CUDACC__
    extern __shared__ __align__(128) unsigned char dynamic_shared_memory[];
#endif
    return reinterpret_cast<T *>(dynamic_shared_memory);
}

/* A kernel must opt in to more than 48 KiB. It asks for all that the device has, so that threads
 * launching it with different sizes cannot lower each other's limit. */
inline cudaError_t tc_allow_shared_bytes(const void *kernel, size_t bytes) {
    cudaFuncAttributes attributes;
    cudaError_t error = cudaFuncGetAttributes(&attributes, kernel);
    if (error || bytes <= (size_t)attributes.maxDynamicSharedSizeBytes) return error;
    int device = 0, limit = 0;
    error = cudaGetDevice(&device);
    if (error) return error;
    error = cudaDeviceGetAttribute(&limit, cudaDevAttrMaxSharedMemoryPerBlockOptin, device);
    if (error) return error;
    return cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                limit - (int)attributes.sharedSizeBytes);
}

/* The arguments arrive converted to the kernel's own types, in which a node takes them. */
template <typename... Parameters> struct tc_kernel_node {
    static cudaError_t add(tc_graph_builder *builder, void (*kernel)(Parameters...), tc_grid grid,
                           Parameters... arguments) {
        void *pointers[] = {&arguments..., nullptr};
        const cudaKernelNodeParams node = {(void *)kernel, grid.blocks,
                                           grid.threads,   (unsigned)grid.shared_bytes,
                                           pointers,       nullptr};
        return builder->add_kernel(builder, &node);
    }
};

/* Queues kernel(arguments...) on the stream. An empty grid is nothing to do, not an error. */
template <typename... Parameters, typename... Arguments>
[[nodiscard]] cudaError_t tc_launch(void (*kernel)(Parameters...), tc_grid grid,
                                    cudaStream_t stream, const Arguments &...arguments) {
    if (grid.blocks.x == 0 || grid.blocks.y == 0 || grid.blocks.z == 0) return cudaSuccess;
    if (grid.shared_bytes > 0) {
        const cudaError_t error = tc_allow_shared_bytes((const void *)kernel, grid.shared_bytes);
        if (error) return error;
    }
    if (tc_graph_builder *builder = tc_builder_of(stream))
        return tc_kernel_node<Parameters...>::add(builder, kernel, grid, arguments...);
    const cudaLaunchConfig_t config = {grid.blocks, grid.threads, grid.shared_bytes, stream};
    return cudaLaunchKernelEx(&config, kernel, arguments...);
}

/* Queues the zeroing of device memory. */
[[nodiscard]] inline cudaError_t tc_clear(void *memory, size_t bytes, cudaStream_t stream) {
    if (bytes == 0) return cudaSuccess;
    tc_graph_builder *builder = tc_builder_of(stream);
    return builder ? builder->add_clear(builder, memory, bytes)
                   : cudaMemsetAsync(memory, 0, bytes, stream);
}
