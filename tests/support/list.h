/* TC_PUSH for test code, where running out of memory fails the test. */
#pragma once

#include "tests/support/graph.h"

/* Passes on a pointer from a pool, unless it is NULL. */
void *test_allocated(void *pointer) __attribute__((returns_nonnull));

#define TEST_PUSH(g, list, item)                                                                   \
    do {                                                                                           \
        if ((list)->count == (list)->capacity)                                                     \
            (list)->items = test_allocated(                                                        \
                tc_pool_grow((g)->pool, (list)->items, &(list)->capacity, sizeof *(list)->items)); \
        (list)->items[(list)->count++] = (item);                                                   \
    } while (0)
