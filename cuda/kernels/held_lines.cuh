/* Lines so short that a team can keep one in its registers, and so read it only once.
 *
 * Each thread holds 8 elements as vectors of N. With N = 4 and a team of two, a line is dealt out
 *
 *     element    0 1 2 3   4 5 6 7   8 9 10 11   12 13 14 15
 *     member     0         1         0           1
 *     slot       0 1 2 3   0 1 2 3   4 5 6  7    4  5  6  7      */
#pragma once

#include "cuda/kernels/lines.cuh"

#include <type_traits>

constexpr int TC_HELD = 8;

/* For lines that tc_can_hold_lines() has accepted. */
inline tc_lines tc_held_lines_for(const tc_shape *shape, int axis) {
    tc_lines lines = tc_lines_for(shape, axis, axis + 1);
    lines.team = 1;
    while (lines.team < TC_BLOCK_SIZE && lines.team * TC_HELD < lines.length) lines.team *= 2;
    lines.spacing = lines.inner.value > 1 ? TC_BLOCK_SIZE / lines.team : 1;
    return lines;
}

/* Calls `launch` with a value of the float type, and with the widest N that the lines allow. */
template <typename Launch>
cudaError_t tc_with_held_vectors(const tc_lines &lines, tercel_type type, Launch launch) {
    return tc_with_float(type, [&](auto element) {
        constexpr int WIDEST = 16 / sizeof element;
        if (lines.inner.value > 1 || lines.length % 4 != 0)
            return launch(element, std::integral_constant<int, 1>());
        if (lines.length % WIDEST != 0) return launch(element, std::integral_constant<int, 4>());
        return launch(element, std::integral_constant<int, WIDEST>());
    });
}

/* One thread's elements of a line. `stride` is between elements, and is 1 unless N is. */
template <int N> struct tc_held_part {
    int first, step, length;

    __device__ tc_held_part(const tc_lines &lines, const tc_line &line)
        : first(line.member * N), step(lines.team * N), length((int)line.length) {}

    __device__ int element(int slot) const {
        return first + slot / N * step;
    }

    __device__ bool has(int slot) const {
        return element(slot) < length;
    }

    /* All loads are under way before the first is waited for. Spare slots get `fill`. */
    template <typename T>
    __device__ void load(const T *line, int64_t stride, float fill,
                         float (&values)[TC_HELD]) const {
        tc_vector<T, N> vectors[TC_HELD / N];
        line += first * stride;
        TC_UNROLL
        for (int i = 0; i < TC_HELD / N; i++) {
            for (T &lane : vectors[i].lanes) lane = tc_from_float<T>(fill);
            if (has(i * N)) vectors[i] = tc_load_vector<N>(line + i * (step * stride));
        }
        TC_UNROLL
        for (int slot = 0; slot < TC_HELD; slot++)
            values[slot] = tc_to_float(vectors[slot / N].lanes[slot % N]);
    }

    template <typename T>
    __device__ void store(T *line, int64_t stride, const float (&values)[TC_HELD]) const {
        line += first * stride;
        TC_UNROLL
        for (int i = 0; i < TC_HELD / N; i++) {
            float vector[N];
            for (int lane = 0; lane < N; lane++) vector[lane] = values[i * N + lane];
            if (has(i * N)) tc_store_floats(line + i * (step * stride), vector);
        }
    }
};
