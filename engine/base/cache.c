/* A hash table of counted entries, with the idle ones queued oldest first. */
#include "engine/base/cache.h"

#include "engine/base/lock.h"

#include <sys/queue.h>

enum { FIRST_BUCKETS = 256 };

typedef struct entry {
    tc_cached cached;
    tc_cache *cache;
    tc_digest key;
    size_t holders, bytes;
    LIST_ENTRY(entry) in_bucket;
    TAILQ_ENTRY(entry) in_idle;
} entry;

typedef LIST_HEAD(, entry) bucket;

struct tc_cache {
    const tercel_allocator *allocator;
    tc_lock lock;
    bucket *buckets;
    size_t bucket_count, entry_count;
    TAILQ_HEAD(, entry) idle;
    size_t bytes, idle_bytes, most_held_bytes;
};

void tc_cache_lock(tc_cache *cache) {
    tc_lock_acquire(&cache->lock);
}

void tc_cache_unlock(tc_cache *cache) {
    tc_lock_release(&cache->lock);
}

static void free_entry(entry *e) {
    tc_pool_free(&e->cached.pool);
    tc_release(e->cache->allocator, e);
}

static void evict_oldest(tc_cache *cache) {
    entry *e = TAILQ_FIRST(&cache->idle);
    TAILQ_REMOVE(&cache->idle, e, in_idle);
    LIST_REMOVE(e, in_bucket);
    cache->entry_count--;
    cache->bytes -= e->bytes;
    cache->idle_bytes -= e->bytes;
    free_entry(e);
}

void tc_cache_trim(tc_cache *cache) {
    tc_cache_lock(cache);
    // NOLINTNEXTLINE(clang-analyzer-unix.Malloc): removal updates the head through a back link
    while (!TAILQ_EMPTY(&cache->idle)) evict_oldest(cache);
    tc_cache_unlock(cache);
}

static void destroy(void *argument) {
    tc_cache *cache = argument;
    tc_cache_trim(cache);
    tc_release(cache->allocator, cache->buckets);
}

tc_status tc_cache_create(tc_pool *owner, tc_cache **cache) {
    TC_NEW(*cache, owner, 1);
    (*cache)->allocator = owner->allocator;
    TC_TRY(tc_lock_init(&(*cache)->lock));
    TAILQ_INIT(&(*cache)->idle);
    return tc_pool_defer(owner, destroy, *cache);
}

static void let_go(void *argument) {
    entry *e = argument;
    tc_cache *cache = e->cache;
    tc_cache_lock(cache);
    if (--e->holders == 0) {
        TAILQ_INSERT_TAIL(&cache->idle, e, in_idle);
        cache->idle_bytes += e->bytes;
        while (cache->idle_bytes > cache->most_held_bytes) evict_oldest(cache);
    }
    tc_cache_unlock(cache);
}

static tc_status make_room(tc_cache *cache) {
    if (cache->entry_count < cache->bucket_count) return TERCEL_OK;
    const size_t count = TC_MAX(2 * cache->bucket_count, FIRST_BUCKETS);
    bucket *buckets = tc_allocate(cache->allocator, count * sizeof *buckets);
    TC_TRY_MEMORY(buckets);
    for (size_t i = 0; i < count; i++) LIST_INIT(&buckets[i]);
    for (size_t i = 0; i < cache->bucket_count; i++)
        for (entry *e = LIST_FIRST(&cache->buckets[i]), *next; e; e = next) {
            next = LIST_NEXT(e, in_bucket);
            LIST_INSERT_HEAD(&buckets[e->key.low % count], e, in_bucket);
        }
    tc_release(cache->allocator, cache->buckets);
    cache->buckets = buckets;
    cache->bucket_count = count;
    return TERCEL_OK;
}

static entry *hold_existing(tc_cache *cache, tc_digest key) {
    if (!cache->buckets) return NULL;
    entry *e = LIST_FIRST(&cache->buckets[key.low % cache->bucket_count]);
    while (e && !tc_digest_equal(e->key, key)) e = LIST_NEXT(e, in_bucket);
    if (e && e->holders++ == 0) {
        TAILQ_REMOVE(&cache->idle, e, in_idle);
        cache->idle_bytes -= e->bytes;
    }
    return e;
}

static tc_status hold_new(tc_cache *cache, tc_digest key, tc_status (*build)(void *, tc_cached *),
                          void *argument, entry **held) {
    TC_TRY(make_room(cache));
    entry *e = tc_allocate(cache->allocator, sizeof *e);
    TC_TRY_MEMORY(e);
    *e = (entry){
        .cached.pool.allocator = cache->allocator, .cache = cache, .key = key, .holders = 1};
    const tc_status status = build(argument, &e->cached);
    if (status != TERCEL_OK) {
        free_entry(e);
        return status;
    }
    e->bytes = sizeof *e + e->cached.pool.bytes + e->cached.device_bytes;
    cache->bytes += e->bytes;
    cache->entry_count++;
    LIST_INSERT_HEAD(&cache->buckets[key.low % cache->bucket_count], e, in_bucket);
    *held = e;
    return TERCEL_OK;
}

tc_status tc_cache_get(tc_cache *cache, tc_pool *holder, tc_digest key,
                       tc_status (*build)(void *argument, tc_cached *cached), void *argument,
                       void **item) {
    tc_cache_lock(cache);
    entry *e = hold_existing(cache, key);
    const tc_status status = e ? TERCEL_OK : hold_new(cache, key, build, argument, &e);
    cache->most_held_bytes = TC_MAX(cache->most_held_bytes, cache->bytes - cache->idle_bytes);
    tc_cache_unlock(cache);
    TC_TRY(status);
    *item = e->cached.item;
    return tc_pool_defer(holder, let_go, e);
}

size_t tc_cache_bytes(tc_cache *cache) {
    tc_cache_lock(cache);
    const size_t bytes = cache->bytes;
    tc_cache_unlock(cache);
    return bytes;
}
