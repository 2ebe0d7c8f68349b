/* Activations, on a few floats at once. */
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

/* Five instructions. __expf() and __fdividef() take twice as many, to care for subnormal numbers
 * that change nothing here. */
__device__ inline float tc_silu(float x) {
#ifdef __CUDA_ARCH__
    float power, share;
    asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(-1.44269504f * x));
    asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(share) : "f"(1 + power));
    return x * share;
#else
    return x / (1 + expf(-x));
#endif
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
    case TC_SILU: tc_map(v, [](float x) { return tc_silu(x); }); break;
    case TC_HARD_SIGMOID: tc_map(v, ramp); break;
    case TC_HARD_SWISH: tc_map(v, [=](float x) { return x * ramp(x); }); break;
    default: tc_map(v, [=](float x) { return tc_smooth_activation(activation.code, x); });
    }
}
