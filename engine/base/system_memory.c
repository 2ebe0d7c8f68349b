/* Large blocks are mappings of their own, and what is left is asked for as the total grows. */
#include "engine/base/system_memory.h"

#include "engine/base/lock.h"
#include "engine/base/poison.h"
#include "engine/base/resources.h"

#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    LEAST_MAPPED_BYTES = 272 << 10, /* above a pool's usual chunks, which planning reuses */
    RESERVE_BYTES = 8 << 20,        /* left for stacks, page tables and the rest of the program */
    MOST_CREDIT_BYTES = 64 << 20,
};

/* It takes the first TC_ALIGNMENT bytes of its block. */
typedef struct header {
    size_t mapped_bytes; /* 0 for a block of the C library's */
    LIST_ENTRY(header) in_mappings;
} header;

static tc_lock lock; /* over the mappings */
static tc_status lock_status;
static LIST_HEAD(, header) mappings;
static size_t mapped_bytes;
static _Atomic ptrdiff_t credit = RESERVE_BYTES; /* bytes that may be taken without asking */

static void init_lock(void) {
    lock_status = tc_lock_init(&lock);
}

static size_t untouched_bytes_of(header *block) {
    const size_t page = (size_t)getpagesize();
    unsigned char resident[4096];
    size_t untouched = 0;
    for (size_t at = 0; at < block->mapped_bytes; at += sizeof resident * page) {
        const size_t bytes = TC_MIN(block->mapped_bytes - at, sizeof resident * page);
        if (mincore((char *)block + at, bytes, resident) != 0) break;
        for (size_t i = 0; i < bytes / page; i++) untouched += resident[i] & 1 ? 0 : page;
    }
    return untouched;
}

/* The system does not count pages that it has granted until they are touched. Finding those takes
 * time, so they are looked for only if they could decide the matter. */
static size_t bytes_left(size_t wanted) {
    size_t left = tc_available_memory("");
    left -= TC_MIN(left, RESERVE_BYTES);
    if (left >= mapped_bytes && left - mapped_bytes >= wanted + 2 * (size_t)MOST_CREDIT_BYTES)
        return left - mapped_bytes;
    for (header *block = LIST_FIRST(&mappings); block; block = LIST_NEXT(block, in_mappings)) {
        const size_t untouched = untouched_bytes_of(block);
        left -= TC_MIN(left, untouched);
    }
    return left;
}

static bool ask_for(size_t bytes) {
    const size_t left = bytes_left(bytes);
    credit = left < bytes ? 0 : (ptrdiff_t)TC_MIN((left - bytes) / 2, MOST_CREDIT_BYTES);
    if (bytes <= left) return true;
    tc_message_set("out of host memory: %zu bytes were needed, but the machine or its container "
                   "has only %zu left",
                   bytes, left);
    return false;
}

static bool take_credit(size_t bytes) {
    return bytes <= MOST_CREDIT_BYTES && atomic_fetch_sub(&credit, bytes) >= (ptrdiff_t)bytes;
}

static header *map_block(size_t bytes) {
    header *block = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (block == MAP_FAILED) return NULL;
    block->mapped_bytes = bytes;
    LIST_INSERT_HEAD(&mappings, block, in_mappings);
    mapped_bytes += bytes;
    return block;
}

/* AddressSanitizer guards only the C library's blocks. */
static bool is_mapped(size_t bytes) {
    return bytes >= LEAST_MAPPED_BYTES && !TC_POISONS;
}

static header *take_block(size_t bytes) {
    header *block = is_mapped(bytes) ? map_block(bytes) : tc_allocate(&tc_system_allocator, bytes);
    if (!block)
        tc_message_set("out of host memory: %zu bytes were needed", bytes);
    else if (!is_mapped(bytes))
        block->mapped_bytes = 0;
    return block;
}

static header *take_block_if_left(size_t bytes) {
    const bool has_credit = take_credit(bytes);
    if (has_credit && !is_mapped(bytes)) return take_block(bytes);
    static pthread_once_t initialized = PTHREAD_ONCE_INIT;
    pthread_once(&initialized, init_lock);
    if (lock_status != TERCEL_OK) return NULL;
    tc_lock_acquire(&lock);
    header *block = has_credit || ask_for(bytes) ? take_block(bytes) : NULL;
    tc_lock_release(&lock);
    return block;
}

static void *allocate(void *user, size_t bytes, size_t alignment) {
    (void)user, (void)alignment; /* nothing asks for more than TC_ALIGNMENT */
    header *block = take_block_if_left(TC_MIN(bytes, (size_t)PTRDIFF_MAX) + TC_ALIGNMENT);
    return block ? (char *)block + TC_ALIGNMENT : NULL;
}

static void release(void *user TC_UNUSED, void *memory) {
    header *block = (header *)((char *)memory - TC_ALIGNMENT);
    if (block->mapped_bytes == 0) {
        tc_release(&tc_system_allocator, block);
        return;
    }
    tc_lock_acquire(&lock);
    LIST_REMOVE(block, in_mappings);
    mapped_bytes -= block->mapped_bytes;
    tc_lock_release(&lock);
    munmap(block, block->mapped_bytes);
}

const tercel_allocator tc_default_allocator = {TERCEL_INIT(tercel_allocator), .allocate = allocate,
                                               .release = release};
