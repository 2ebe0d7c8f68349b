/* CUDA's language extensions for the host compiler, included ahead of every .cu file: keywords,
 * built-in variables, the launch, barriers and warp collectives. */
#pragma once

/* Blocks run one at a time, so they can all use one variable. shared.ld finds it by the tag. */
#define __shared__ static __attribute__((abi_tag("sim_shared")))
#define __launch_bounds__(...)

/* Any of the backend's kernels may be started early. */
#ifndef SIM_MUST_AWAIT
#define SIM_MUST_AWAIT false
#endif

#include <cuda_fp16.h>
#include <cuda_runtime.h>
#include <new>
#include <string.h>
#include <utility>

#include "tests/gpu_sim/kernel/intrinsics.cuh"
#include "tests/gpu_sim/kernel/kernel.h"
#include "tests/gpu_sim/kernel/tensor.cuh"

static const uint3 &threadIdx = sim_here.thread, &blockIdx = sim_here.block;
static const dim3 &blockDim = sim_here.block_size, &gridDim = sim_here.grid_size;
static void *const &dynamic_shared_memory = sim_here.dynamic_shared;
constexpr int warpSize = 32;

extern "C" __attribute__((visibility("hidden"))) char sim_shared_start[], sim_shared_end[];

template <typename... Parameters> auto sim_bind(Parameters... arguments) {
    return [=](void (*kernel)(Parameters...)) { kernel(arguments...); };
}

template <typename... Parameters> struct sim_launcher {
    using kernel_type = void (*)(Parameters...);
    using call_type = decltype(sim_bind(std::declval<Parameters>()...));

    static void run_thread(const void *function, const void *call) {
        (*static_cast<const call_type *>(call))((kernel_type)function);
    }

    template <size_t... index>
    static call_type gather([[maybe_unused]] void *const *pointers, std::index_sequence<index...>) {
        return sim_bind(*static_cast<Parameters *>(pointers[index])...);
    }

    static void pack(void *call, void *const *pointers) {
        new (call) call_type(gather(pointers, std::index_sequence_for<Parameters...>()));
    }

    static cudaError_t launch(const cudaLaunchConfig_t *config, kernel_type kernel,
                              Parameters... arguments) {
        const call_type call = sim_bind(arguments...);
        const sim_kernel packed = {
            (const void *)kernel, run_thread,       pack,           &call,
            sizeof call,          sim_shared_start, sim_shared_end, SIM_MUST_AWAIT};
        return sim_launch(config, &packed);
    }
};

/* NVIDIA's version hands over untyped arguments, which only nvcc's records could make sense of. */
template <typename... Parameters, typename... Arguments>
cudaError_t sim_launch_typed(const cudaLaunchConfig_t *config, void (*kernel)(Parameters...),
                             const Arguments &...arguments) {
    return sim_launcher<Parameters...>::launch(config, kernel, arguments...);
}
#define cudaLaunchKernelEx sim_launch_typed

#define __syncthreads_count(vote) sim_barrier((vote) != 0, __FILE__, __LINE__)
#define __syncthreads_or(vote) int(__syncthreads_count(vote) != 0)
#define __syncthreads_and(vote) int(__syncthreads_count(!(vote)) == 0)
#define __syncthreads() ((void)__syncthreads_count(0))

inline void tc_await_earlier_kernels(bool = true) {
    sim_await_kernels();
}

/* Every write is visible at once here. */
inline void __threadfence() {}
inline void __threadfence_block() {}

inline void __syncwarp(unsigned mask = ~0u) {
    sim_warp_collective(SIM_SYNC, mask, 0, 0);
}

/* The least that the hardware promises. */
inline unsigned __activemask() {
    return 1u << sim_lane();
}

inline unsigned __ballot_sync(unsigned mask, int vote) {
    return (unsigned)sim_warp_collective(SIM_BALLOT, mask, vote != 0, 0);
}

inline int __any_sync(unsigned mask, int vote) {
    return __ballot_sync(mask, vote) != 0;
}

inline int __all_sync(unsigned mask, int vote) {
    return __ballot_sync(mask, !vote) == 0;
}

template <typename T> uint64_t sim_register_bits(T value) {
    static_assert(sizeof(T) <= sizeof(uint64_t), "lanes exchange 64 bits at most");
    uint64_t bits = 0;
    memcpy(&bits, (const void *)&value, sizeof value);
    return bits;
}

template <typename T> unsigned __match_any_sync(unsigned mask, T value) {
    return (unsigned)sim_warp_collective(SIM_MATCH, mask, sim_register_bits(value), 0);
}

template <typename T> T sim_shuffle(unsigned mask, T value, int source) {
    const uint64_t bits = sim_warp_collective(SIM_SHUFFLE, mask, sim_register_bits(value), source);
    memcpy((void *)&value, &bits, sizeof value);
    return value;
}

template <typename T> T __shfl_sync(unsigned mask, T value, int source, int width = warpSize) {
    return sim_shuffle(mask, value, (sim_lane() & -width) | (source & (width - 1)));
}

template <typename T> T __shfl_up_sync(unsigned mask, T value, unsigned by, int width = warpSize) {
    const unsigned lane = sim_lane();
    return sim_shuffle(mask, value, lane % width >= by ? lane - by : lane);
}

template <typename T>
T __shfl_down_sync(unsigned mask, T value, unsigned by, int width = warpSize) {
    const unsigned lane = sim_lane();
    return sim_shuffle(mask, value, by < width - lane % width ? lane + by : lane);
}

/* A lane may read from an earlier group of `width` lanes, but not from a later one. */
template <typename T> T __shfl_xor_sync(unsigned mask, T value, int flip, int width = warpSize) {
    const int lane = sim_lane(), source = lane ^ (flip & (warpSize - 1));
    return sim_shuffle(mask, value, source <= (lane | (width - 1)) ? source : lane);
}
