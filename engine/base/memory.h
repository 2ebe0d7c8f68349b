/* Host memory. Nearly everything lives in a pool and goes with it, so a function that fails just
 * returns, with nothing to undo. */
#pragma once

#include "engine/base/status.h"

/* Of every block from the allocator, and of pool blocks this large: a cache line. */
enum { TC_ALIGNMENT = 64 };

extern const tercel_allocator tc_system_allocator;

/* Uninitialised memory, or NULL, for which the allocator of a model's settings sets the message. */
void *tc_allocate(const tercel_allocator *allocator, size_t bytes);
void tc_release(const tercel_allocator *allocator, void *memory);

enum { TC_HUGE_PAGE = 2 << 20 };

/* For memory that runs go over again and again. Weights are better without: they are read in order,
 * and a hypervisor that takes back free huge pages makes the first touch of one very slow. */
void tc_prefer_huge_pages(void *memory, size_t bytes);

/* For new memory that is about to be filled: one call is cheaper than a fault on each page. */
void tc_populate(void *memory, size_t bytes);

/* Start one as `(tc_pool){.allocator = allocator}`. The allocator must outlive it. */
typedef struct tc_pool {
    const tercel_allocator *allocator;
    struct tc_chunk *chunks; /* the one being filled comes first */
    struct tc_chunk *spare;  /* emptied by tc_pool_rewind() */
    struct tc_cleanup *cleanups;
    size_t bytes;     /* held from the allocator */
    size_t most_used; /* between two rewinds, since its owner last reset this */
} tc_pool;

/* Room for `count` items, or NULL with the message set. A count of zero gives a valid pointer. */
void *tc_pool_zeroed(tc_pool *pool, size_t count, size_t size);
void *tc_pool_uninitialized(tc_pool *pool, size_t count, size_t size);
void *tc_pool_copy(tc_pool *pool, const void *items, size_t count, size_t size);
/* A terminated copy of `size` bytes. */
char *tc_pool_text(tc_pool *pool, const char *text, size_t size);
char *tc_pool_join(tc_pool *pool, const char *first, const char *second);
char *tc_pool_format(tc_pool *pool, const char *format, ...) TC_PRINTF(2);

/* Has `cleanup` called when the pool is rewound or freed, latest first. On failure it is called
 * at once. This is how a pool owns a mapping, a device buffer or a library's handle. */
tc_status tc_pool_defer(tc_pool *pool, void (*cleanup)(void *), void *argument);

/* Moves blocks that share their memory with no other to the pool that `heir` names for each, if it
 * names one. That pool has the same allocator. Every block of more than 256 KiB qualifies. */
void tc_pool_hand_over(tc_pool *pool, tc_pool *(*heir)(void *, const void *block, size_t bytes),
                       void *argument);

/* Forgets the contents but keeps the memory: the same requests again allocate nothing. */
void tc_pool_rewind(tc_pool *pool);
void tc_pool_free(tc_pool *pool);

/* The same as a `cleanup`, for a pool that goes with another. */
static inline void tc_pool_cleanup(void *pool) {
    tc_pool_free((tc_pool *)pool);
}

/* Returns TERCEL_ERROR_MEMORY from the calling function if `pointer` is NULL. */
#define TC_TRY_MEMORY(pointer)                                                                     \
    do {                                                                                           \
        if (!(pointer)) return TERCEL_ERROR_MEMORY;                                                \
    } while (0)

/* Points `pointer` at `count` zeroed items, or returns from the calling function. */
#define TC_NEW(pointer, pool, count)                                                               \
    do {                                                                                           \
        (pointer) = (__typeof__(pointer))tc_pool_zeroed((pool), (count), sizeof *(pointer));       \
        TC_TRY_MEMORY(pointer);                                                                    \
    } while (0)

/* A growing array in a pool: `TC_LIST(tc_node *) nodes = {0}; TC_PUSH(pool, &nodes, node);`
 * TC_PUSH returns from the calling function on failure. */
#define TC_LIST(type)                                                                              \
    struct {                                                                                       \
        type *items; /* NOLINT(bugprone-macro-parentheses): a type */                              \
        size_t count, capacity;                                                                    \
    }
#define TC_PUSH(pool, list, item)                                                                  \
    do {                                                                                           \
        if ((list)->count == (list)->capacity) {                                                   \
            void *grown_ =                                                                         \
                tc_pool_grow((pool), (list)->items, &(list)->capacity, sizeof *(list)->items);     \
            TC_TRY_MEMORY(grown_);                                                                 \
            (list)->items = (__typeof__((list)->items))grown_;                                     \
        }                                                                                          \
        (list)->items[(list)->count++] = (item);                                                   \
    } while (0)
void *tc_pool_grow(tc_pool *pool, const void *items, size_t *capacity, size_t size);

static inline int64_t tc_divide_up(int64_t value, int64_t divisor) {
    return (value + divisor - 1) / divisor;
}

static inline int64_t tc_round_up(int64_t value, int64_t multiple) {
    return tc_divide_up(value, multiple) * multiple;
}
