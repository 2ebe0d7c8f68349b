/* A set of node names that only grows. Any thread may read it while one adds to it. */
#pragma once

#include "engine/base/memory.h"

#include <stdatomic.h>

typedef struct tc_listed_name {
    const char *name;
    struct tc_listed_name *_Atomic next;
} tc_listed_name;

/* Start one as `(tc_name_set){.pool.allocator = allocator}`, and end it by freeing its pool. */
typedef struct tc_name_set {
    tc_pool pool;
    tc_listed_name *_Atomic first; /* in the order in which they came */
    atomic_bool has_all;           /* whatever it lists */
} tc_name_set;

bool tc_name_set_has(const tc_name_set *set, const char *name);

/* Keeps a copy. */
tc_status tc_name_set_add(tc_name_set *set, const char *name);
