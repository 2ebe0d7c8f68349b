/* Digests from xxHash, and open addressing on top of them. */
#include "engine/base/hash.h"

#include <string.h>
#include <xxhash.h>

typedef struct tc_named {
    const char *name;
    void *item;
} tc_named;

void tc_digest_add(tc_digest *digest, const void *data, size_t bytes) {
    const XXH128_hash_t part = XXH3_128bits(data, bytes);
    const uint64_t chain[] = {digest->low, digest->high, part.low64, part.high64};
    const XXH128_hash_t whole = XXH3_128bits(chain, sizeof chain);
    *digest = (tc_digest){whole.low64, whole.high64};
}

void tc_digest_add_text(tc_digest *digest, const char *text) {
    tc_digest_add(digest, text, strlen(text));
}

/* The entry that holds `name`, or the empty one where it belongs. */
static tc_named *probe(const tc_names *names, const char *name) {
    const size_t mask = names->capacity - 1;
    size_t at = XXH3_64bits(name, strlen(name)) & mask;
    while (names->entries[at].name && strcmp(names->entries[at].name, name) != 0)
        at = (at + 1) & mask;
    return &names->entries[at];
}

void *tc_names_find(const tc_names *names, const char *name) {
    return names->capacity ? probe(names, name)->item : NULL;
}

static tc_status grow(tc_names *names, tc_pool *pool) {
    tc_names larger = {.count = names->count, .capacity = TC_MAX(2 * names->capacity, 16)};
    TC_NEW(larger.entries, pool, larger.capacity);
    for (size_t i = 0; i < names->capacity; i++)
        if (names->entries[i].name) *probe(&larger, names->entries[i].name) = names->entries[i];
    *names = larger;
    return TERCEL_OK;
}

tc_status tc_names_set(tc_names *names, tc_pool *pool, const char *name, void *item) {
    if (2 * names->count >= names->capacity) TC_TRY(grow(names, pool));
    tc_named *entry = probe(names, name);
    names->count += entry->name == NULL;
    *entry = (tc_named){name, item};
    return TERCEL_OK;
}

typedef struct spelling {
    char letters[2 * 16 + 1];
} spelling;

static spelling spell(tc_digest digest) {
    spelling s = {0};
    for (int i = 0; i < 16; i++, digest.low >>= 4, digest.high >>= 4) {
        s.letters[i] = (char)('a' + (digest.low & 15));
        s.letters[16 + i] = (char)('a' + (digest.high & 15));
    }
    return s;
}

void *tc_names_find_digest(const tc_names *names, tc_digest digest) {
    const spelling name = spell(digest);
    return tc_names_find(names, name.letters);
}

tc_status tc_names_set_digest(tc_names *names, tc_pool *pool, tc_digest digest, void *item) {
    const spelling name = spell(digest), *kept = tc_pool_copy(pool, &name, 1, sizeof name);
    TC_TRY_MEMORY(kept);
    return tc_names_set(names, pool, kept->letters, item);
}
