/* Reading and writing elements in kernels: float16 and float32 alike as float, singly or as
 * vectors, and reporting an index that is out of range. */
#pragma once

#include "cuda/kernels/fault.h"
#include "cuda/kernels/launch.cuh"

#include <string.h>

/* Before a loop: unrolling keeps its arrays in registers, and not unrolling keeps the code
 * small. */
#ifdef __CUDACC__
#define TC_UNROLL _Pragma("unroll")
#define TC_KEEP_LOOP _Pragma("unroll 1")
#else
#define TC_UNROLL
#define TC_KEEP_LOOP
#endif

template <typename T> __device__ inline float tc_to_float(T value) {
    return (float)value;
}

__device__ inline float tc_to_float(__half value) {
    return __half2float(value);
}

template <typename T> __device__ inline T tc_from_float(float value) {
    return value;
}

template <> __device__ inline __half tc_from_float<__half>(float value) {
    return __float2half_rn(value);
}

/* N elements that move as one load or store, or as several of 16 bytes. */
template <typename T, int N> struct alignas(sizeof(T) * N < 16 ? sizeof(T) * N : 16) tc_vector {
    T lanes[N];
};

template <typename Word, typename Vector>
__device__ inline void tc_store_words(void *target, const Vector &vector) {
    Word words[sizeof vector / sizeof(Word)];
    memcpy(words, &vector, sizeof vector);
    for (size_t i = 0; i < sizeof vector / sizeof(Word); i++)
        __stwb(static_cast<Word *>(target) + i, words[i]);
}

/* nvcc often splits a plain assignment into one store for each lane, even of its own vector types.
 * __stwb() is an ordinary store that it cannot split. */
template <typename T, int N>
__device__ inline void tc_store_vector(T *target, const tc_vector<T, N> &vector) {
    if constexpr (sizeof vector % 16 == 0)
        tc_store_words<uint4>(target, vector);
    else if constexpr (sizeof vector == 8)
        tc_store_words<uint2>(target, vector);
    else
        *reinterpret_cast<tc_vector<T, N> *>(target) = vector;
}

/* `source` and `target` are aligned like tc_vector<T, N>. */
template <int N, typename T>
__device__ inline void tc_load_floats(const T *source, float (&values)[N]) {
    const tc_vector<T, N> vector = *reinterpret_cast<const tc_vector<T, N> *>(source);
    for (int lane = 0; lane < N; lane++) values[lane] = tc_to_float(vector.lanes[lane]);
}

template <int N, typename T>
__device__ inline void tc_store_floats(T *target, const float (&values)[N]) {
    tc_vector<T, N> vector;
    for (int lane = 0; lane < N; lane++) vector.lanes[lane] = tc_from_float<T>(values[lane]);
    tc_store_vector(target, vector);
}

/* For values that are about to be rounded to float16: raises the flag, if there is one, when they
 * leave its range. Every kernel that can make a number larger than its inputs calls this. */
template <int N> __device__ inline void tc_watch_range(const float (&values)[N], int *overflow) {
    constexpr float ROUNDS_TO_INFINITY = 65520;
    if (!overflow) return;
    float largest = 0;
    for (int lane = 0; lane < N; lane++) largest = fmaxf(largest, fabsf(values[lane]));
    if (largest >= ROUNDS_TO_INFINITY) *static_cast<volatile int *>(overflow) = 1;
}

inline bool tc_is_aligned(const void *address, size_t bytes) {
    return reinterpret_cast<uintptr_t>(address) % bytes == 0;
}

/* The kernel must still keep inside its buffers: the run goes on until the host next waits. */
__device__ inline void tc_report_fault(tc_fault_word *word, tc_fault fault, int64_t value) {
    const int64_t limit = TC_FAULT_LARGEST_VALUE;
    const int64_t kept = value > limit ? limit : value < -limit ? -limit : value;
    *static_cast<volatile tc_fault_word *>(word) = kept * TC_FAULT_KINDS + fault;
}
