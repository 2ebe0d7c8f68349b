/* The register tile of the 16-bit product. A word holds two levels, and one instruction multiplies
 * those of two words and adds both products.
 *
 *   for each panel                    it stays in L1, and the next is fetched meanwhile
 *     for each 4 to 8 rows            their int32 sums fill the registers
 *       for each two words            sum[row][vector] += broadcast(a[row][word]) . panel[word]
 *       multiply by the row's and the column's scale, add the bias and the residual, clamp, store
 *
 * The factored tile trades multiplications for additions, by Winograd's inner product:
 *
 *     x u + y v = (x + v)(y + u) - x y - u v
 *
 * The last two terms belong to the row alone and the column alone, so the sums start from them.
 * The sums may wrap around on the way, and end as the plain tile's do.
 *
 * Without VNNI, that takes as many instructions as the plain way. On Zen 3 it has 1.79 times the
 * rate of float32, and the plain way 1.60. With VNNI it takes three for two, which pays where two
 * of four pipes can only add, as on Zen 4 and 5. Two sums in three are then factored, which keeps
 * all four busy: on Zen 5, at 1.4 times the peak of the plain way. */
#include "engine/cpu/kernels/product/int16_sums.h"

TC_INLINE tc_ivec load_words(const float *source) {
    return (tc_ivec)tc_load(source);
}

TC_INLINE tc_ivec broadcast_word(const void *source) {
    int32_t word;
    memcpy(&word, source, sizeof word);
    return word + (tc_ivec){0};
}

TC_INLINE tc_ivec add_products(tc_ivec sum, tc_ivec levels, tc_ivec weights) {
    return tc_dot(TC_VNNI_PAIRS, sum, levels, weights);
}

TC_INLINE void plain_step(int rows, int vectors, tc_integer_sums sum, const tc_cursor *a, int first,
                          const float *w) {
    TC_FOR (word, 2) {
        tc_ivec weights[TC_MOST_VECTORS];
        TC_FOR (v, vectors) weights[v] = load_words(w + (word * vectors + v) * TC_LANES);
        TC_FOR (r, rows) {
            const tc_ivec levels = broadcast_word(tc_row_of(a, r) + first + word);
            TC_FOR (v, vectors) sum[r][v] = add_products(sum[r][v], levels, weights[v]);
        }
    }
}

/* A panel of one vector is bound by its loads. */
TC_INLINE bool is_factored(int row, int v, int vectors) {
    return TC_LANES < 16 || (vectors > 1 && (row * vectors + v) % 3 < 2);
}

#if TC_INT16_FACTORS
#if TC_LANES == 16
#define ADD_PRODUCT "vpdpwssd %[left], %[right], %[sum]"
#else
#define ADD_PRODUCT "vpmaddwd %[left], %[right], %[left]; vpaddd %[left], %[sum], %[sum]"
#endif

/* In assembly, because the tile needs every register. */
TC_INLINE void add_factored(tc_ivec *sum, tc_ivec x, tc_ivec y, tc_ivec u, tc_ivec v) {
    tc_ivec left, right;
    __asm__ volatile("vpaddw %[v], %[x], %[left]; vpaddw %[u], %[y], %[right];" ADD_PRODUCT
                     : [sum] "+v"(*sum), [left] "=&v"(left), [right] "=&v"(right)
                     : [x] "v"(x), [y] "v"(y), [u] "v"(u), [v] "v"(v));
}

TC_INLINE void factored_step(int rows, int vectors, tc_integer_sums sum, const tc_cursor *a,
                             int word, const float *w) {
    tc_ivec first[TC_MOST_VECTORS], second[TC_MOST_VECTORS];
    TC_FOR (v, vectors) first[v] = load_words(w + v * TC_LANES);
    TC_FOR (v, vectors) second[v] = load_words(w + (vectors + v) * TC_LANES);
    TC_FOR (r, rows) {
        const float *words = tc_row_of(a, r) + word;
        const tc_ivec x = broadcast_word(words), y = broadcast_word(words + 1);
        TC_FOR (v, vectors) {
            if (is_factored(r, v, vectors))
                add_factored(&sum[r][v], x, y, first[v], second[v]);
            else
                sum[r][v] = add_products(add_products(sum[r][v], x, first[v]), y, second[v]);
        }
    }
}
#else
#define factored_step plain_step
#endif

TC_INLINE void start_sums(bool factors, int rows, int vectors, tc_integer_sums sum,
                          const tc_gemm_args *g, const tc_strip *s) {
    TC_FOR (v, vectors) {
        const tc_uvec start =
            (tc_uvec)load_words(s->panel + (TC_COLUMN_STARTS * vectors + v) * TC_LANES);
        TC_FOR (r, rows)
            sum[r][v] = factors && is_factored(r, v, vectors)
                            ? (tc_ivec)(start + (tc_uvec)broadcast_word(g->row_starts + s->row + r))
                            : (tc_ivec){0};
    }
}

TC_INLINE void step(bool factors, int rows, int vectors, tc_integer_sums sum, const tc_cursor *a,
                    int word, const float *w) {
    if (factors)
        factored_step(rows, vectors, sum, a, word, w);
    else
        plain_step(rows, vectors, sum, a, word, w);
}

TC_INLINE void tile(bool factors, int rows, int vectors, const tc_gemm_args *g, tc_strip *s) {
    const int64_t pace = s->pace, words = tc_int16_words(g->depth);
    const float *w = s->panel + TC_PANEL_HEAD * vectors * TC_LANES, *ahead = s->ahead;
    const float *unrolled_end = w + (words & -TC_TURN) * vectors * TC_LANES;
    tc_cursor a = tc_cursor_at(s->a);
    tc_integer_sums sum;
    start_sums(factors, rows, vectors, sum, g, s);
    tc_fetch_output(rows, vectors, g, s);
    for (; w != unrolled_end; w += TC_TURN * vectors * TC_LANES, tc_advance(&a, rows, TC_TURN)) {
        TC_FOR (i, tc_fetches_in_a_turn(vectors), ahead += pace) __builtin_prefetch(ahead, 0, 2);
        step(factors, rows, vectors, sum, &a, 0, w);
        step(factors, rows, vectors, sum, &a, 2, w + 2 * vectors * TC_LANES);
    }
    if (words % TC_TURN) step(factors, rows, vectors, sum, &a, 0, w);
    s->ahead = ahead;
    tc_float_sums results;
    tc_scale_sums(rows, vectors, sum, g, s, results);
    tc_store_tile(rows, vectors, results, g, s);
}

TC_INLINE int tile_rows(bool factors, int vectors) {
    if (!factors) return tc_tile_rows(vectors);
    if (TC_LANES == 16) return vectors == 4 ? TC_FACTORED_ROWS : vectors == 3 ? 6 : 8;
    return vectors < 3 ? TC_FACTORED_ROWS : 2;
}

TC_INLINE void tiles(bool factors, int vectors, int64_t last_lanes, const tc_gemm_args *g,
                     int64_t column) {
    const int rows = tile_rows(factors, vectors);
    tc_strip s =
        tc_start_strip(g, column, rows, vectors, last_lanes, tc_int16_layout(g->depth).column);
    /* Tiles of 4 rows are nearly as quick as those of 5, and make most blocks come out even. */
    const int64_t fours = rows == 5 && g->rows >= 12 ? (5 - g->rows % 5) % 5 : 0;
    while (g->rows - 4 * fours - s.row >= rows) tile(factors, rows, vectors, g, &s);
    while (rows > 4 && g->rows - s.row >= 4) tile(factors, 4, vectors, g, &s);
    if (rows > 2 && g->rows - s.row >= 2) tile(factors, 2, vectors, g, &s);
    if (g->rows > s.row) tile(factors, 1, vectors, g, &s);
}

#define PLAIN_TILES(...) tiles(false, __VA_ARGS__)
TC_STRIPS(plain_strips, PLAIN_TILES)

void tc_int16_multiply(const tc_gemm_args *args) {
    tc_run_strips(plain_strips, args);
}

#if TC_INT16_FACTORS
#define FACTORED_TILES(...) tiles(true, __VA_ARGS__)
TC_STRIPS(factored_strips, FACTORED_TILES)

void tc_int16_multiply_factored(const tc_gemm_args *args) {
    tc_run_strips(factored_strips, args);
}
#endif
