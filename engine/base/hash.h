/* Fingerprints of data, and a table from names to pointers. */
#pragma once

#include "engine/base/memory.h"

/* Wide enough to stand for the data. Start from {0} and mix in each part. */
typedef struct tc_digest {
    uint64_t low, high;
} tc_digest;

void tc_digest_add(tc_digest *digest, const void *data, size_t bytes);
void tc_digest_add_text(tc_digest *digest, const char *text);

/* Mixes in a list of integers: a struct's padding must not reach a digest. */
#define TC_DIGEST_INTEGERS(digest, ...)                                                            \
    tc_digest_add((digest), (const int64_t[]){__VA_ARGS__}, sizeof((const int64_t[]){__VA_ARGS__}))

static inline bool tc_digest_equal(tc_digest a, tc_digest b) {
    return a.low == b.low && a.high == b.high;
}

/* Start one as {0}. It keeps the caller's names rather than copies. */
typedef struct tc_names {
    struct tc_named *entries;
    size_t count, capacity;
} tc_names;

void *tc_names_find(const tc_names *names, const char *name);
tc_status tc_names_set(tc_names *names, tc_pool *pool, const char *name, void *item);

/* The same table, for things that are known by a digest of their parts. */
void *tc_names_find_digest(const tc_names *names, tc_digest digest);
tc_status tc_names_set_digest(tc_names *names, tc_pool *pool, tc_digest digest, void *item);
