/* Folding the lanes of many vectors at once, which takes three instructions for each. */
#pragma once

#include "engine/cpu/kernels/vector.h"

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

typedef enum tc_lane_fold { TC_SUM_OF_FLOATS, TC_LARGEST_FLOAT, TC_SUM_OF_INTEGERS } tc_lane_fold;

TC_INLINE tc_vec tc_fold_two(tc_lane_fold fold, tc_vec a, tc_vec b) {
    if (fold == TC_SUM_OF_INTEGERS) return (tc_vec)((tc_uvec)a + (tc_uvec)b);
    return fold == TC_SUM_OF_FLOATS ? a + b : tc_max(a, b);
}

/* Lane i of the result folds the lanes of vectors[i]. The largest may pass over a NaN. */
TC_INLINE tc_vec tc_across_lanes(tc_lane_fold fold, const tc_vec *vectors) {
    tc_vec v[TC_LANES];
    TC_FOR (i, TC_LANES) v[i] = vectors[i];
    TC_UNROLL for (int count = TC_LANES / 2; count > 0; count /= 2) {
        TC_FOR (i, count) {
            const tc_vec a = v[2 * i], b = v[2 * i + 1];
            v[i] = count >= TC_LANES / 4
                       ? tc_fold_two(fold, TC_SHUFFLE(a, b, TC_ALTERNATE_LANES(0)),
                                     TC_SHUFFLE(a, b, TC_ALTERNATE_LANES(1)))
                       : tc_fold_two(fold, TC_SHUFFLE(a, b, TC_ALTERNATE_FOURS(0)),
                                     TC_SHUFFLE(a, b, TC_ALTERNATE_FOURS(1)));
        }
    }
    return v[0];
}
