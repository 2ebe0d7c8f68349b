/* Folding the lanes of many vectors at once, which takes three instructions for each. */
#pragma once

#include "engine/cpu/kernels/transpose.h"

typedef enum tc_lane_fold { TC_SUM_OF_FLOATS, TC_LARGEST_FLOAT, TC_SUM_OF_INTEGERS } tc_lane_fold;

TC_INLINE tc_vec tc_fold_two(tc_lane_fold fold, tc_vec a, tc_vec b) {
    if (fold == TC_SUM_OF_INTEGERS) return (tc_vec)((tc_uvec)a + (tc_uvec)b);
    return fold == TC_SUM_OF_FLOATS ? a + b : tc_max(a, b);
}

/* Lane i of the result folds the lanes of vectors[i]. The largest may pass over a NaN. */
TC_INLINE tc_vec tc_across_lanes(tc_lane_fold fold, const tc_vec *vectors) {
    tc_vec v[TC_LANES];
    TC_FOR (i, TC_LANES) v[i] = vectors[i];
    int pairs = TC_LANES / 2;
    TC_FOR (pass, TC_PASSES, pairs /= 2)
        TC_FOR (i, pairs)
            v[i] = tc_fold_two(fold, tc_evens(pass, v[2 * i], v[2 * i + 1]),
                               tc_odds(pass, v[2 * i], v[2 * i + 1]));
    return v[0];
}
