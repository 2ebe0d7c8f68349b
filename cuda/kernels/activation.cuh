/* The opcodes on a few floats at once, and the epilogue that ends a convolution or a product. */
#pragma once

#include "cuda/kernels/walk.cuh"

/* NaN passes through all three. */
__device__ inline float tc_clamp(float x, float low, float high) {
    x = x < low ? low : x;
    return x > high ? high : x;
}

__device__ inline float tc_maximum(float a, float b) {
    return a > b || isnan(a) ? a : b;
}

__device__ inline float tc_minimum(float a, float b) {
    return a < b || isnan(a) ? a : b;
}

/* Never of e^-x for a negative x, which overflows while the result is still a subnormal number. */
__device__ inline float tc_sigmoid(float x) {
    const float small = expf(-fabsf(x));
    return (x < 0 ? small : 1) / (1 + small);
}

/* Long enough that one copy of the code should serve every lane. */
static __device__ __attribute__((noinline, unused)) float tc_smooth_activation(tc_opcode code,
                                                                               float x) {
    if (code == TC_TANH) return tanhf(x);
    if (code == TC_GELU) return 0.5f * x * erfcf(-0.70710678f * x);
    /* (1 + tanh u) / 2 is the sigmoid of 2u, which does not cancel for a negative u. */
    return x * tc_sigmoid(1.59576912f * fmaf(0.044715f * x * x, x, x));
}

template <int N, typename Function>
__device__ inline void tc_map(float (&values)[N], Function function) {
    TC_UNROLL
    for (int lane = 0; lane < N; lane++) values[lane] = function(values[lane]);
}

/* For TC_CUDA_ACTIVATIONS. */
template <int N> __device__ inline void tc_activate_lanes(tc_activation activation, float (&v)[N]) {
    const float alpha = activation.alpha, beta = activation.beta;
    const auto ramp = [=](float x) { return tc_clamp(fmaf(alpha, x, beta), 0, 1); };
    switch (activation.code) {
    case TC_COPY: break;
    case TC_CLAMP: tc_map(v, [=](float x) { return tc_clamp(x, alpha, beta); }); break;
    case TC_LEAKY_RELU: tc_map(v, [=](float x) { return x < 0 ? alpha * x : x; }); break;
    case TC_SIGMOID: tc_map(v, [](float x) { return tc_sigmoid(x); }); break;
    case TC_SILU: tc_map(v, [](float x) { return __fdividef(x, 1 + __expf(-x)); }); break;
    case TC_HARD_SIGMOID: tc_map(v, ramp); break;
    case TC_HARD_SWISH: tc_map(v, [=](float x) { return x * ramp(x); }); break;
    default: tc_map(v, [=](float x) { return tc_smooth_activation(activation.code, x); });
    }
}

/* Rows of float32 or float16. The whole grid takes the same branch, and one kernel serves both. */
struct tc_float_rows {
    void *data;
    int64_t pitch;
    int is_half;

    template <int N> __device__ void load(int64_t row, int64_t channel, float (&values)[N]) const {
        if (is_half)
            tc_load_floats(static_cast<const __half *>(data) + row * pitch + channel, values);
        else
            tc_load_floats(static_cast<const float *>(data) + row * pitch + channel, values);
    }

    template <int N>
    __device__ void store(int64_t row, int64_t channel, const float (&values)[N],
                          int *overflow) const {
        if (!is_half)
            return tc_store_floats(static_cast<float *>(data) + row * pitch + channel, values);
        tc_watch_range(values, overflow);
        tc_store_floats(static_cast<__half *>(data) + row * pitch + channel, values);
    }
};

inline tc_float_rows tc_float_rows_of(const tc_tensor *tensor) {
    if (!tensor) return {};
    return {tensor->data, tc_pitch(tensor), tensor->type == TERCEL_FLOAT16};
}

/* Turns sums into outputs, and stores them. */
struct tc_finisher {
    tc_float_rows y, residual;
    const float *bias;
    int *overflow;
    tc_epilogue epilogue;

    template <int N> __device__ void store(float (&sums)[N], int64_t row, int64_t channel) const {
        finish(sums, row, channel);
        y.store(row, channel, sums, overflow);
    }

    template <int N>
    __device__ void finish(float (&sums)[N], int64_t residual_row, int64_t channel) const {
        float shortcut[N] = {};
        if (residual.data) residual.load(residual_row, channel, shortcut);
        if (bias) {
            float offsets[N];
            tc_load_floats(bias + channel, offsets);
            add(sums, offsets);
        }
        if (residual.data && !epilogue.residual_last) add(sums, shortcut);
        tc_activate_lanes(epilogue.activation, sums);
        if (epilogue.rescales)
            tc_map(sums, [&](float x) { return x * epilogue.gain + epilogue.offset; });
        if (residual.data && epilogue.residual_last) add(sums, shortcut);
    }

    template <int N> __device__ static void add(float (&sums)[N], const float (&terms)[N]) {
        for (int lane = 0; lane < N; lane++) sums[lane] += terms[lane];
    }
};

inline tc_finisher tc_finisher_for(const tc_epilogue_operands *finish, const tc_tensor *y) {
    return {tc_float_rows_of(y), tc_float_rows_of(finish->residual), finish->bias, finish->overflow,
            finish->epilogue};
}

inline bool tc_finish_has_vectors(const tc_epilogue_operands *finish, const tc_tensor *y,
                                  int lanes) {
    return tc_rows_have_vectors(y, lanes) &&
           (!finish->residual || tc_rows_have_vectors(finish->residual, lanes)) &&
           tc_is_aligned(finish->bias, 16);
}
