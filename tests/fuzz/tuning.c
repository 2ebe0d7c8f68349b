/* Reads a tuning cache. A sound file must give the choices that it has for this card. Any other
 * gives none, and a warning unless it is empty or of the first format. */
#include "engine/tuning/table.h"
#include "tests/fuzz/fuzz.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define FORMAT "tercel tuning 2\n"
#define FIRST_FORMAT "tercel tuning 1\n"

enum { NAME_BYTES = 16, HEADER_BYTES = NAME_BYTES + sizeof(tc_digest) };

typedef struct entry {
    tc_digest identity; /* this card's is all zeros */
    tc_digest key;
    tc_choice choice;
} entry;

static entry entry_at(const uint8_t *data, size_t at) {
    entry found;
    memcpy(&found, data + at, sizeof found);
    return found;
}

static tc_digest checksum(const uint8_t *data, size_t size) {
    tc_digest sum = {0};
    tc_digest_add(&sum, data + HEADER_BYTES, size - HEADER_BYTES);
    return sum;
}

static bool is_sound(const uint8_t *data, size_t size) {
    if (size < HEADER_BYTES || (size - HEADER_BYTES) % sizeof(entry) != 0) return false;
    const tc_digest sum = checksum(data, size);
    return memcmp(data, FORMAT, NAME_BYTES) == 0 &&
           memcmp(data + NAME_BYTES, &sum, sizeof sum) == 0;
}

/* Of this card's choices under the key, the first among the most thorough. */
static bool find_ours(const uint8_t *data, size_t size, tc_digest key, tc_choice *choice) {
    bool found = false;
    for (size_t at = HEADER_BYTES; at + sizeof(entry) <= size; at += sizeof(entry)) {
        const entry e = entry_at(data, at);
        if (!tc_digest_equal(e.identity, (tc_digest){0}) || !tc_digest_equal(e.key, key)) continue;
        if (!found || e.choice.thorough > choice->thorough) *choice = e.choice;
        found = true;
    }
    return found;
}

static void count_warning(void *count, tercel_log_level level, const char *message) {
    *(int *)count += level == TERCEL_LOG_WARNING && *message;
}

static void check(tc_tuning *tuning, const uint8_t *data, size_t size, int warnings) {
    const bool sound = is_sound(data, size);
    const bool outdated = size >= NAME_BYTES && memcmp(data, FIRST_FORMAT, NAME_BYTES) == 0;
    FUZZ_CHECK(warnings == !(sound || outdated || size == 0), "a wrong verdict");
    for (size_t at = HEADER_BYTES; at + sizeof(entry) <= size; at += sizeof(entry)) {
        const tc_digest key = entry_at(data, at).key;
        tc_choice wanted = {0}, found = {0};
        const bool ours = sound && find_ours(data, size, key, &wanted);
        FUZZ_CHECK(tc_tuning_find(tuning, key, &found) == ours, "a wrong key");
        FUZZ_CHECK(memcmp(&found, &wanted, sizeof found) == 0, "a wrong choice");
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
    if (size < HEADER_BYTES || fuzz_one_in(3)) return size;
    if (!fuzz_one_in(4)) size -= (size - HEADER_BYTES) % sizeof(entry);
    for (size_t at = HEADER_BYTES; at + sizeof(entry) <= size; at += sizeof(entry)) {
        if (fuzz_one_in(2)) memset(data + at, 0, sizeof(tc_digest));
        if (fuzz_one_in(4)) memset(data + at + offsetof(entry, key), 0, sizeof(tc_digest));
    }
    const tc_digest sum = checksum(data, size);
    memcpy(data, fuzz_one_in(8) ? FIRST_FORMAT : FORMAT, NAME_BYTES);
    memcpy(data + NAME_BYTES, &sum, sizeof sum);
    return size;
}
