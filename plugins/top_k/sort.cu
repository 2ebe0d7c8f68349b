/* TopK for the types that top_k.cu has no keys for. A block for each lane sorts all of its
 * elements in the workspace, with a bitonic network, and then writes out the first k. */
#include "cuda/kernels/scalar.cuh"
#include "plugins/top_k/sort.h"

namespace {

constexpr int MOST_THREADS = 1024;

struct alignas(16) entry {
    uint64_t key; /* the least comes first */
    int32_t index;

    __device__ bool precedes(const entry &other) const {
        return key < other.key || (key == other.key && index < other.index);
    }
};

/* A number that orders as the element does. NaN is the greatest, and -0 equals 0. */
__device__ uint64_t order_of(const tc_scalars &x, int64_t at) {
    constexpr uint64_t SIGN = uint64_t{1} << 63;
    if (x.type != TERCEL_FLOAT64) return (uint64_t)x.integer(at) ^ SIGN;
    const double value = x.as<double>(at) + 0.0;
    const uint64_t bits = (uint64_t)__double_as_longlong(value);
    return isnan(value) ? UINT64_MAX : bits & SIGN ? ~bits : bits | SIGN;
}

/* Compares each entry with the one whose number differs by `mask`. Every comparison puts the better
 * entry first, so those past the end can be taken as the worst, and need not exist. */
__device__ void compare_pairs(entry *entries, int length, int mask) {
    for (int i = (int)threadIdx.x; i < length; i += (int)blockDim.x) {
        const int j = i ^ mask;
        if (j < i || j >= length) continue;
        const entry first = entries[i], second = entries[j];
        if (!second.precedes(first)) continue;
        entries[i] = second;
        entries[j] = first;
    }
    __syncthreads();
}

__global__ void __launch_bounds__(MOST_THREADS, 1)
    sort_lanes(const tc_top_k_problem p, entry *workspace) {
    tc_await_earlier_kernels();
    const tc_scalars x = {const_cast<void *>(p.x), p.type}, values = {p.values, p.type};
    const int64_t from = tc_top_k_start(&p, blockIdx.x, p.length);
    entry *entries = workspace + (int64_t)blockIdx.x * p.length;
    for (int i = (int)threadIdx.x; i < p.length; i += (int)blockDim.x) {
        const uint64_t order = order_of(x, from + i * p.stride);
        entries[i] = {p.largest ? ~order : order, i};
    }
    __syncthreads();
    for (int half = 1; half < p.length; half *= 2) {
        compare_pairs(entries, p.length, 2 * half - 1);
        for (int distance = half / 2; distance > 0; distance /= 2)
            compare_pairs(entries, p.length, distance);
    }
    const int64_t to = tc_top_k_start(&p, blockIdx.x, p.k);
    for (int i = (int)threadIdx.x; i < p.k; i += (int)blockDim.x) {
        const int64_t source = from + entries[i].index * p.stride, target = to + i * p.stride;
        if (p.type == TERCEL_FLOAT64)
            values.as<double>(target) = x.as<double>(source);
        else
            values.store(target, x.integer(source));
        if (p.indices) p.indices[target] = entries[i].index;
    }
}

} // namespace

size_t tc_sorting_bytes(const tc_top_k_problem *p) {
    return (size_t)p->lanes * p->length * sizeof(entry);
}

cudaError_t tc_launch_sorting_top_k(const tc_top_k_problem *p, void *workspace,
                                    cudaStream_t stream) {
    const unsigned threads = (unsigned)TC_MIN(tc_round_up(p->length, TC_WARP_SIZE), MOST_THREADS);
    return tc_launch(sort_lanes, {(unsigned)p->lanes, threads}, stream, *p,
                     static_cast<entry *>(workspace));
}
