/* The system allocator, and pools carved from chunks. */
#include "engine/base/memory.h"

#include "engine/base/poison.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* Poisoned after each block, so that overruns show inside a pool too. */
enum { GUARD_BYTES = TC_POISONS ? 32 : 0 };

enum { FIRST_CHUNK_BYTES = 2048, LARGEST_SHARED_CHUNK_BYTES = 256 * 1024, SMALL_ALIGNMENT = 16 };

/* The header takes the first TC_ALIGNMENT bytes of its block. */
typedef struct tc_chunk {
    struct tc_chunk *next;
    size_t capacity, used;
} tc_chunk;

typedef struct tc_cleanup {
    struct tc_cleanup *next;
    void (*run)(void *);
    void *argument;
} tc_cleanup;

static void *system_allocate(void *user TC_UNUSED, size_t bytes, size_t alignment) {
    void *memory;
    return posix_memalign(&memory, alignment, bytes) == 0 ? memory : NULL;
}

static void system_release(void *user TC_UNUSED, void *memory) {
    free(memory);
}

const tercel_allocator tc_system_allocator = {
    TERCEL_INIT(tercel_allocator), .allocate = system_allocate, .release = system_release};

void *tc_allocate(const tercel_allocator *allocator, size_t bytes) {
    return allocator->allocate(allocator->user, bytes ? bytes : 1, TC_ALIGNMENT);
}

void tc_prefer_huge_pages(void *memory, size_t bytes) {
    const size_t lead = -(uintptr_t)memory % TC_HUGE_PAGE;
    if (bytes >= lead + TC_HUGE_PAGE)
        madvise((char *)memory + lead, (bytes - lead) / TC_HUGE_PAGE * TC_HUGE_PAGE, MADV_HUGEPAGE);
}

void tc_populate(void *memory, size_t bytes) {
    enum { LEAST_BYTES = 16 << 10 };
    const size_t lead = (uintptr_t)memory % (size_t)getpagesize();
    if (bytes >= LEAST_BYTES) madvise((char *)memory - lead, lead + bytes, MADV_POPULATE_WRITE);
}

void tc_release(const tercel_allocator *allocator, void *memory) {
    if (memory) allocator->release(allocator->user, memory);
}

static char *chunk_data(tc_chunk *chunk) {
    return (char *)chunk + TC_ALIGNMENT;
}

static void release_chunks(tc_pool *pool, tc_chunk **list) {
    while (*list) {
        tc_chunk *chunk = *list;
        *list = chunk->next;
        pool->bytes -= chunk->capacity;
        TC_UNPOISON(chunk_data(chunk), chunk->capacity);
        tc_release(pool->allocator, chunk);
    }
}

/* The smallest spare chunk that is large enough, so that the same requests find the same chunks.
 * The search is cut short in a pool that has thousands. */
static tc_chunk *take_spare(tc_pool *pool, size_t bytes) {
    enum { MOST_COMPARED = 64 };
    tc_chunk **best = NULL;
    size_t compared = 0;
    for (tc_chunk **link = &pool->spare; *link; link = &(*link)->next) {
        const size_t capacity = (*link)->capacity;
        if (capacity >= bytes && (!best || capacity < (*best)->capacity)) best = link;
        if (best && (*best)->capacity <= LARGEST_SHARED_CHUNK_BYTES && ++compared > MOST_COMPARED)
            break;
    }
    if (!best) return NULL;
    tc_chunk *chunk = *best;
    *best = chunk->next;
    return chunk;
}

/* A usual chunk gets its pages at once, so a pool grows by no more than a quarter at a time. */
static tc_chunk *new_chunk(tc_pool *pool, size_t bytes) {
    const size_t usual =
        TC_MIN(TC_MAX(pool->bytes / 4, FIRST_CHUNK_BYTES), LARGEST_SHARED_CHUNK_BYTES);
    /* Ever larger requests would otherwise leave a trail of spare chunks that are too small. */
    const bool outgrown = pool->spare != NULL;
    const size_t capacity =
        bytes > usual / 4 && !outgrown ? bytes : TC_MAX(usual, bytes + bytes / 2);
    tc_chunk *chunk = tc_allocate(pool->allocator, TC_ALIGNMENT + capacity);
    if (!chunk) return NULL;
    if (capacity == usual) tc_populate(chunk, capacity);
    *chunk = (tc_chunk){.capacity = capacity};
    pool->bytes += capacity;
    TC_POISON(chunk_data(chunk), capacity);
    return chunk;
}

/* Takes `bytes` from the start of another chunk, and goes on filling whichever has more room. */
static char *take_from_next_chunk(tc_pool *pool, size_t bytes) {
    tc_chunk *chunk = take_spare(pool, bytes), *current = pool->chunks;
    if (!chunk) chunk = new_chunk(pool, bytes);
    if (!chunk) return NULL;
    chunk->used = bytes;
    const bool keep = current && current->capacity - current->used > chunk->capacity - bytes;
    tc_chunk **link = keep ? &current->next : &pool->chunks;
    chunk->next = *link;
    *link = chunk;
    return chunk_data(chunk);
}

void *tc_pool_uninitialized(tc_pool *pool, size_t count, size_t size) {
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes) || bytes > PTRDIFF_MAX / 2) {
        tc_message_set("out of host memory: %zu items of %zu bytes were needed", count, size);
        return NULL;
    }
    const size_t alignment = bytes >= TC_ALIGNMENT ? TC_ALIGNMENT : SMALL_ALIGNMENT;
    const size_t taken = TC_MAX(bytes, 1) + GUARD_BYTES;
    tc_chunk *chunk = pool->chunks;
    const size_t start = chunk ? (chunk->used + alignment - 1) & ~(alignment - 1) : 0;
    char *block;
    if (chunk && start + taken <= chunk->capacity) {
        chunk->used = start + taken;
        block = chunk_data(chunk) + start;
    } else {
        block = take_from_next_chunk(pool, taken);
    }
    if (block) TC_UNPOISON(block, bytes);
    return block;
}

void *tc_pool_zeroed(tc_pool *pool, size_t count, size_t size) {
    void *block = tc_pool_uninitialized(pool, count, size);
    return block ? memset(block, 0, count * size) : NULL;
}

void *tc_pool_copy(tc_pool *pool, const void *items, size_t count, size_t size) {
    void *block = tc_pool_uninitialized(pool, count, size);
    if (block && count && size) memcpy(block, items, count * size);
    return block;
}

char *tc_pool_text(tc_pool *pool, const char *text, size_t size) {
    char *copy = tc_pool_uninitialized(pool, size + 1, 1);
    if (!copy) return NULL;
    if (size) memcpy(copy, text, size);
    copy[size] = '\0';
    return copy;
}

char *tc_pool_join(tc_pool *pool, const char *first, const char *second) {
    char *text = tc_pool_uninitialized(pool, strlen(first) + strlen(second) + 1, 1);
    if (text) stpcpy(stpcpy(text, first), second);
    return text;
}

char *tc_pool_format(tc_pool *pool, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const int length = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    const size_t bytes = (size_t)TC_MAX(length, 0) + 1;
    char *text = tc_pool_zeroed(pool, bytes, 1);
    if (!text) return NULL;
    va_start(arguments, format);
    vsnprintf(text, bytes, format, arguments);
    va_end(arguments);
    return text;
}

void *tc_pool_grow(tc_pool *pool, const void *items, size_t *capacity, size_t size) {
    const size_t larger = TC_MAX(2 * *capacity, 8);
    void *grown = tc_pool_uninitialized(pool, larger, size);
    if (!grown) return NULL;
    if (*capacity) memcpy(grown, items, *capacity * size);
    *capacity = larger;
    return grown;
}

tc_status tc_pool_defer(tc_pool *pool, void (*cleanup)(void *), void *argument) {
    tc_cleanup *entry = tc_pool_uninitialized(pool, 1, sizeof *entry);
    if (!entry) {
        cleanup(argument);
        return TERCEL_ERROR_MEMORY;
    }
    *entry = (tc_cleanup){pool->cleanups, cleanup, argument};
    pool->cleanups = entry;
    return TERCEL_OK;
}

void tc_pool_hand_over(tc_pool *pool, tc_pool *(*heir)(void *, const void *block, size_t bytes),
                       void *argument) {
    for (tc_chunk **link = &pool->chunks, *chunk; (chunk = *link);) {
        tc_pool *taker = heir(argument, chunk_data(chunk), chunk->used - GUARD_BYTES);
        if (!taker) {
            link = &chunk->next;
            continue;
        }
        *link = chunk->next;
        pool->bytes -= chunk->capacity;
        chunk->next = taker->chunks;
        taker->chunks = chunk;
        taker->bytes += chunk->capacity;
    }
}

static void run_cleanups(tc_pool *pool) {
    for (; pool->cleanups; pool->cleanups = pool->cleanups->next)
        pool->cleanups->run(pool->cleanups->argument);
}

void tc_pool_rewind(tc_pool *pool) {
    run_cleanups(pool);
    size_t used = 0;
    while (pool->chunks) {
        tc_chunk *chunk = pool->chunks;
        used += chunk->used;
        pool->chunks = chunk->next;
        chunk->next = pool->spare;
        pool->spare = chunk;
        TC_POISON(chunk_data(chunk), chunk->capacity);
    }
    pool->most_used = TC_MAX(pool->most_used, used);
}

void tc_pool_free(tc_pool *pool) {
    run_cleanups(pool);
    /* The pool and its allocator may live inside the memory that goes. */
    const tercel_allocator allocator = *pool->allocator;
    tc_pool held = *pool;
    *pool = (tc_pool){.allocator = pool->allocator};
    held.allocator = &allocator;
    release_chunks(&held, &held.chunks);
    release_chunks(&held, &held.spare);
}
