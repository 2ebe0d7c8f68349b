/* Work along an axis. A tensor is seen as [outer, length, inner], and each of its outer * inner
 * lines is shared by a team of threads in one block. */
#pragma once

#include "cuda/kernels/packed.cuh"
#include "cuda/kernels/walk.cuh"

/* Enough threads to keep the largest GPUs busy. */
constexpr int64_t TC_BUSY_THREADS = 1 << 17;

/* One thread's part: elements member, member + team, ... of a line. */
struct tc_line {
    int64_t number, outer, inner;
    int64_t start, step; /* element k lies at start + k * step */
    int64_t length;      /* 0 past the last line: such a thread must still meet the barriers */
    int member;

    __device__ int64_t at(int64_t k) const {
        return start + k * step;
    }
};

template <typename V> __device__ V tc_exchange(V value, int distance) {
    return __shfl_xor_sync(TC_FULL_WARP, value, distance);
}

template <int N> __device__ tc_packed<float, N> tc_exchange(tc_packed<float, N> v, int distance) {
    for (unsigned &word : v.words.lanes) word = tc_exchange(word, distance);
    return v;
}

/* Teammates are `spacing` apart in the block, so that a warp always reads adjacent elements: along
 * the line when that is contiguous, and across lines otherwise. Both are powers of two. */
struct tc_lines {
    int64_t count, length;
    tc_divisor inner;
    int team, spacing;

    tc_grid grid() const {
        return tc_grid_for(count * team);
    }

    /* A few long lines, as in the global pooling of one image, are best reduced in so many parts.
     */
    int64_t parts() const {
        const int64_t each = length / team;
        return each < 64 ? 1 : TC_MAX(TC_MIN(each / 8, TC_BUSY_THREADS / (count * team)), 1);
    }

    __device__ tc_line mine() const {
        const int thread = (int)threadIdx.x;
        const int team_bits = __popc(team - 1), spacing_bits = __popc(spacing - 1);
        tc_line line;
        line.member = (thread >> spacing_bits) & (team - 1);
        line.number = (int64_t)blockIdx.x * (TC_BLOCK_SIZE >> team_bits) +
                      (spacing == 1 ? thread >> team_bits : thread & (spacing - 1));
        line.outer = line.number;
        line.inner = inner.split(line.outer);
        line.step = inner.value;
        line.start = line.outer * length * line.step + line.inner;
        line.length = line.number < count ? length : 0;
        return line;
    }

    /* Gives each thread the combination of its team's values. The whole block must call it. */
    template <typename V, typename Combine> __device__ V reduce(V value, Combine combine) const {
        __shared__ V values[TC_BLOCK_SIZE];
        const int end = spacing * team;
        int distance = spacing;
        if (spacing == 1 && team >= TC_WARP_SIZE) { /* the usual case, without a loop's overhead */
            TC_UNROLL
            for (distance = 1; distance < TC_WARP_SIZE; distance *= 2)
                value = combine(value, tc_exchange(value, distance));
        } else {
            TC_KEEP_LOOP
            for (const int stop = TC_MIN(end, TC_WARP_SIZE); distance < stop; distance *= 2)
                value = combine(value, tc_exchange(value, distance));
        }
        if (distance >= end) return value;
        values[threadIdx.x] = value;
        __syncthreads();
        const int first = ((int)threadIdx.x & -end) + ((int)threadIdx.x & (distance - 1));
        value = values[first];
        TC_KEEP_LOOP
        for (int k = distance; k < end; k += distance) value = combine(value, values[first + k]);
        __syncthreads();
        return value;
    }

    __device__ float sum(float value) const {
        return reduce(value, [](float a, float b) { return a + b; });
    }
};

/* The lines along the axes [first, end). */
inline tc_lines tc_lines_for(const tc_shape *shape, int first, int end) {
    const int64_t inner = tc_shape_span(shape, end, shape->rank);
    tc_lines lines = {tc_shape_span(shape, 0, first) * inner, tc_shape_span(shape, first, end),
                      tc_divisor_for(inner), 1, 1};
    const int largest = inner == 1 ? TC_BLOCK_SIZE : TC_WARP_SIZE;
    const int coalescing = inner == 1 ? TC_WARP_SIZE : 1;
    while (lines.team < largest && lines.length >= 4 * lines.team &&
           (lines.team < coalescing || lines.count * lines.team < TC_BUSY_THREADS))
        lines.team *= 2;
    if (inner > 1) lines.spacing = TC_BLOCK_SIZE / lines.team;
    return lines;
}
