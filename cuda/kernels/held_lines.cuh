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

/* Calls `launch` with a value of the float type, and with the widest N that divides `length`. */
template <typename Launch>
cudaError_t tc_with_float_vectors(tercel_type type, int64_t length, Launch launch) {
    return tc_with_float(type, [&](auto element) {
        constexpr int WIDEST = 16 / sizeof element;
        if (length % 4 != 0) return launch(element, std::integral_constant<int, 1>());
        if (length % WIDEST != 0) return launch(element, std::integral_constant<int, 4>());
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

    /* In bytes and unsigned, this is a single multiply-add. */
    template <typename T> __device__ T *address(T *line, int stride, int slot) const {
        using byte = std::conditional_t<std::is_const_v<T>, const char, char>;
        const unsigned bytes = (unsigned)stride * (unsigned)sizeof(T);
        return reinterpret_cast<T *>(reinterpret_cast<byte *>(line) +
                                     (size_t)(unsigned)element(slot) * bytes);
    }

    /* All loads are under way before the first is waited for. Spare slots get `fill`. */
    template <typename T>
    __device__ void load(const T *line, int stride, float fill, float (&values)[TC_HELD]) const {
        tc_packed<T, N> vectors[TC_HELD / N];
        TC_UNROLL
        for (int i = 0; i < TC_HELD / N; i++) {
            vectors[i].fill(fill);
            if (has(i * N)) vectors[i].load(address(line, stride, i * N));
        }
        TC_UNROLL
        for (int slot = 0; slot < TC_HELD; slot++) values[slot] = vectors[slot / N][slot % N];
    }

    template <typename T>
    __device__ void store(T *line, int stride, const float (&values)[TC_HELD]) const {
        TC_UNROLL
        for (int i = 0; i < TC_HELD / N; i++) {
            tc_vector<T, N> vector;
            for (int lane = 0; lane < N; lane++)
                vector.lanes[lane] = tc_from_float<T>(values[i * N + lane]);
            if (has(i * N)) tc_store_vector(address(line, stride, i * N), vector);
        }
    }
};
