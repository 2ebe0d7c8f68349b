/* From the integer sums of a 16-bit tile to real ones. */
#pragma once

#include "engine/cpu/kernels/product/int16.h"
#include "engine/cpu/kernels/product/strip.h"

typedef tc_ivec tc_integer_sums[TC_MOST_ROWS][TC_MOST_VECTORS];

TC_INLINE void tc_scale_sums(int rows, int vectors, tc_integer_sums sum, const tc_gemm_args *g,
                             const tc_strip *s, tc_float_sums results) {
    const float *row_scales = g->row_scales + s->row;
    TC_FOR (v, vectors) {
        const tc_vec scale = tc_load(s->panel + (TC_COLUMN_SCALES * vectors + v) * TC_LANES);
        TC_FOR (r, rows) results[r][v] = tc_to_floats(sum[r][v]) * scale;
    }
    if (g->accumulates) {
        TC_FOR (r, rows)
            TC_FOR (v, vectors)
                results[r][v] = tc_fma(results[r][v], tc_splat(row_scales[r]),
                                       tc_load_piece(s->y.data + r * s->y.pitch, v, vectors, s));
        return;
    }
    TC_FOR (v, vectors) {
        const tc_vec bias = tc_load_piece(s->bias, v, vectors, s);
        TC_FOR (r, rows) results[r][v] = tc_fma(results[r][v], tc_splat(row_scales[r]), bias);
    }
}
