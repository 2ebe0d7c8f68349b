/* Vectors of levels, and the two ways of multiplying them. Both treat a 32-bit lane as a group of
 * numbers and add the group's dot product to the lane of a sum. Neither can saturate, as the
 * tempting vpmaddubsw does.
 *
 * With VNNI a group is four bytes: unsigned levels times signed weights. Without, it is two 16-bit
 * numbers, and the levels are widened beforehand. */
#pragma once

#include "engine/cpu/cpu.h"
#include "engine/cpu/kernels/vector_math.h"
#include "engine/graph/primitives/integer.h"

enum { TC_PAIRS = 2, TC_QUADS = 4 }; /* the numbers in a group */
enum { TC_GROUP_BYTES = 4, TC_VECTOR_BYTES = 4 * TC_LANES };

typedef uint8_t tc_lane_bytes __attribute__((vector_size(TC_LANES)));

/* An exclusive or with this makes levels of the type unsigned, and 128 larger if they were not. */
static inline uint8_t tc_sign_flip(tercel_type type) {
    return type == TERCEL_INT8 ? 0x80 : 0;
}

static inline int tc_group_size(const tc_device *device) {
    return tc_cpu_uses_vnni(device) ? TC_QUADS : TC_PAIRS;
}

/* Puts a weight at `place` in its group. */
static inline void tc_set_weight(int group_size, int32_t *group, int64_t place, int8_t weight) {
    if (group_size == TC_QUADS)
        ((int8_t *)group)[place] = weight;
    else
        memcpy((char *)group + place * sizeof(int16_t), &(int16_t){weight}, sizeof(int16_t));
}

/* In assembly, so that VNNI needs no build of its own, and so that sums stay in their registers. */
TC_INLINE tc_ivec tc_dot(int group_size, tc_ivec sum, tc_ivec levels, tc_ivec weights) {
#if defined(__AVX2__)
#if defined(__AVX512F__)
#define TC_VNNI_ENCODING ""
#else
#define TC_VNNI_ENCODING "%{vex%} "
#endif
    tc_ivec product;
    if (group_size == TC_QUADS)
        __asm__(TC_VNNI_ENCODING "vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(levels), "v"(weights));
    else
        __asm__("vpmaddwd %3, %2, %1; vpaddd %1, %0, %0"
                : "+v"(sum), "=&v"(product)
                : "v"(levels), "v"(weights));
    return sum;
#elif defined(TC_X86)
    (void)group_size;
    return sum + (tc_ivec)_mm_madd_epi16((__m128i)levels, (__m128i)weights);
#else
    (void)group_size;
    return sum +
           ((tc_ivec)((tc_uvec)levels << 16) >> 16) * ((tc_ivec)((tc_uvec)weights << 16) >> 16) +
           (levels >> 16) * (weights >> 16);
#endif
}

TC_INLINE tc_ivec tc_load_integers(const int32_t *source) {
    return (tc_ivec)tc_load((const float *)source);
}

TC_INLINE void tc_store_integers(int32_t *target, tc_ivec value) {
    tc_store((float *)target, (tc_vec)value);
}

/* A byte into each of the first `count` lanes, which may be more than there are. */
TC_INLINE tc_ivec tc_load_levels(const uint8_t *source, int64_t count) {
#if defined(__AVX512F__)
    const __m128i bytes = count >= TC_LANES
                              ? _mm_loadu_si128((const __m128i_u *)source)
                              : _mm_maskz_loadu_epi8((__mmask16)((1U << count) - 1), source);
    return (tc_ivec)_mm512_cvtepu8_epi32(bytes);
#else
    uint8_t some[TC_LANES] = {0};
    for (int i = 0; count < TC_LANES && i < count; i++) some[i] = source[i];
    if (count < TC_LANES) source = some;
#if defined(__AVX2__)
    return (tc_ivec)_mm256_cvtepu8_epi32(_mm_loadu_si64(source));
#else
    tc_lane_bytes bytes;
    memcpy(&bytes, source, sizeof bytes);
    return __builtin_convertvector(bytes, tc_ivec);
#endif
#endif
}

/* The low byte of each. */
TC_INLINE void tc_store_levels(uint8_t *target, tc_ivec levels, int64_t count) {
#if defined(__AVX512F__)
    const __m128i bytes = _mm512_cvtepi32_epi8((__m512i)levels);
    if (count >= TC_LANES)
        _mm_storeu_si128((__m128i_u *)target, bytes);
    else
        _mm_mask_storeu_epi8(target, (__mmask16)((1U << count) - 1), bytes);
#else
#if defined(__AVX2__)
    const __m256i low = _mm256_shuffle_epi8((__m256i)levels, _mm256_set1_epi32(0x0C080400));
    const tc_lane_bytes bytes = (tc_lane_bytes)_mm_cvtsi128_si64(
        _mm_unpacklo_epi32(_mm256_castsi256_si128(low), _mm256_extracti128_si256(low, 1)));
#else
    const tc_lane_bytes bytes = __builtin_convertvector(levels, tc_lane_bytes);
#endif
    if (count >= TC_LANES)
        memcpy(target, &bytes, sizeof bytes);
    else
        for (int i = 0; i < count; i++) target[i] = bytes[i];
#endif
}

TC_INLINE tc_vec tc_to_floats(tc_ivec integers) {
    return __builtin_convertvector(integers, tc_vec);
}

/* The nearest whole number from `low` to `high`, plus `zero`, in the low byte of each lane. */
TC_INLINE tc_ivec tc_to_levels(tc_vec steps, float low, float high, int32_t zero) {
    return (tc_ivec)(tc_min(tc_max(steps, tc_splat(low)), tc_splat(high)) + TC_ROUNDER) + zero;
}
