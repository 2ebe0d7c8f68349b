/* The parameters of TC_PRIM_PaddedNonZero, and its operands on the GPU. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef struct tc_non_zero_params {
    /* X is a matrix whose rows are searched as vectors. Each has a row of positions and a count. */
    bool by_row;
} tc_non_zero_params;

enum { TC_NON_ZERO_RANK = 10, TC_NON_ZERO_MOST_BLOCKS = 1024 };

typedef struct tc_non_zero_problem {
    const void *x;
    int element_bytes, rank;
    uint64_t magnitude; /* the bits that make an element nonzero: all but a float's sign */
    int64_t lists, total, dims[TC_NON_ZERO_RANK]; /* all but the first describe one list */
    int64_t *positions, *count;
    int64_t *block_counts; /* a workspace of TC_NON_ZERO_MOST_BLOCKS for each list */
} tc_non_zero_problem;
