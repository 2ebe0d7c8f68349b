/* The operands of TC_PRIM_PaddedNonZero on the GPU. */
#pragma once

#include <stdint.h>

enum { TC_NON_ZERO_RANK = 10, TC_NON_ZERO_MOST_BLOCKS = 1024 };

typedef struct tc_non_zero_problem {
    const void *x;
    int element_bytes, rank;
    uint64_t magnitude; /* the bits that make an element nonzero: all but a float's sign */
    int64_t total, dims[TC_NON_ZERO_RANK];
    int64_t *positions, *count;
    int64_t *block_counts; /* a workspace of TC_NON_ZERO_MOST_BLOCKS */
} tc_non_zero_problem;
