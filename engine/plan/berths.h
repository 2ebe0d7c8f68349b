/* Ranges of the host's arena that hold one tensor at a time, with its middle at theirs.
 *
 * Threads share a step by rows, so each writes the same part of every tensor. Where a tensor takes
 * over other memory, a thread must first win its lines from the others' caches, which is slow
 * between core complexes. In a berth, two threads keep to their own halves whatever the sizes. More
 * threads keep to their own parts if the size repeats, so that is preferred. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum { TC_MOST_BERTHS = 64 };

typedef struct tc_berth {
    size_t bytes; /* of the largest tensor so far */
    size_t last_bytes, middle;
    bool is_taken;
} tc_berth;

/* Start one as {0}. */
typedef struct tc_berths {
    tc_berth all[TC_MOST_BERTHS];
    size_t count;
} tc_berths;

/* NULL if the tensor gets none. */
tc_berth *tc_berths_take(tc_berths *berths, size_t bytes);

/* Once all tensors are known, lays the berths out from `start` on, and gives their end. */
size_t tc_berths_place(tc_berths *berths, size_t start);

size_t tc_offset_in_berth(const tc_berth *berth, size_t bytes);
