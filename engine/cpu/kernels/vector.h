/* Vectors of floats, as wide as the instruction set being compiled for. The arithmetic operators
 * and comparisons work on them directly, with scalars too. No load or store needs alignment. */
#pragma once

#include <stdint.h>
#include <string.h>

#if defined(__AVX2__)
#include <immintrin.h>
#elif defined(__SSE2__)
#include <emmintrin.h>
#elif defined(TC_NEON)
#include <arm_neon.h>
#endif

/* TC_LANES may be given for the portable code, to try another instruction set's tiling anywhere. */
#if defined(__AVX512F__)
#define TC_LANES 16
#define TC_X86(name) _mm512_##name
#elif defined(__AVX2__)
#define TC_LANES 8
#define TC_X86(name) _mm256_##name
#elif !defined(TC_LANES)
#define TC_LANES 4
#if defined(__SSE2__)
#define TC_X86(name) _mm_##name
#endif
#endif

#if defined(__AVX512F__) || defined(TC_NEON)
#define TC_REGISTERS 32
#else
#define TC_REGISTERS 16
#endif

#define TC_INLINE static inline __attribute__((always_inline))
#define TC_UNROLL _Pragma("GCC unroll 32")
/* An unrolled loop over a tile's rows or vectors. Further arguments are done after each turn. */
#define TC_FOR(i, count, ...) TC_UNROLL for (int i = 0; i < (count); i++, ##__VA_ARGS__)

/* The listed lanes of `a` and then `b`, as many as each has. Clang has only the first spelling, and
 * GCC before version 12 only the second. */
#if defined(__clang__)
#define TC_SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define TC_SHUFFLE(a, b, ...)                                                                      \
    __builtin_shuffle(a, b, (int32_t __attribute__((vector_size(sizeof(a))))){__VA_ARGS__})
#endif

typedef float tc_vec __attribute__((vector_size(4 * TC_LANES)));
/* Integers, and the result of a comparison: all ones where it holds. */
typedef int32_t tc_ivec __attribute__((vector_size(4 * TC_LANES)));
typedef uint32_t tc_uvec __attribute__((vector_size(4 * TC_LANES))); /* which may wrap around */
typedef float tc_unaligned_vec __attribute__((vector_size(4 * TC_LANES), aligned(4), may_alias));

TC_INLINE tc_vec tc_splat(float value) {
    return value - (tc_vec){0};
}

TC_INLINE tc_vec tc_load(const float *source) {
    return *(const tc_unaligned_vec *)source;
}

TC_INLINE void tc_store(float *target, tc_vec value) {
    *(tc_unaligned_vec *)target = value;
}

TC_INLINE tc_ivec tc_lane_numbers(void) {
    static const int32_t numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    tc_ivec lanes;
    memcpy(&lanes, numbers, sizeof lanes);
    return lanes;
}

/* The first `count` lanes, which may be more than there are; the rest are zero and not touched. */
TC_INLINE tc_vec tc_load_some(const float *source, int64_t count) {
    if (count >= TC_LANES) return tc_load(source);
#if defined(__AVX512F__)
    return _mm512_maskz_loadu_ps((__mmask16)((1U << count) - 1), source);
#elif defined(__AVX2__)
    return _mm256_maskload_ps(source, (__m256i)(tc_lane_numbers() < (int32_t)count));
#elif defined(TC_NEON)
    tc_vec value = {0};
    if (count >= 2) value = vcombine_f32(vld1_f32(source), vdup_n_f32(0));
    if (count == 3) value[2] = source[2];
    if (count == 1) value[0] = source[0];
    return value;
#else
    tc_vec value = {0};
    for (int i = 0; i < count; i++) value[i] = source[i];
    return value;
#endif
}

/* The same from floats that lie `stride` apart. */
TC_INLINE tc_vec tc_load_strided(const float *source, int64_t stride, int64_t count) {
    tc_vec value = {0};
    if (count >= TC_LANES) {
        TC_FOR (i, TC_LANES) value[i] = source[i * stride];
    } else {
        for (int i = 0; i < count; i++) value[i] = source[i * stride];
    }
    return value;
}

TC_INLINE void tc_store_some(float *target, tc_vec value, int64_t count) {
    if (count >= TC_LANES) {
        tc_store(target, value);
        return;
    }
#if defined(__AVX512F__)
    _mm512_mask_storeu_ps(target, (__mmask16)((1U << count) - 1), value);
#elif defined(__AVX2__)
    /* In pieces, because a masked store takes some forty cycles on AMD. */
    __m128 part = _mm256_castps256_ps128(value);
    if (count & 4) {
        _mm_storeu_ps(target, part);
        part = _mm256_extractf128_ps(value, 1);
        target += 4;
    }
    if (count & 2) {
        _mm_storeu_si64(target, _mm_castps_si128(part));
        part = _mm_movehl_ps(part, part);
        target += 2;
    }
    if (count & 1) _mm_store_ss(target, part);
#elif defined(TC_NEON)
    if (count >= 2) vst1_f32(target, vget_low_f32(value));
    if (count == 3) target[2] = value[2];
    if (count == 1) target[0] = value[0];
#else
    for (int i = 0; i < count; i++) target[i] = value[i];
#endif
}

/* For the short rows of images, where calling memcpy costs more than the copy. */
TC_INLINE void tc_copy_floats(float *target, const float *source, int64_t count) {
    if (count < TC_LANES) {
        tc_store_some(target, tc_load_some(source, count), count);
        return;
    }
    for (int64_t i = 0; i < count - TC_LANES; i += TC_LANES)
        tc_store(target + i, tc_load(source + i));
    tc_store(target + count - TC_LANES, tc_load(source + count - TC_LANES));
}

/* a * b + c, rounded once where the hardware can. */
TC_INLINE tc_vec tc_fma(tc_vec a, tc_vec b, tc_vec c) {
#if defined(__FMA__)
    return TC_X86(fmadd_ps)(a, b, c);
#elif defined(TC_NEON)
    return vfmaq_f32(c, a, b);
#elif defined(__FP_FAST_FMAF) || defined(__ARM_FEATURE_FMA)
    TC_FOR (i, TC_LANES) c[i] = __builtin_fmaf(a[i], b[i], c[i]);
    return c;
#else
    return a * b + c;
#endif
}

/* sum + a * b, for tiles that fill the registers. In assembly, because GCC would otherwise rotate
 * the sums through them and spill some. */
TC_INLINE tc_vec tc_accumulate(tc_vec sum, tc_vec a, tc_vec b) {
#if defined(__FMA__) && defined(TC_X86)
    __asm__ volatile("vfmadd231ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
#else
    return tc_fma(a, b, sum);
#endif
}

TC_INLINE tc_vec tc_select(tc_ivec condition, tc_vec yes, tc_vec no) {
#if defined(__AVX2__) && !defined(__AVX512F__)
    return _mm256_blendv_ps(no, yes, (tc_vec)condition);
#elif defined(TC_NEON)
    return vbslq_f32((uint32x4_t)condition, yes, no);
#else
    return (tc_vec)((condition & (tc_ivec)yes) | (~condition & (tc_ivec)no));
#endif
}

/* Lane i of the result is lane order[i] of `value`. */
TC_INLINE tc_vec tc_permute(tc_vec value, tc_ivec order) {
#if defined(__AVX512F__)
    return _mm512_permutexvar_ps((__m512i)order, value);
#elif defined(__AVX2__)
    return _mm256_permutevar8x32_ps(value, (__m256i)order);
#elif defined(TC_NEON)
    return (tc_vec)vqtbl1q_u8((uint8x16_t)value,
                              (uint8x16_t)((tc_uvec)order * 0x04040404 + 0x03020100));
#else
    tc_vec result = {0};
    for (int i = 0; i < TC_LANES; i++) result[i] = value[order[i]];
    return result;
#endif
}

/* These two give `b` when either is NaN. */
TC_INLINE tc_vec tc_min(tc_vec a, tc_vec b) {
#if defined(TC_X86)
    return TC_X86(min_ps)(a, b);
#else
    return tc_select(a < b, a, b);
#endif
}

TC_INLINE tc_vec tc_max(tc_vec a, tc_vec b) {
#if defined(TC_X86)
    return TC_X86(max_ps)(a, b);
#else
    return tc_select(a > b, a, b);
#endif
}

/* For a bound that is no NaN. A NaN in `x` stays, and a zero may take the bound's sign. */
TC_INLINE tc_vec tc_at_least(tc_vec x, float low) {
#if defined(TC_NEON)
    return vmaxq_f32(x, tc_splat(low));
#else
    return tc_max(tc_splat(low), x);
#endif
}

TC_INLINE tc_vec tc_at_most(tc_vec x, float high) {
#if defined(TC_NEON)
    return vminq_f32(x, tc_splat(high));
#else
    return tc_min(tc_splat(high), x);
#endif
}

/* Bit i is set where lane i of a comparison holds. */
TC_INLINE unsigned tc_lane_bits(tc_ivec condition) {
#if defined(__AVX512F__)
    return _mm512_movepi32_mask((__m512i)condition);
#elif defined(TC_X86)
    return (unsigned)TC_X86(movemask_ps)((tc_vec)condition);
#elif defined(TC_NEON)
    return vaddvq_u32((uint32x4_t)(condition & (tc_ivec){1, 2, 4, 8}));
#else
    unsigned bits = 0;
    for (int i = 0; i < TC_LANES; i++) bits |= (unsigned)(condition[i] != 0) << i;
    return bits;
#endif
}
