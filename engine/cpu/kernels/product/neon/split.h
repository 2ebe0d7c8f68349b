/* Products of 16-bit integers on Arm, which has quick instructions only for bytes. So each level is
 * split into two signed bytes, and three of their four products are added up:
 *
 *     (256 x + y)(256 u + v) / 256 = 256 x u + x v + y u + y v / 256
 *
 * The last term is left out. For it to be small, a row or a column is scaled by its peak and not by
 * its norm, so that its levels fill the 16 bits. A sum of one block still fits 32. The channels are
 * weighed, and rows are declined, as in int16.h.
 *
 * Float16 would be quicker without the matrix instruction, but only if it also adds in float16.
 * That, like bfloat16, would leave the errors that `fast` is held to. */
#pragma once

#include "engine/cpu/kernels/product/int16.h"

enum { TC_SPLIT_PEAK = 256 * INT8_MAX, TC_SPLIT_RUN = 16 };
_Static_assert((int64_t)TC_MOST_DEPTH *INT8_MAX *(TC_SPLIT_PEAK - 2 * INT8_MIN) < INT32_MAX,
               "a sum could overflow");

/* Of high bytes, and as many of low ones. They come in twos. */
static inline int64_t tc_split_words(int64_t depth) {
    return 2 * tc_divide_up(depth, 2 * TC_GROUP_BYTES);
}

/* A row has its high bytes and then its low ones, and so has a panel after its head. */
static inline tc_block_layout tc_split_layout(int64_t depth) {
    const int64_t padded = tc_round_up(depth, TC_SPLIT_RUN);
    return (tc_block_layout){
        .row = padded / 2, .head = padded, .column = TC_PANEL_HEAD + 2 * tc_split_words(depth)};
}

/* Rounds the 16 numbers times `scale`. Adding 128 first makes the high byte the nearest. */
TC_INLINE uint8x16x2_t tc_split_levels(const tc_vec values[4], tc_vec scale) {
    uint16x8_t levels[4];
    TC_FOR (i, 4) levels[i] = (uint16x8_t)tc_fma(values[i], scale, tc_splat(TC_ROUNDER + 128));
    const uint8x16_t first = (uint8x16_t)vuzp1q_u16(levels[0], levels[1]),
                     second = (uint8x16_t)vuzp1q_u16(levels[2], levels[3]);
    return (uint8x16x2_t){{vuzp2q_u8(first, second), vuzp1q_u8(first, second) ^ 0x80}};
}

bool tc_split_rows(const float *const *source, int64_t rows, int64_t depth, const float *head,
                   const tc_converted_rows *target);

/* For the dot-product instruction, and for the matrix instruction. */
bool tc_split_panel_in_quads(const float *source, int64_t depth, int64_t width, const float *head,
                             float *target);
bool tc_split_panel_in_matrices(const float *source, int64_t depth, int64_t width,
                                const float *head, float *target);
void tc_split_multiply_quads(const tc_gemm_args *args);
void tc_split_multiply_matrices(const tc_gemm_args *args);
