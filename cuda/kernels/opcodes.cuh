/* The arithmetic of elementwise programs, on a few floats at once. Every kernel that interprets
 * opcodes uses this, so that fusing a node does not change its results. */
#pragma once

#include "cuda/kernels/activation.cuh"

/* Out of line, so that one copy of the code serves every lane. */
static __device__ __attribute__((noinline, unused)) float tc_apply_rare(tc_opcode code, float a,
                                                                        float b) {
    switch (code) {
    case TC_SOFTPLUS: return (a > 0 ? a : 0) + log1pf(expf(-fabsf(a)));
    case TC_ERF: return erff(a);
    case TC_EXP: return expf(a);
    case TC_EXPM1: return expm1f(a);
    case TC_HALF_POWER: return sqrtf(a == -INFINITY ? INFINITY : a + 0.0f);
    case TC_LOG: return logf(a);
    case TC_SQRT: return sqrtf(a);
    case TC_RECIPROCAL: return 1 / a;
    case TC_NEGATE: return -a;
    case TC_ABS: return fabsf(a);
    case TC_FLOOR: return floorf(a);
    case TC_CEIL: return ceilf(a);
    case TC_ROUND: return rintf(a);
    case TC_SIN: return sinf(a);
    case TC_COS: return cosf(a);
    default: return b == 2 ? a * a : powf(a, b);
    }
}

template <int N, typename Function>
__device__ inline void tc_combine(float (&a)[N], const float (&b)[N], Function function) {
    TC_UNROLL
    for (int lane = 0; lane < N; lane++) a[lane] = function(a[lane], b[lane]);
}

/* a = operation(a, b). An opcode of one operand ignores `b`. */
template <int N>
__device__ inline void tc_apply(tc_activation operation, float (&a)[N], const float (&b)[N]) {
    if (TC_CUDA_ACTIVATIONS & TC_OPCODE_BIT(operation.code)) return tc_activate_lanes(operation, a);
    switch (operation.code) {
    case TC_ADD: tc_combine(a, b, [](float x, float y) { return x + y; }); break;
    case TC_SUBTRACT: tc_combine(a, b, [](float x, float y) { return x - y; }); break;
    case TC_MULTIPLY: tc_combine(a, b, [](float x, float y) { return x * y; }); break;
    case TC_DIVIDE: tc_combine(a, b, [](float x, float y) { return x / y; }); break;
    case TC_MINIMUM: tc_combine(a, b, [](float x, float y) { return tc_minimum(x, y); }); break;
    case TC_MAXIMUM: tc_combine(a, b, [](float x, float y) { return tc_maximum(x, y); }); break;
    case TC_REPLACE_NAN: tc_map(a, [=](float x) { return isnan(x) ? operation.alpha : x; }); break;
    case TC_AS_INTEGER:
        tc_map(a, [=](float x) { return isnan(x) ? operation.alpha : rintf(x) + 0.0f; });
        break;
    case TC_PRELU: tc_combine(a, b, [](float x, float y) { return x < 0 ? x * y : x; }); break;
    default:
        tc_combine(a, b, [=](float x, float y) { return tc_apply_rare(operation.code, x, y); });
    }
}
