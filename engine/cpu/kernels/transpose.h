/* Reading floats by columns. */
#pragma once

#include "engine/cpu/kernels/opcodes.h"
#include "engine/cpu/kernels/vector.h"

#define tc_transpose TC_ISA(tc_transpose)

/* The even or the odd members of two vectors, as shuffles that x86 has an instruction for: lanes
 * within each four, and then whole fours. */
#define TC_LANES_OF_FOUR(i) (i), (i) + 2, (i) + TC_LANES, (i) + TC_LANES + 2
#define TC_FOUR(i) 4 * (i), 4 * (i) + 1, 4 * (i) + 2, 4 * (i) + 3
#if TC_LANES == 16
#define TC_ALTERNATE_LANES(i)                                                                      \
    TC_LANES_OF_FOUR(i), TC_LANES_OF_FOUR((i) + 4), TC_LANES_OF_FOUR((i) + 8),                     \
        TC_LANES_OF_FOUR((i) + 12)
#define TC_ALTERNATE_FOURS(i) TC_FOUR(i), TC_FOUR((i) + 2), TC_FOUR((i) + 4), TC_FOUR((i) + 6)
#elif TC_LANES == 8
#define TC_ALTERNATE_LANES(i) TC_LANES_OF_FOUR(i), TC_LANES_OF_FOUR((i) + 4)
#define TC_ALTERNATE_FOURS(i) TC_FOUR(i), TC_FOUR((i) + 2)
#else
#define TC_ALTERNATE_LANES(i) TC_LANES_OF_FOUR(i)
#define TC_ALTERNATE_FOURS(i) TC_FOUR(i)
#endif

enum { TC_PASSES = TC_LANES == 16 ? 4 : TC_LANES == 8 ? 3 : 2 };

TC_INLINE tc_vec tc_evens(int pass, tc_vec a, tc_vec b) {
    return pass < 2 ? TC_SHUFFLE(a, b, TC_ALTERNATE_LANES(0))
                    : TC_SHUFFLE(a, b, TC_ALTERNATE_FOURS(0));
}

TC_INLINE tc_vec tc_odds(int pass, tc_vec a, tc_vec b) {
    return pass < 2 ? TC_SHUFFLE(a, b, TC_ALTERNATE_LANES(1))
                    : TC_SHUFFLE(a, b, TC_ALTERNATE_FOURS(1));
}

/* Lane r of result[c] is source[r * stride + c], or zero past `rows` and `columns`. */
TC_INLINE void tc_load_transposed(const float *source, int64_t stride, int64_t rows,
                                  int64_t columns, tc_vec *result) {
    tc_vec v[TC_LANES], next[TC_LANES];
    TC_FOR (r, TC_LANES) v[r] = r < rows ? tc_load_some(source + r * stride, columns) : tc_splat(0);
    TC_FOR (pass, TC_PASSES) {
        TC_FOR (i, TC_LANES / 2) {
            next[i] = tc_evens(pass, v[2 * i], v[2 * i + 1]);
            next[i + TC_LANES / 2] = tc_odds(pass, v[2 * i], v[2 * i + 1]);
        }
        TC_FOR (i, TC_LANES) v[i] = next[i];
    }
    TC_FOR (i, TC_LANES) result[i] = v[i];
}

/* `rows` and `columns` are the source's. With `pads`, zeros fill the target's rows up to whole
 * vectors. */
void tc_transpose(tc_rows source, int64_t rows, int64_t columns, tc_rows target, bool pads);
