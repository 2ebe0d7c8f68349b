/* Products of 16-bit integers, scaled by norm.
 *
 * In each block of the depth, a row of activations is scaled to a 2-norm of TC_ROW_NORM and a
 * column of weights to at most TC_COLUMN_NORM, and both are rounded to levels. By the
 * Cauchy-Schwarz inequality no sum can then leave int32, whatever the data.
 *
 * First each channel's activations are multiplied by its importance, which is the size of its
 * weights, and its weights are divided by that. So a channel takes only as much of a row's range as
 * it adds to the result, however the model has shared its scale between the two. */
#pragma once

#include "engine/cpu/kernels/integer/bytes.h"
#include "engine/cpu/kernels/product/microkernel.h"

#define tc_accept_zero_rows TC_ISA(tc_accept_zero_rows)
#define tc_int16_convert_panel TC_ISA(tc_int16_convert_panel)
#define tc_int16_convert_rows TC_ISA(tc_int16_convert_rows)
#define tc_int16_convert_factored_rows TC_ISA(tc_int16_convert_factored_rows)
#define tc_int16_multiply TC_ISA(tc_int16_multiply)
#define tc_int16_multiply_factored TC_ISA(tc_int16_multiply_factored)

/* Whether there is the tile that adds levels before it multiplies them; see int16_tile.c. */
#if defined(__AVX2__)
#define TC_INT16_FACTORS 1
#else
#define TC_INT16_FACTORS 0
#endif

enum { TC_FACTORED_ROWS = TC_LANES == 16 ? 5 : 4 };

/* Rounding adds at most the root of the depth to a norm. */
enum { TC_ROW_NORM = 24000, TC_COLUMN_NORM = 89000, TC_LARGEST_WEIGHT = 8700, TC_ROUNDING = 32 };
_Static_assert(TC_MOST_DEPTH <= TC_ROUNDING * TC_ROUNDING, "rounding has too little room");
_Static_assert((int64_t)(TC_ROW_NORM + TC_ROUNDING) * (TC_COLUMN_NORM + TC_ROUNDING) < INT32_MAX,
               "a sum could overflow");
_Static_assert(TC_ROW_NORM + TC_LARGEST_WEIGHT + TC_ROUNDING < INT16_MAX,
               "a level plus a weight could overflow");

/* A panel is these two rows and then a row for each word of the depth. */
enum { TC_COLUMN_STARTS, TC_COLUMN_SCALES, TC_PANEL_HEAD };

/* The words come in twos. */
static inline int64_t tc_int16_words(int64_t depth) {
    return 2 * tc_divide_up(depth, 4);
}

static inline tc_block_layout tc_int16_layout(int64_t depth) {
    return (tc_block_layout){.row = tc_round_up(tc_int16_words(depth), TC_LANES),
                             .head = tc_round_up(depth, 2 * TC_LANES),
                             .column = TC_PANEL_HEAD + tc_int16_words(depth)};
}

/* Two vectors of channels make one of words, lane by lane, which needs no shuffle. The last two may
 * be shorter. This is their length, and so the distance between a word's channels. */
static inline int64_t tc_int16_run(int64_t channels_left) {
    return TC_MIN(tc_int16_words(channels_left), TC_LANES);
}

/* Rounds low * scale and high * scale, and joins them into words. */
TC_INLINE tc_ivec tc_join_levels(tc_vec low, tc_vec high, tc_vec scale) {
    const tc_uvec first = (tc_uvec)tc_fma(low, scale, tc_splat(TC_ROUNDER)),
                  second = (tc_uvec)tc_fma(high, scale, tc_splat(TC_ROUNDER)) << 16;
#if defined(__AVX2__) && TC_LANES == 8
    return (tc_ivec)_mm256_blend_epi16((__m256i)first, (__m256i)second, 0xAA);
#else
    return (tc_ivec)((first & 0xFFFF) | second);
#endif
}

/* By the sum of each row's squares and the largest of them. A sum out of range has lost some to
 * underflow, or is close to overflow. To a channel with nearly all of it, the others lose four
 * bits. */
TC_INLINE tc_ivec tc_rows_fit(tc_vec total, tc_vec largest) {
    const float least = 0x1p-80F, greatest = 0x1p80F, ruling_share = 1 - 0x1p-8F;
    return (total > least) & (total < greatest) & (largest < total * ruling_share);
}

/* Rows of zeros are common, and a scale of zero gives their sums whatever the levels are. So this
 * takes back those among the declined rows. False if any others remain. */
bool tc_accept_zero_rows(const float *const *source, int64_t rows, int64_t depth, float *scales);

bool tc_int16_convert_panel(const float *source, int64_t depth, int64_t width, const float *head,
                            float *target);
bool tc_int16_convert_rows(const float *const *source, int64_t rows, int64_t depth,
                           const float *head, const tc_converted_rows *target);
/* The same, with the starts that the factored tile needs. */
bool tc_int16_convert_factored_rows(const float *const *source, int64_t rows, int64_t depth,
                                    const float *head, const tc_converted_rows *target);

void tc_int16_multiply(const tc_gemm_args *args);
void tc_int16_multiply_factored(const tc_gemm_args *args);
