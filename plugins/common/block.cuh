/* Sums and sorting by a whole block, whose size is a multiple of a warp's. Every thread of the
 * block must make the same calls. */
#pragma once

#include "cuda/kernels/launch.cuh"
#include "plugins/common/keys.h"

constexpr int TC_LARGEST_BLOCK = 1024;

template <typename T> struct tc_prefix {
    T before; /* the sum over the threads ahead of this one */
    T total;
};

template <typename T> __device__ inline T tc_warp_running_sum(T value) {
    for (unsigned distance = 1; distance < TC_WARP_SIZE; distance *= 2) {
        const T earlier = __shfl_up_sync(TC_FULL_WARP, value, distance);
        if (threadIdx.x % TC_WARP_SIZE >= distance) value += earlier;
    }
    return value;
}

template <typename T> __device__ inline tc_prefix<T> tc_block_prefix(T value) {
    __shared__ T warp_totals[TC_WARP_SIZE];
    const unsigned lane = threadIdx.x % TC_WARP_SIZE, warp = threadIdx.x / TC_WARP_SIZE;
    const T running = tc_warp_running_sum(value);
    if (lane == TC_WARP_SIZE - 1) warp_totals[warp] = running;
    __syncthreads();
    const T own = lane < blockDim.x / TC_WARP_SIZE ? warp_totals[lane] : 0;
    const T warps = tc_warp_running_sum(own);
    __syncthreads();
    const T before_warp = __shfl_sync(TC_FULL_WARP, warps - own, (int)warp);
    return {before_warp + running - value, __shfl_sync(TC_FULL_WARP, warps, TC_WARP_SIZE - 1)};
}

/* The least power of two that is at least `count`. */
__host__ __device__ inline int tc_power_of_two(int count) {
    int power = 1;
    while (power < count) power *= 2;
    return power;
}

/* A bitonic sort in shared memory, largest first. `keys` has room for a power of two. */
__device__ inline void tc_block_sort(tc_key *keys, int count) {
    const int size = tc_power_of_two(count);
    for (int i = count + (int)threadIdx.x; i < size; i += (int)blockDim.x) keys[i] = TC_NO_KEY;
    __syncthreads();
    for (int run = 2; run <= size; run *= 2) {
        for (int distance = run / 2; distance > 0; distance /= 2) {
            for (int pair = (int)threadIdx.x; pair < size / 2; pair += (int)blockDim.x) {
                const int first = 2 * pair - (pair & (distance - 1)), second = first + distance;
                const tc_key a = keys[first], b = keys[second];
                if ((a < b) != ((first & run) == 0)) continue;
                keys[first] = b;
                keys[second] = a;
            }
            /* At short distances a warp meets only its own keys. */
            if ((distance > 1 ? distance : run) > TC_WARP_SIZE)
                __syncthreads();
            else
                __syncwarp();
        }
    }
    __syncthreads();
}
