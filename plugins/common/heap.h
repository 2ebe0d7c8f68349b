/* A binary heap with the largest key first: it sorts only as much of a list as is asked for. */
#pragma once

#include "plugins/common/keys.h"

/* Replaces the key at `root`. The hole sinks to a leaf before the key climbs back, since most keys
 * belong near the leaves and the way down then has no branch to mispredict. */
static inline void tc_heap_replace(tc_key *heap, int64_t count, int64_t root, tc_key key) {
    int64_t hole = root, child = 2 * hole + 1;
    for (; child + 1 < count; child = 2 * hole + 1) {
        child += heap[child + 1] > heap[child];
        heap[hole] = heap[child];
        hole = child;
    }
    if (child < count) {
        heap[hole] = heap[child];
        hole = child;
    }
    for (; hole > root && heap[(hole - 1) / 2] < key; hole = (hole - 1) / 2)
        heap[hole] = heap[(hole - 1) / 2];
    heap[hole] = key;
}

static inline void tc_heap_build(tc_key *keys, int64_t count) {
    for (int64_t root = count / 2 - 1; root >= 0; root--)
        tc_heap_replace(keys, count, root, keys[root]);
}

/* Takes the largest key, which leaves a heap of count - 1. */
static inline tc_key tc_heap_pop(tc_key *heap, int64_t count) {
    const tc_key largest = heap[0];
    tc_heap_replace(heap, count - 1, 0, heap[count - 1]);
    return largest;
}
