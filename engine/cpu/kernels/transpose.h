/* Reading a square of floats by columns. */
#pragma once

#include "engine/cpu/kernels/vector.h"

/* Lanes of two vectors in turn, from lane i of each. */
#define TC_ZIP_4(i) (i), (i) + TC_LANES, (i) + 1, (i) + 1 + TC_LANES
#define TC_ZIP_8(i) TC_ZIP_4(i), TC_ZIP_4((i) + 2)
#define TC_ZIP_16(i) TC_ZIP_8(i), TC_ZIP_8((i) + 4)
#if TC_LANES == 16
#define TC_ZIP TC_ZIP_16
#elif TC_LANES == 8
#define TC_ZIP TC_ZIP_8
#else
#define TC_ZIP TC_ZIP_4
#endif

/* Lane r of result[c] is source[r * stride + c], or zero past `rows` and `columns`. */
TC_INLINE void tc_load_transposed(const float *source, int64_t stride, int64_t rows,
                                  int64_t columns, tc_vec *result) {
    tc_vec v[TC_LANES], next[TC_LANES];
    TC_FOR (r, TC_LANES) v[r] = r < rows ? tc_load_some(source + r * stride, columns) : tc_splat(0);
    TC_UNROLL for (int pass = 1; pass < TC_LANES; pass *= 2) {
        TC_FOR (i, TC_LANES / 2) {
            const tc_vec a = v[i], b = v[i + TC_LANES / 2];
            next[2 * i] = TC_SHUFFLE(a, b, TC_ZIP(0));
            next[2 * i + 1] = TC_SHUFFLE(a, b, TC_ZIP(TC_LANES / 2));
        }
        TC_FOR (i, TC_LANES) v[i] = next[i];
    }
    TC_FOR (i, TC_LANES) result[i] = v[i];
}
