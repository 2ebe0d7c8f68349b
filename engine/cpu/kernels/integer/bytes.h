/* Vectors of levels, and the ways of multiplying them. Each treats a 32-bit lane as a group of
 * numbers, and adds the group's dot product to the lane of a sum. All are exact. */
#pragma once

#include "engine/cpu/cpu.h"
#include "engine/cpu/kernels/vector_math.h"
#include "engine/graph/primitives/integer.h"

/* A quad is four bytes: levels, or signed weights. Levels are unsigned on x86 and signed on Arm. A
 * pair is two 16-bit numbers, for which the levels are widened beforehand. Without VNNI, two
 * products of bytes are added in 16 bits, which only small weights cannot saturate. The last two
 * kinds are for product/neon/lanes.h alone. */
typedef enum tc_dot_kind {
    TC_VNNI_QUADS,
    TC_SMALL_QUADS,
    TC_VNNI_PAIRS,
    TC_PAIRS,
    TC_SIGNED_QUADS,
    TC_SIGNED_MATRICES,
    TC_SINGLE_FLOATS
} tc_dot_kind;

typedef enum tc_weight_range { TC_SMALL_WEIGHTS, TC_BYTE_WEIGHTS, TC_WIDE_WEIGHTS } tc_weight_range;

enum { TC_GROUP_BYTES = 4, TC_VECTOR_BYTES = 4 * TC_LANES };

typedef uint8_t tc_lane_bytes __attribute__((vector_size(TC_LANES)));

/* An exclusive or with this makes levels of the type unsigned, and 128 larger if they were not. */
static inline uint8_t tc_sign_flip(tercel_type type) {
    return type == TERCEL_INT8 ? 0x80 : 0;
}

static inline int tc_group_size(tc_dot_kind dot) {
    return dot == TC_VNNI_PAIRS || dot == TC_PAIRS ? 2 : 4;
}

/* That one instruction takes of a row. */
static inline int tc_groups_together(tc_dot_kind dot) {
    return dot == TC_SIGNED_MATRICES ? 2 : 1;
}

/* What comes off an unsigned level before it is multiplied; an exclusive or with it does that. */
static inline uint8_t tc_level_offset(tc_dot_kind dot) {
    return dot == TC_SIGNED_QUADS || dot == TC_SIGNED_MATRICES ? 0x80 : 0;
}

/* Puts a weight at `place` in its group. */
static inline void tc_set_weight(int group_size, int32_t *group, int64_t place, int weight) {
    if (group_size == TC_GROUP_BYTES)
        ((int8_t *)group)[place] = (int8_t)weight;
    else
        memcpy((char *)group + place * sizeof(int16_t), &(int16_t){(int16_t)weight},
               sizeof(int16_t));
}

/* Between rows of sums. Four vectors of them become one of bytes, which then holds whole rows. */
static inline int64_t tc_sum_pitch(int64_t columns) {
    return columns > 2 * TC_LANES ? 4 * TC_LANES : tc_round_up(columns, TC_LANES);
}

#if defined(__AVX512F__)
#define TC_VNNI_ENCODING ""
#else
#define TC_VNNI_ENCODING "%{vex%} "
#endif
#define TC_SMALL_QUADS_DOT(sum, levels, weights)                                                   \
    do {                                                                                           \
        tc_ivec pairs;                                                                             \
        __asm__ volatile("vpmaddubsw %3, %2, %1; vpmaddwd %4, %1, %1; vpaddd %1, %0, %0"           \
                         : "+v"(sum), "=&v"(pairs)                                                 \
                         : "v"(levels), weights, "v"(0x10001 + (tc_ivec){0}));                     \
    } while (0)

/* Lets the assembler take the instructions that not every Arm core has. */
#define TC_LATER_ARM ".arch armv8.6-a\n\t"

/* In assembly, so that the newer instructions need no build of their own, and so that sums stay in
 * their registers. */
TC_INLINE tc_ivec tc_dot(tc_dot_kind dot TC_UNUSED, tc_ivec sum, tc_ivec levels, tc_ivec weights) {
#if defined(__AVX2__)
    tc_ivec product;
    if (dot == TC_VNNI_QUADS)
        __asm__ volatile(TC_VNNI_ENCODING "vpdpbusd %2, %1, %0"
                         : "+v"(sum)
                         : "v"(levels), "v"(weights));
    else if (dot == TC_VNNI_PAIRS)
        __asm__ volatile(TC_VNNI_ENCODING "vpdpwssd %2, %1, %0"
                         : "+v"(sum)
                         : "v"(levels), "v"(weights));
    else if (dot == TC_SMALL_QUADS)
        TC_SMALL_QUADS_DOT(sum, levels, "v"(weights));
    else
        __asm__ volatile("vpmaddwd %3, %2, %1; vpaddd %1, %0, %0"
                         : "+v"(sum), "=&v"(product)
                         : "v"(levels), "v"(weights));
    return sum;
#elif defined(TC_NEON)
    if (dot == TC_SIGNED_QUADS) {
        __asm__(TC_LATER_ARM "sdot %0.4s, %1.16b, %2.16b" : "+w"(sum) : "w"(levels), "w"(weights));
        return sum;
    }
    const int16x8_t a = (int16x8_t)levels, b = (int16x8_t)weights;
    return sum + vpaddq_s32(vmull_s16(vget_low_s16(a), vget_low_s16(b)), vmull_high_s16(a, b));
#elif defined(TC_X86)
    return sum + (tc_ivec)_mm_madd_epi16((__m128i)levels, (__m128i)weights);
#else
    return sum +
           ((tc_ivec)((tc_uvec)levels << 16) >> 16) * ((tc_ivec)((tc_uvec)weights << 16) >> 16) +
           (levels >> 16) * (weights >> 16);
#endif
}

/* The same for TC_SMALL_QUADS, with weights that take no register. */
TC_INLINE tc_ivec tc_dot_small_quads_at(tc_ivec sum, tc_ivec levels TC_UNUSED,
                                        const int32_t *weights TC_UNUSED) {
#if defined(__AVX2__)
    TC_SMALL_QUADS_DOT(sum, levels, "m"(*(const tc_unaligned_vec *)weights));
#endif
    return sum;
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
#elif defined(TC_NEON)
    uint32_t word;
    memcpy(&word, source, sizeof word);
    return (tc_ivec)vmovl_u16(vget_low_u16(vmovl_u8(vcreate_u8(word))));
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
#elif defined(TC_NEON)
    const uint8x8_t low = vqtbl1_u8((uint8x16_t)levels, vcreate_u8(0x0C080400));
    const tc_lane_bytes bytes = (tc_lane_bytes)vget_lane_u32((uint32x2_t)low, 0);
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
