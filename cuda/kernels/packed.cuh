/* N floats or halves in registers, as they lie in memory. Nothing waits for a load until a lane is
 * asked for. They are kept as words, because nvcc takes a tc_vector of halves apart and together
 * again wherever its load is conditional. */
#pragma once

#include "cuda/kernels/elements.cuh"

template <typename To, typename From> __device__ To tc_bits_as(const From &from) {
    static_assert(sizeof(To) == sizeof(From));
    To to;
    memcpy(static_cast<void *>(&to), static_cast<const void *>(&from), sizeof to);
    return to;
}

template <typename T, int N> struct tc_packed {
    static constexpr bool IS_HALF = sizeof(T) == sizeof(__half);
    using words_type = tc_vector<unsigned, IS_HALF ? (N + 1) / 2 : N>;
    words_type words;

    __device__ void fill(float value) {
        for (unsigned &word : words.lanes)
            word = IS_HALF ? tc_bits_as<unsigned>(__float2half2_rn(value)) : __float_as_uint(value);
    }

    __device__ void load(const T *source) {
        if constexpr (IS_HALF && N == 1)
            words.lanes[0] = __half_as_ushort(*source);
        else
            words = *reinterpret_cast<const words_type *>(source);
    }

    __device__ float operator[](int lane) const {
        if constexpr (IS_HALF) {
            const __half2 pair = tc_bits_as<__half2>(words.lanes[lane / 2]);
            return lane % 2 ? __high2float(pair) : __low2float(pair);
        } else {
            return __uint_as_float(words.lanes[lane]);
        }
    }
};
