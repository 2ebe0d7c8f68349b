/* Operands with a tc_head_layout, for attention and for deformable attention. */
#pragma once

#include "cuda/kernels/attention.h"
#include "cuda/kernels/elements.cuh"

/* Float32 or float16. The whole grid takes the same branch, and one kernel serves both. */
struct tc_head_operand {
    void *data;
    int is_half;
    tc_head_layout layout;

    __device__ int start(int batch, int head, int token) const {
        return layout.offset + batch * layout.batch + head * layout.head + token * layout.token;
    }

    /* A load in two halves, so that several can be under way before any has to be waited for. */
    __device__ unsigned fetch(int index) const {
        return is_half ? static_cast<const uint16_t *>(data)[index]
                       : __float_as_uint(static_cast<const float *>(data)[index]);
    }

    __device__ float decode(unsigned bits) const {
        return is_half ? __half2float(__half_raw{(uint16_t)bits}) : __uint_as_float(bits);
    }

    /* For an output, in which every run of N neighbouring elements is aligned. */
    template <int N> __device__ void store(int start, int element, const float (&values)[N]) const {
        if (is_half)
            store_in(static_cast<__half *>(data) + (start + element * layout.element), values);
        else
            store_in(static_cast<float *>(data) + (start + element * layout.element), values);
    }

    template <typename T, int N>
    __device__ void store_in(T *first, const float (&values)[N]) const {
        if (layout.element == 1) return tc_store_floats(first, values);
        TC_UNROLL
        for (int i = 0; i < N; i++) first[i * layout.element] = tc_from_float<T>(values[i]);
    }
};

inline tc_head_operand tc_head_operand_of(const tc_tensor *tensor, tc_head_layout layout) {
    if (!tensor) return {};
    return {tensor->data, tensor->type == TERCEL_FLOAT16, layout};
}
