/* From four vectors of whole numbers to one of bytes, and through a table. */
#pragma once

#include "engine/cpu/kernels/integer/bytes.h"

typedef uint8_t tc_bytes_vec __attribute__((vector_size(TC_VECTOR_BYTES)));

enum { TC_SHUFFLED_BYTES = 16, TC_HALF_TABLE = TC_LEVEL_COUNT / 2 };

typedef struct tc_byte_table {
    uint8_t entries[TC_LEVEL_COUNT];
    /* In each half, every 16 entries are combined with the 16 before by exclusive or. */
    uint8_t differences[TC_LEVEL_COUNT];
} tc_byte_table;

static inline void tc_find_differences(tc_byte_table *t) {
    for (int i = 0; i < TC_LEVEL_COUNT; i++)
        t->differences[i] =
            t->entries[i] ^
            (i % TC_HALF_TABLE < TC_SHUFFLED_BYTES ? 0 : t->entries[i - TC_SHUFFLED_BYTES]);
}

/* Whether one instruction looks bytes up in 128 entries. */
static inline bool tc_permutes_bytes(const tc_device *device TC_UNUSED) {
#if defined(__AVX512F__)
    return tc_cpu_uses_dot_products(device) && __builtin_cpu_supports("avx512vbmi");
#else
    return false;
#endif
}

/* The nearest whole numbers, plus `zero`, which must come to a byte. */
TC_INLINE tc_bytes_vec tc_pack_levels(const tc_vec steps[4], int16_t zero) {
#if defined(TC_X86)
    const __auto_type offset = TC_X86(set1_epi16)(zero);
    const __auto_type first =
        TC_X86(packs_epi32)(TC_X86(cvtps_epi32)(steps[0]), TC_X86(cvtps_epi32)(steps[1]));
    const __auto_type second =
        TC_X86(packs_epi32)(TC_X86(cvtps_epi32)(steps[2]), TC_X86(cvtps_epi32)(steps[3]));
    const __auto_type bytes =
        TC_X86(packus_epi16)(TC_X86(add_epi16)(first, offset), TC_X86(add_epi16)(second, offset));
    /* Packing works within each 16 bytes. */
    const tc_ivec lanes = tc_lane_numbers(),
                  order = lanes % (TC_LANES / 4) * 4 + lanes / (TC_LANES / 4);
    return (tc_bytes_vec)(TC_LANES == 4 ? (tc_vec)bytes : tc_permute((tc_vec)bytes, order));
#elif defined(TC_NEON)
    uint8x16_t halves[2];
    TC_FOR (i, 2)
        halves[i] = (uint8x16_t)vuzp1q_s16((int16x8_t)vcvtnq_s32_f32(steps[2 * i]),
                                           (int16x8_t)vcvtnq_s32_f32(steps[2 * i + 1]));
    return vuzp1q_u8(halves[0], halves[1]) + (uint8_t)zero;
#else
    tc_bytes_vec bytes;
    TC_FOR (v, 4)
        tc_store_levels((uint8_t *)&bytes + v * TC_LANES, (tc_ivec)(steps[v] + TC_ROUNDER) + zero,
                        TC_LANES);
    return bytes;
#endif
}

#if defined(__AVX512F__)
#define TC_SPREAD_16_BYTES _mm512_broadcast_i32x4
#else
#define TC_SPREAD_16_BYTES _mm256_broadcastsi128_si256
#endif

#if defined(__AVX2__)
/* A shuffle takes 16 entries, and gives 0 for a negative index. So as the index counts down, the
 * differences up to its own entry are combined, and no others. */
TC_INLINE tc_bytes_vec tc_look_up_by_shuffles(const tc_byte_table *t, tc_bytes_vec bytes) {
    typedef int8_t signs __attribute__((vector_size(TC_VECTOR_BYTES)));
    typedef long long words __attribute__((vector_size(TC_VECTOR_BYTES)));
    tc_bytes_vec index = bytes & (TC_HALF_TABLE - 1), halves[2] = {{0}, {0}};
    TC_FOR (step, TC_HALF_TABLE / TC_SHUFFLED_BYTES, index -= TC_SHUFFLED_BYTES) {
        __asm__("" : "+v"(index)); /* or each step gets a constant, and a register, of its own */
        TC_FOR (half, 2) {
            const uint8_t *some = t->differences + half * TC_HALF_TABLE + step * TC_SHUFFLED_BYTES;
            halves[half] ^= (tc_bytes_vec)TC_X86(shuffle_epi8)(
                TC_SPREAD_16_BYTES(_mm_loadu_si128((const __m128i_u *)some)), (words)index);
        }
    }
    return halves[0] ^ ((halves[0] ^ halves[1]) & (tc_bytes_vec)((signs)bytes < 0));
}
#endif

TC_INLINE tc_bytes_vec tc_look_up(bool permutes TC_UNUSED, const tc_byte_table *t,
                                  tc_bytes_vec bytes) {
#if defined(__AVX512F__)
    if (permutes) {
        __m512i halves[2];
        TC_FOR (half, 2) {
            const uint8_t *entries = t->entries + half * TC_HALF_TABLE;
            halves[half] = _mm512_loadu_si512(entries);
            __asm__("vpermt2b %2, %1, %0"
                    : "+v"(halves[half])
                    : "v"(bytes), "v"(_mm512_loadu_si512(entries + TC_VECTOR_BYTES)));
        }
        return (tc_bytes_vec)_mm512_mask_blend_epi8(_mm512_movepi8_mask((__m512i)bytes), halves[0],
                                                    halves[1]);
    }
#endif
#if defined(__AVX2__)
    return tc_look_up_by_shuffles(t, bytes);
#elif defined(TC_NEON)
    enum { QUARTER = TC_LEVEL_COUNT / 4 }; /* what one instruction looks up in */
    uint8x16_t found = vqtbl4q_u8(vld1q_u8_x4(t->entries), bytes);
    TC_FOR (i, 3) {
        bytes -= QUARTER;
        found = vqtbx4q_u8(found, vld1q_u8_x4(t->entries + (i + 1) * QUARTER), bytes);
    }
    return found;
#else
    for (int i = 0; i < TC_VECTOR_BYTES; i++) bytes[i] = t->entries[bytes[i]];
    return bytes;
#endif
}
