/* Small allocations and lists. The command has no way on without them, so these exit with status 3
 * when memory runs out. Tensors, pictures and files check their own, large allocations. */
#pragma once

#include <stddef.h>

#define TC_LENGTH(array) (sizeof(array) / sizeof((array)[0]))

/* Returns `memory` unless it is NULL. */
void *tc_or_exit(void *memory) __attribute__((returns_nonnull));

void *tc_zeroed(size_t count, size_t size) __attribute__((returns_nonnull));

typedef struct tc_list {
    void **items;
    size_t count;
    size_t capacity;
} tc_list;

void tc_list_add(tc_list *list, void *item);

/* Removes and returns the first item, of which there must be one. */
void *tc_list_take_first(tc_list *list);

/* Empties the list, handing each item to `release` unless that is NULL. */
void tc_list_clear(tc_list *list, void (*release)(void *));
