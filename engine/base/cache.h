/* What a model's plans share, across contexts and threads: packed weights, uploaded constants and
 * library plans. Each is built once, and stays while a plan holds it. Entries that nothing holds
 * stay too, while the whole is little more than the most that was held at once. */
#pragma once

#include "engine/base/hash.h"

typedef struct tc_cache tc_cache;

typedef struct tc_cached {
    tc_pool pool; /* for the item; defer the release of anything else to it */
    void *item;
    size_t device_bytes; /* held outside the pool */
    bool is_cheap;       /* to build again, so it goes with its last holder */
} tc_cached;

/* The cache goes with `owner`, which must outlive every holder. */
tc_status tc_cache_create(tc_pool *owner, tc_cache **cache);

/* Finds the item under `key`, or has `build` fill it in; `build` may use the cache too. The item
 * lasts until `holder` is freed. */
tc_status tc_cache_get(tc_cache *cache, tc_pool *holder, tc_digest key,
                       tc_status (*build)(void *argument, tc_cached *cached), void *argument,
                       void **item);

/* Has `keeper` hold every entry that `holder` holds. */
tc_status tc_cache_keep(tc_cache *cache, const tc_pool *holder, tc_pool *keeper);

/* The lock under which entries are built and freed, for whatever else a model makes lazily. It is
 * recursive, and safe across fork(). */
void tc_cache_lock(tc_cache *cache);
void tc_cache_unlock(tc_cache *cache);

/* Frees the entries that nothing holds. */
void tc_cache_trim(tc_cache *cache);

size_t tc_cache_bytes(tc_cache *cache);
/* Of the large entries that had to be built again soon after they were freed, in all. */
size_t tc_cache_rebuilt_bytes(tc_cache *cache);

typedef struct tc_cache_holder {
    const tc_pool *pool;
    uint64_t last_used;
    size_t bytes;
} tc_cache_holder;

/* Sets the `bytes` of each: an entry that only these hold counts for the latest used of them.
 * Reorders the list, and returns the bytes of the entries that others hold. */
size_t tc_cache_charge(tc_cache *cache, tc_cache_holder **holders, size_t count);
