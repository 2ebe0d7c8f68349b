/* Memory for what is read from a text, freed all at once. An arena remembers that it ran out, so a
 * reader may go on with an empty text or a shorter list, and ask tc_arena_check() at its end. */
#pragma once

#include "vision/status.h"

/* Starts as all zeros. */
typedef struct tc_arena {
    struct tc_arena_block *last;
    bool exhausted;
} tc_arena;

TERCEL_API void tc_arena_free(tc_arena *arena);

/* Zeroed, or NULL. */
void *tc_arena_take(tc_arena *arena, size_t count, size_t size);

/* These give "" when memory runs out. */
const char *tc_arena_copy(tc_arena *arena, const char *text, size_t length);
const char *tc_arena_format(tc_arena *arena, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* "list, item", or the item alone if the list is empty. */
const char *tc_arena_join(tc_arena *arena, const char *list, const char *item);

typedef struct tc_items {
    const void **items;
    size_t count, capacity;
} tc_items;

void tc_items_add(tc_arena *arena, tc_items *list, const void *item);

/* Passes `status` on, unless the arena has run out. */
static inline tercel_status tc_arena_check(const tc_arena *arena, tercel_status status) {
    return arena->exhausted ? TC_VISION_NO_MEMORY() : status;
}
