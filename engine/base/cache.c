/* A hash table of counted entries, with the idle ones queued oldest first. */
#include "engine/base/cache.h"

#include "engine/base/lock.h"

#include <stdlib.h>
#include <sys/queue.h>

enum { FIRST_BUCKETS = 256, SPARE_IDLE_BYTES = 4 << 20, LEAST_REMEMBERED_BYTES = 64 << 10 };

/* It lives in its holder. */
typedef struct hold {
    struct entry *entry;
    const tc_pool *holder;
    LIST_ENTRY(hold) in_entry;
} hold;

typedef struct entry {
    tc_cached cached;
    tc_cache *cache;
    tc_digest key;
    size_t bytes;
    LIST_HEAD(, hold) holds;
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
    uint64_t evicted_keys[256]; /* of the latest large entries, as a ring */
    size_t evictions, rebuilt_bytes;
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

static void remove_entry(entry *e) {
    LIST_REMOVE(e, in_bucket);
    e->cache->entry_count--;
    e->cache->bytes -= e->bytes;
    free_entry(e);
}

static void evict_oldest(tc_cache *cache) {
    entry *e = TAILQ_FIRST(&cache->idle);
    TAILQ_REMOVE(&cache->idle, e, in_idle);
    cache->idle_bytes -= e->bytes;
    if (e->bytes >= LEAST_REMEMBERED_BYTES)
        cache->evicted_keys[cache->evictions++ % TC_COUNT(cache->evicted_keys)] = e->key.low;
    remove_entry(e);
}

void tc_cache_trim(tc_cache *cache) {
    tc_cache_lock(cache);
    // NOLINTNEXTLINE(clang-analyzer-unix.Malloc): removal updates the head through a back link
    while (!TAILQ_EMPTY(&cache->idle)) evict_oldest(cache);
    cache->most_held_bytes = cache->bytes;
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
    hold *h = argument;
    entry *e = h->entry;
    tc_cache *cache = e->cache;
    tc_cache_lock(cache);
    LIST_REMOVE(h, in_entry);
    if (LIST_EMPTY(&e->holds) && e->cached.is_cheap) {
        remove_entry(e);
    } else if (LIST_EMPTY(&e->holds)) {
        TAILQ_INSERT_TAIL(&cache->idle, e, in_idle);
        cache->idle_bytes += e->bytes;
        while (cache->idle_bytes && cache->bytes > cache->most_held_bytes + SPARE_IDLE_BYTES)
            evict_oldest(cache);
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
    if (e && LIST_EMPTY(&e->holds)) {
        TAILQ_REMOVE(&cache->idle, e, in_idle);
        cache->idle_bytes -= e->bytes;
    }
    return e;
}

static bool was_evicted(const tc_cache *cache, tc_digest key) {
    for (size_t i = 0; i < TC_MIN(cache->evictions, TC_COUNT(cache->evicted_keys)); i++)
        if (cache->evicted_keys[i] == key.low) return true;
    return false;
}

static tc_status hold_new(tc_cache *cache, tc_digest key, tc_status (*build)(void *, tc_cached *),
                          void *argument, entry **held) {
    TC_TRY(make_room(cache));
    entry *e = tc_allocate(cache->allocator, sizeof *e);
    TC_TRY_MEMORY(e);
    *e = (entry){.cached.pool.allocator = cache->allocator, .cache = cache, .key = key};
    const tc_status status = build(argument, &e->cached);
    if (status != TERCEL_OK) {
        free_entry(e);
        return status;
    }
    e->bytes = sizeof *e + e->cached.pool.bytes + e->cached.device_bytes;
    cache->bytes += e->bytes;
    if (was_evicted(cache, key)) cache->rebuilt_bytes += e->bytes;
    cache->entry_count++;
    LIST_INSERT_HEAD(&cache->buckets[key.low % cache->bucket_count], e, in_bucket);
    *held = e;
    return TERCEL_OK;
}

tc_status tc_cache_get(tc_cache *cache, tc_pool *holder, tc_digest key,
                       tc_status (*build)(void *argument, tc_cached *cached), void *argument,
                       void **item) {
    hold *h;
    TC_NEW(h, holder, 1);
    tc_cache_lock(cache);
    entry *e = hold_existing(cache, key);
    const tc_status status = e ? TERCEL_OK : hold_new(cache, key, build, argument, &e);
    *h = (hold){.entry = e, .holder = holder};
    if (status == TERCEL_OK) LIST_INSERT_HEAD(&e->holds, h, in_entry);
    cache->most_held_bytes = TC_MAX(cache->most_held_bytes, cache->bytes - cache->idle_bytes);
    tc_cache_unlock(cache);
    TC_TRY(status);
    *item = e->cached.item;
    return tc_pool_defer(holder, let_go, h);
}

static bool is_held_by(const entry *e, const tc_pool *holder) {
    for (const hold *h = LIST_FIRST(&e->holds); h; h = LIST_NEXT(h, in_entry))
        if (h->holder == holder) return true;
    return false;
}

static tc_status keep_locked(tc_cache *cache, const tc_pool *holder, tc_pool *keeper) {
    for (size_t i = 0; i < cache->bucket_count; i++)
        for (entry *e = LIST_FIRST(&cache->buckets[i]); e; e = LIST_NEXT(e, in_bucket)) {
            if (!is_held_by(e, holder) || is_held_by(e, keeper)) continue;
            hold *h;
            TC_NEW(h, keeper, 1);
            *h = (hold){.entry = e, .holder = keeper};
            LIST_INSERT_HEAD(&e->holds, h, in_entry);
            TC_TRY(tc_pool_defer(keeper, let_go, h));
        }
    return TERCEL_OK;
}

tc_status tc_cache_keep(tc_cache *cache, const tc_pool *holder, tc_pool *keeper) {
    tc_cache_lock(cache);
    const tc_status status = keep_locked(cache, holder, keeper);
    tc_cache_unlock(cache);
    return status;
}

size_t tc_cache_bytes(tc_cache *cache) {
    tc_cache_lock(cache);
    const size_t bytes = cache->bytes;
    tc_cache_unlock(cache);
    return bytes;
}

size_t tc_cache_rebuilt_bytes(tc_cache *cache) {
    tc_cache_lock(cache);
    const size_t bytes = cache->rebuilt_bytes;
    tc_cache_unlock(cache);
    return bytes;
}

static int by_pool(const void *a, const void *b) {
    const uintptr_t first = (uintptr_t)(*(tc_cache_holder *const *)a)->pool;
    const uintptr_t second = (uintptr_t)(*(tc_cache_holder *const *)b)->pool;
    return (first > second) - (first < second);
}

/* NULL if one of its holders is not among these. */
static tc_cache_holder *latest_holder(const entry *e, tc_cache_holder **sorted, size_t count) {
    tc_cache_holder *latest = NULL;
    for (const hold *h = LIST_FIRST(&e->holds); h; h = LIST_NEXT(h, in_entry)) {
        const tc_cache_holder *wanted = &(tc_cache_holder){.pool = h->holder};
        tc_cache_holder **found = bsearch(&wanted, sorted, count, sizeof *sorted, by_pool);
        if (!found) return NULL;
        if (!latest || (*found)->last_used > latest->last_used) latest = *found;
    }
    return latest;
}

size_t tc_cache_charge(tc_cache *cache, tc_cache_holder **holders, size_t count) {
    qsort(holders, count, sizeof *holders, by_pool);
    for (size_t i = 0; i < count; i++) holders[i]->bytes = 0;
    tc_cache_lock(cache);
    size_t shared_bytes = cache->bytes - cache->idle_bytes;
    for (size_t i = 0; i < cache->bucket_count; i++)
        for (const entry *e = LIST_FIRST(&cache->buckets[i]); e; e = LIST_NEXT(e, in_bucket)) {
            tc_cache_holder *holder = latest_holder(e, holders, count);
            if (!holder) continue;
            holder->bytes += e->bytes;
            shared_bytes -= e->bytes;
        }
    tc_cache_unlock(cache);
    return shared_bytes;
}
