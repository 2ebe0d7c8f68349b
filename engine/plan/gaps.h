/* Hands out ranges of an arena that grows as needed, and takes them back. */
#pragma once

#include "engine/base/memory.h"

/* Start one as {0}. */
typedef struct tc_gaps {
    struct tc_gap *trees[2];
    uint64_t random;
    size_t arena_bytes;
} tc_gaps;

/* The offset of the smallest gap that fits, and of those the lowest; else the arena grows. */
size_t tc_gaps_take(tc_gaps *gaps, size_t bytes);

tc_status tc_gaps_give_back(tc_gaps *gaps, tc_pool *pool, size_t offset, size_t bytes);
