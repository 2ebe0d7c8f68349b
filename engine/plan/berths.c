#include "engine/plan/berths.h"

#include "engine/plan/arena.h"

/* Best is one that the size has just used, then the smallest that fits, then the one that must grow
 * least. */
static bool is_better(const tc_berth *a, const tc_berth *b, size_t bytes) {
    if ((a->last_bytes == bytes) != (b->last_bytes == bytes)) return a->last_bytes == bytes;
    return TC_MIN(a->bytes, b->bytes) >= bytes ? a->bytes < b->bytes : a->bytes > b->bytes;
}

tc_berth *tc_berths_take(tc_berths *berths, size_t bytes) {
    enum { SMALLEST = 16 << 10 }; /* smaller tensors are seldom shared among threads */
    if (bytes < SMALLEST) return NULL;
    tc_berth *best = NULL;
    for (tc_berth *b = berths->all; b < berths->all + berths->count; b++)
        if (!b->is_taken && (!best || is_better(b, best, bytes))) best = b;
    if (!best && berths->count == TC_MOST_BERTHS) return NULL;
    if (!best) best = &berths->all[berths->count++];
    *best = (tc_berth){.bytes = TC_MAX(best->bytes, bytes), .last_bytes = bytes, .is_taken = true};
    return best;
}

static size_t half_of(size_t bytes) {
    return tc_block_bytes((bytes + 1) / 2);
}

size_t tc_berths_place(tc_berths *berths, size_t start) {
    for (tc_berth *b = berths->all; b < berths->all + berths->count; b++) {
        b->middle = start + half_of(b->bytes);
        start = b->middle + half_of(b->bytes);
    }
    return start;
}

size_t tc_offset_in_berth(const tc_berth *berth, size_t bytes) {
    return berth->middle - half_of(bytes);
}
