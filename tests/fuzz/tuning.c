/* Reads a tuning cache of either format. A sound file must give the choices that it has for this
 * card, and any other a warning and none. */
#include "engine/tuning/table.h"
#include "tests/fuzz/fuzz.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { NAME_BYTES = 16, VERSION_AT = 14 };

/* The end of an entry, in either format. */
typedef struct entry {
    tc_digest key;
    tc_choice choice;
} entry;

typedef struct layout {
    const char *name;
    size_t header, step; /* the header ends with the checksum */
    bool shares_identity;
} layout;

static const layout *layout_of(const uint8_t *data, size_t size) {
    static const layout first = {"tercel tuning 1\n", 48, 24, true},
                        second = {"tercel tuning 2\n", 32, 40, false};
    return size > VERSION_AT && data[VERSION_AT] % 2 ? &first : &second;
}

static tc_digest checksum(const layout *l, const uint8_t *data, size_t size) {
    tc_digest sum = {0};
    tc_digest_add(&sum, data + l->header, size - l->header);
    return sum;
}

static bool is_sound(const layout *l, const uint8_t *data, size_t size) {
    if (size < l->header || (size - l->header) % l->step != 0) return false;
    const tc_digest sum = checksum(l, data, size);
    return memcmp(data, l->name, NAME_BYTES) == 0 &&
           memcmp(data + l->header - sizeof sum, &sum, sizeof sum) == 0;
}

static size_t identity_at(const layout *l, size_t entry_at) {
    return l->shares_identity ? NAME_BYTES : entry_at;
}

/* Whether an entry is of this card, whose identity is all zeros, and has the key, if one is given.
 */
static bool has_ours(const layout *l, const uint8_t *data, size_t size, const tc_digest *key) {
    for (size_t at = l->header; at + l->step <= size; at += l->step)
        if (memcmp(data + identity_at(l, at), &(tc_digest){0}, sizeof(tc_digest)) == 0 &&
            (!key || memcmp(data + at + l->step - sizeof(entry), key, sizeof *key) == 0))
            return true;
    return false;
}

static void count_warning(void *count, tercel_log_level level, const char *message) {
    *(int *)count += level == TERCEL_LOG_WARNING && *message;
}

static void check(tc_tuning *tuning, const uint8_t *data, size_t size, int warnings) {
    const layout *l = layout_of(data, size);
    const bool sound = is_sound(l, data, size);
    const bool serves = sound && (size == l->header || has_ours(l, data, size, NULL));
    FUZZ_CHECK(warnings == !serves, "a wrong verdict");
    for (size_t end = l->header + l->step; end <= size; end += l->step) {
        entry found;
        memcpy(&found.key, data + end - sizeof found, sizeof found.key);
        const bool ours = sound && has_ours(l, data, size, &found.key);
        FUZZ_CHECK(tc_tuning_find(tuning, found.key, &found.choice) == ours, "a wrong key");
        FUZZ_CHECK(!ours || memmem(data, size, &found, sizeof found), "a wrong choice");
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const int file = memfd_create("tuning", 0);
    FUZZ_CHECK(write(file, data, size) == (ssize_t)size, "cannot write the input");
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    int warnings = 0;
    const tercel_options options = {TERCEL_INIT(tercel_options), .tuning_cache = path,
                                    .log = count_warning, .log_user = &warnings};
    tc_pool *pool;
    const tc_settings *settings;
    tc_tuning *tuning;
    FUZZ_CHECK(tc_settings_open(&options, NULL, &pool, &settings) == TERCEL_OK &&
                   tc_tuning_open(pool, settings, (tc_digest){0}, &tuning) == TERCEL_OK,
               tc_message_buffer());
    check(tuning, data, size, warnings);
    tc_pool_free(pool);
    return close(file);
}

/* Mostly mends the header afterwards, since no mutation would meet its checksum. */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed) {
    fuzz_seed(seed);
    size = LLVMFuzzerMutate(data, size, room);
    if (size > VERSION_AT && fuzz_one_in(8)) data[VERSION_AT] ^= 1;
    const layout *l = layout_of(data, size);
    if (size < l->header || fuzz_one_in(3)) return size;
    if (!fuzz_one_in(4)) size -= (size - l->header) % l->step;
    for (size_t at = l->header; at + l->step <= size; at += l->step)
        if (fuzz_one_in(2)) memset(data + identity_at(l, at), 0, sizeof(tc_digest));
    const tc_digest sum = checksum(l, data, size);
    memcpy(data, l->name, NAME_BYTES);
    memcpy(data + l->header - sizeof sum, &sum, sizeof sum);
    return size;
}
