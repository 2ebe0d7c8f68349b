/* Ranges of the host's arena that only tensors of one size ever use.
 *
 * Threads share a step by rows, so each writes the same part of every tensor. Where a tensor takes
 * over from one of another size, a thread must first win its lines from the others' caches. Between
 * core complexes that costs a small network 5 to 10%.
 *
 * Berths lie before the rest of the arena, so their offsets count back from 0 and wrap around. */
#pragma once

#include "engine/base/memory.h"

typedef struct tc_berth {
    size_t offset, bytes;
    bool is_free;
} tc_berth;

typedef struct tc_berths {
    size_t largest, budget; /* in bytes: of one, and of all */
    size_t bytes;
    TC_LIST(tc_berth) all;
} tc_berths;

/* Sets `berth` to NULL if the size has none and gets none. */
tc_status tc_berths_take(tc_berths *berths, tc_pool *pool, size_t bytes, const tc_berth **berth);

/* False if the offset is not a berth's. */
bool tc_berths_give_back(tc_berths *berths, size_t offset);
