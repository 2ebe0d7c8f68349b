/* The inner loop of every product on Arm. NEON multiplies a vector by one lane of another, so a
 * single load brings four words of a row. Each arithmetic treats a word as a group of numbers.
 *
 *   for each 16 bytes of the rows         6 registers, beside 24 of sums
 *     for each of their 4 words
 *       for each vector of the panel      the last 2 registers take turns
 *         for each row                    sum[row][vector] += row[word] . panel[word][vector]
 *
 * The matrix instruction takes two words of two rows and of two columns, so it goes by pairs of
 * each. All of it is assembly, in order, because a compiler that moved a load would have to spill.
 */
#pragma once

#include "engine/cpu/kernels/integer/bytes.h"
#include "engine/cpu/kernels/product/strip.h"

typedef struct tc_lane_walk {
    const uint8_t *rows[TC_MOST_ROWS];
    const float *w;
    /* A line of it is fetched in each turn. No register is left for a strip's own pace. */
    const float *ahead;
} tc_lane_walk;

/* With an odd number of rows, the matrix instruction takes the last one twice. The strip is made to
 * stay in memory, or its many fields would push the loop's own out of the registers. */
TC_INLINE void tc_point_at_rows(tc_lane_walk *walk, int rows, const tc_strip *s) {
    const tc_rows a = s->a;
    __asm__ volatile("" : : "r"(s));
    TC_FOR (r, rows + rows % 2)
        walk->rows[r] = (const uint8_t *)(a.data + TC_MIN(r, rows - 1) * a.pitch);
}

TC_INLINE tc_vec tc_load_in_order(const void *source) {
    tc_vec value;
    __asm__ volatile("ldr %q0, %1" : "=w"(value) : "m"(*(const uint8_t(*)[16])source));
    return value;
}

/* Left to itself, GCC adds the two in a third register, and then runs short of them. */
TC_INLINE tc_vec tc_load_from_row(const uint8_t *row, int64_t at) {
    tc_vec value;
    __asm__ volatile("ldr %q0, [%1, %2]" : "=w"(value) : "r"(row), "r"(at) : "memory");
    return value;
}

TC_INLINE tc_vec tc_load_word(const uint8_t *source) {
    tc_vec value;
    __asm__ volatile("ldr %s0, %1" : "=w"(value) : "m"(*(const uint8_t(*)[4])source));
    return value;
}

/* Two words from each place. */
TC_INLINE tc_vec tc_load_halves(const uint8_t *low, const uint8_t *high) {
    return (tc_vec)vcombine_u8(vld1_u8(low), vld1_u8(high));
}

/* A lane's number is part of the instruction. One of 16 bits must lie in the first 16 registers. */
// NOLINTNEXTLINE(bugprone-macro-parentheses): asm takes only a bare string
#define TC_BY_LANE(text, class) __asm__ volatile(text : "+w"(sum) : "w"(w), class(a))
#define TC_WORD_CASE(word, low, high)                                                              \
    case word:                                                                                     \
        if (dot == TC_SINGLE_FLOATS) TC_BY_LANE("fmla %0.4s, %1.4s, %2.s[" #word "]", "w");        \
        if (dot == TC_SIGNED_QUADS)                                                                \
            TC_BY_LANE(TC_LATER_ARM "sdot %0.4s, %1.16b, %2.4b[" #word "]", "w");                  \
        if (dot == TC_PAIRS && !second) TC_BY_LANE("smlal %0.4s, %1.4h, %2.h[" #low "]", "x");     \
        if (dot == TC_PAIRS && second) TC_BY_LANE("smlal2 %0.4s, %1.8h, %2.h[" #high "]", "x");    \
        break;

/* Pairs take a `second` instruction, for the second level of each. */
TC_INLINE tc_vec tc_add_word(tc_dot_kind dot, bool second, tc_vec sum, tc_vec w, tc_vec a,
                             int word) {
    switch (word) {
        TC_WORD_CASE(0, 0, 1) TC_WORD_CASE(1, 2, 3) TC_WORD_CASE(2, 4, 5) TC_WORD_CASE(3, 6, 7)
    }
    return sum;
}

/* Vector `i` of a turn's part of the panel, times the rows in `a`. */
TC_INLINE void tc_add_vector(tc_dot_kind dot, int rows, int vectors, tc_float_sums sum,
                             const tc_vec *a, int i, tc_vec w) {
    if (dot == TC_SIGNED_MATRICES) {
        TC_FOR (pair, (rows + 1) / 2)
            __asm__ volatile(TC_LATER_ARM "smmla %0.4s, %1.16b, %2.16b"
                             : "+w"(sum[2 * pair + i % 2][i / 2 % vectors])
                             : "w"(a[2 * pair + i / (2 * vectors)]), "w"(w));
        return;
    }
    const int instructions = dot == TC_PAIRS ? 2 : 1;
    TC_FOR (second, instructions)
        TC_FOR (r, rows)
            sum[r][i % vectors] =
                tc_add_word(dot, second, sum[r][i % vectors], w, a[r], i / vectors);
}

TC_INLINE void tc_add_words(tc_dot_kind dot, int rows, int vectors, tc_float_sums sum,
                            const tc_vec *a, int words, tc_lane_walk *walk) {
    tc_vec next = tc_load_in_order(walk->w);
    TC_FOR (i, words * vectors) {
        const tc_vec w = next;
        if (i + 1 < words * vectors) next = tc_load_in_order(walk->w + (i + 1) * TC_LANES);
        tc_add_vector(dot, rows, vectors, sum, a, i, w);
    }
    walk->w += words * vectors * TC_LANES;
}

/* Makes the first halves of two vectors into one, and their second halves into the other. */
TC_INLINE void tc_swap_halves(tc_vec *first, tc_vec *second) {
    tc_vec low;
    __asm__ volatile("trn1 %0.2d, %2.2d, %1.2d\n\ttrn2 %1.2d, %2.2d, %1.2d"
                     : "=&w"(low), "+w"(*second)
                     : "w"(*first));
    *first = low;
}

/* Multiplies the bytes from `at` to `end` of each row, which are whole words or pairs of words. */
TC_INLINE void tc_add_run(tc_dot_kind dot, int rows, int vectors, tc_float_sums sum,
                          tc_lane_walk *walk, int64_t at, int64_t end) {
    const bool in_pairs = dot == TC_SIGNED_MATRICES;
    const int step = tc_groups_together(dot), pairs = in_pairs ? (rows + 1) / 2 : 0,
              singles = in_pairs ? 0 : rows;
    tc_vec a[TC_MOST_ROWS];
    for (const int64_t last = end - TC_VECTOR_BYTES; at <= last;
         at += TC_VECTOR_BYTES, walk->ahead += TC_LINE_FLOATS) {
        TC_FOR (r, 2 * pairs + singles) a[r] = tc_load_from_row(walk->rows[r], at);
        TC_FOR (pair, pairs) tc_swap_halves(&a[2 * pair], &a[2 * pair + 1]);
        __builtin_prefetch(walk->ahead, 0, 2);
        tc_add_words(dot, rows, vectors, sum, a, TC_TURN, walk);
    }
    for (; at < end; at += step * TC_GROUP_BYTES) {
        TC_FOR (r, singles) a[r] = tc_load_word(walk->rows[r] + at);
        TC_FOR (pair, pairs)
            a[2 * pair] = tc_load_halves(walk->rows[2 * pair] + at, walk->rows[2 * pair + 1] + at);
        tc_add_words(dot, rows, vectors, sum, a, step, walk);
    }
}

TC_INLINE void tc_clear_sums(int rows, int vectors, tc_float_sums sum) {
    TC_FOR (r, rows + rows % 2)
        TC_FOR (v, vectors) sum[r][v] = tc_splat(0);
}

/* The matrix instruction leaves squares of two rows by two columns. This makes rows of them. */
TC_INLINE void tc_sort_sums(tc_dot_kind dot, int rows, int vectors, tc_float_sums sum) {
    if (dot != TC_SIGNED_MATRICES) return;
    TC_FOR (pair, (rows + 1) / 2)
        TC_FOR (v, vectors) tc_swap_halves(&sum[2 * pair][v], &sum[2 * pair + 1][v]);
}

/* Rearranges a panel of [group][column] in place, into the order that the instruction takes: for
 * pairs, each vector's first levels and then its second; for matrices, each column's two groups
 * together. */
static inline void tc_arrange_panel(tc_dot_kind dot, int32_t *panel, int64_t groups,
                                    int64_t width) {
    for (int64_t i = 0; dot == TC_PAIRS && i < groups * width; i += TC_LANES) {
        const int16x4x2_t levels = vld2_s16((const int16_t *)(panel + i));
        vst1q_s16((int16_t *)(panel + i), vcombine_s16(levels.val[0], levels.val[1]));
    }
    for (int64_t g = 0; dot == TC_SIGNED_MATRICES && g < groups; g += 2, panel += 2 * width) {
        int32_t both[2 * TC_WIDEST_PANEL];
        memcpy(both, panel, (size_t)(2 * width) * sizeof *panel);
        for (int64_t i = 0; i < 2 * width; i++) panel[i] = both[i % 2 * width + i / 2];
    }
}
