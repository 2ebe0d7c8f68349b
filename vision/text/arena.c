/* Each allocation is a block of its own, so that sanitizers see its ends. */
#include "vision/text/arena.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct tc_arena_block {
    struct tc_arena_block *previous;
    max_align_t content[];
};

void tc_arena_free(tc_arena *arena) {
    while (arena->last) {
        struct tc_arena_block *block = arena->last;
        arena->last = block->previous;
        free(block);
    }
    arena->exhausted = false;
}

void *tc_arena_take(tc_arena *arena, size_t count, size_t size) {
    struct tc_arena_block *block = NULL;
    size_t bytes = 0;
    if (!arena->exhausted && !__builtin_mul_overflow(count, size, &bytes) &&
        !__builtin_add_overflow(bytes, sizeof *block, &bytes))
        block = calloc(1, bytes);
    arena->exhausted = !block;
    if (!block) return NULL;
    block->previous = arena->last;
    arena->last = block;
    return block->content;
}

const char *tc_arena_copy(tc_arena *arena, const char *text, size_t length) {
    char *copy = tc_arena_take(arena, length + 1, 1);
    return copy ? memcpy(copy, text, length) : "";
}

const char *tc_arena_format(tc_arena *arena, const char *format, ...) {
    char *text = NULL;
    va_list arguments;
    va_start(arguments, format);
    const int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    arena->exhausted |= length < 0;
    if (length < 0) return "";
    const char *copy = tc_arena_copy(arena, text, (size_t)length);
    free(text);
    return copy;
}

const char *tc_arena_join(tc_arena *arena, const char *list, const char *item) {
    return *list ? tc_arena_format(arena, "%s, %s", list, item) : item;
}

void tc_items_add(tc_arena *arena, tc_items *list, const void *item) {
    if (list->count == list->capacity) {
        const size_t capacity = list->capacity ? 2 * list->capacity : 4;
        const void **grown = tc_arena_take(arena, capacity, sizeof *grown);
        if (!grown) return;
        if (list->count) memcpy(grown, list->items, list->count * sizeof *grown);
        list->items = grown;
        list->capacity = capacity;
    }
    list->items[list->count++] = item;
}
