/* Transcendental functions on vectors, to about one part in a million. The polynomials are minimax
 * fits of the relative error over the stated ranges. NaN passes through all of them. */
#pragma once

#include "engine/cpu/kernels/vector.h"

#include <math.h>

/* Adding this pushes a float's fraction out, and leaves the integer in its low bits. */
#define TC_ROUNDER 0x1.8p23F

/* Coefficients from the highest power down. */
TC_INLINE tc_vec tc_horner(tc_vec x, const float *coefficients, int count) {
    tc_vec sum = tc_splat(coefficients[0]);
    TC_UNROLL for (int i = 1; i < count; i++) sum = tc_fma(sum, x, tc_splat(coefficients[i]));
    return sum;
}
#define TC_POLYNOMIAL(x, ...)                                                                      \
    tc_horner((x), (const float[]){__VA_ARGS__},                                                   \
              sizeof((const float[]){__VA_ARGS__}) / sizeof(float))

TC_INLINE tc_vec tc_abs(tc_vec x) {
    return (tc_vec)((tc_ivec)x & INT32_MAX);
}

TC_INLINE tc_ivec tc_is_nan(tc_vec x) {
    return (tc_ivec)tc_abs(x) > (tc_ivec)tc_splat(INFINITY);
}

/* `magnitude` is not negative. */
TC_INLINE tc_vec tc_with_sign_of(tc_vec magnitude, tc_vec x) {
    return (tc_vec)((tc_ivec)magnitude | ((tc_ivec)x & INT32_MIN));
}

TC_INLINE tc_vec tc_clamp(tc_vec x, float low, float high) {
    return tc_at_most(tc_at_least(x, low), high);
}

TC_INLINE tc_vec tc_sqrt(tc_vec x) {
#if defined(TC_X86)
    return TC_X86(sqrt_ps)(x);
#elif defined(TC_NEON)
    return vsqrtq_f32(x);
#else
    for (int i = 0; i < TC_LANES; i++) x[i] = sqrtf(x[i]);
    return x;
#endif
}

TC_INLINE tc_vec tc_round(tc_vec x) {
#if defined(TC_NEON)
    return vrndnq_f32(x);
#else
    const tc_vec size = tc_abs(x);
    return tc_select(size < 0x1p23F, tc_with_sign_of((size + 0x1p23F) - 0x1p23F, x), x);
#endif
}

/* 2^n, from n + TC_ROUNDER + 127. */
TC_INLINE tc_vec tc_power_of_two(tc_vec shifted) {
    return (tc_vec)((tc_uvec)shifted << 23);
}

/* As 2^n e^r. Accurate from -87.3 to 88.3; 0 below that and infinity above. */
TC_INLINE tc_vec tc_exp_nearly_everywhere(tc_vec x) {
    x = tc_clamp(x, -88, 88.7F);
    const tc_vec shifted = tc_fma(x, tc_splat((float)M_LOG2E), tc_splat(TC_ROUNDER + 127));
    const tc_vec n = shifted - (TC_ROUNDER + 127);
    /* ln 2 in two parts, the first short enough for its product to be exact. */
    const tc_vec r = tc_fma(n, tc_splat(2.12194440e-4F), tc_fma(n, tc_splat(-0.693359375F), x));
    return tc_power_of_two(shifted) * TC_POLYNOMIAL(r, 8.290320047e-03F, 4.189799800e-02F,
                                                    1.666763657e-01F, 4.999914903e-01F,
                                                    9.999997070e-01F, 1.0F);
}

/* Down to the last subnormal number. The shift is exact wherever the result is not 0. */
TC_INLINE tc_vec tc_exp_of_negative(tc_vec x) {
    const tc_ivec small = x < -64;
    const tc_vec y = tc_exp_nearly_everywhere(tc_select(small, x + 32, x));
    return tc_select(small, y * 1.266416555e-14F, y); /* e^-32 */
}

/* Also right up to where float32 overflows. */
TC_INLINE tc_vec tc_exp(tc_vec x) {
    const tc_ivec large = x > 64;
    const tc_vec y = tc_exp_of_negative(tc_select(large, x - 1, x));
    return tc_select(large, y * (float)M_E, y);
}

/* Near 0, where e^x - 1 would cancel, by its series. */
TC_INLINE tc_vec tc_expm1(tc_vec x) {
    const tc_vec near = x * TC_POLYNOMIAL(x, 1.0F / 720, 1.0F / 120, 1.0F / 24, 1.0F / 6, 0.5F, 1);
    return tc_select(tc_abs(x) < 0.3F, near, tc_exp(tc_max(tc_splat(-32), x)) - 1);
}

/* Below this, tc_logistic() is about to give 0, and the sigmoid is e^x to the last bit. */
#define TC_LOGISTIC_TAIL (-80.0F)

/* numerator / (1 + e^-x): the sigmoid, or SiLU. It is the commonest of these by far, so it works in
 * base 2, which saves steps and loses accuracy only where the result is tiny. */
TC_INLINE tc_vec tc_logistic(tc_vec numerator, tc_vec x) {
    const tc_vec bounded = tc_clamp(x, -88.7F, 88), factor = tc_splat((float)-M_LOG2E);
    const tc_vec shifted = tc_fma(bounded, factor, tc_splat(TC_ROUNDER + 127));
    const tc_vec r = tc_fma(bounded, factor, (TC_ROUNDER + 127) - shifted);
    const tc_vec fraction = TC_POLYNOMIAL(r, 1.326474611e-03F, 9.671520395e-03F, 5.550733770e-02F,
                                          2.402224197e-01F, 6.931469775e-01F, 1.0F);
    return numerator / tc_fma(fraction, tc_power_of_two(shifted), tc_splat(1));
}

TC_INLINE tc_vec tc_tanh(tc_vec x) {
    const tc_vec size = tc_abs(x);
    const tc_vec far = 1 - 2 / (tc_exp_nearly_everywhere(size + size) + 1);
    const tc_vec near = x * TC_POLYNOMIAL(x * x, -4.755317630e-02F, 1.327096836e-01F,
                                          -3.333136207e-01F, 9.999999019e-01F);
    return tc_select(size < 0.4F, near, tc_with_sign_of(far, x));
}

/* For z >= 0; fitted up to 4.5, past which it is below 2e-10. */
TC_INLINE tc_vec tc_erfc_of_positive(tc_vec z) {
    const tc_vec t = 1 / tc_fma(z, tc_splat(0.4F), tc_splat(1));
    return t * tc_exp_nearly_everywhere(-z * z) *
           TC_POLYNOMIAL(t, -4.844094532e-02F, 6.919284410e-03F, 3.475530480e-01F,
                         -4.239693217e-02F, 3.052218463e-01F, 2.034345808e-01F, 2.277083754e-01F);
}

TC_INLINE tc_vec tc_erf(tc_vec x) {
    const tc_vec size = tc_abs(x);
    const tc_vec near = x * TC_POLYNOMIAL(x * x, -2.438914349e-02F, 1.124562403e-01F,
                                          -3.761073367e-01F, 1.128379017e+00F);
    return tc_select(size < 0.5F, near, tc_with_sign_of(1 - tc_erfc_of_positive(size), x));
}

TC_INLINE tc_vec tc_gelu(tc_vec x) {
    const tc_vec tail = 0.5F * tc_erfc_of_positive(tc_abs(x) * (float)M_SQRT1_2);
    return x * tc_select(x < 0, tail, 1 - tail);
}

TC_INLINE float tc_sum_lanes(tc_vec x) {
    TC_UNROLL for (int half = TC_LANES / 2; half > 0; half /= 2) TC_FOR (i, half) x[i] +=
        x[i + half];
    return x[0];
}
