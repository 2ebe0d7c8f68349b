/* The line "tercel tuning 2\n", the digest of the entries, and then the entries, which have a fixed
 * size and the host's byte order. Format 1 ranked a library's candidates and knew none of ours, so
 * nothing of it is kept. */
#include "engine/tuning/file.h"

#include "engine/base/draft.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAGIC "tercel tuning "

enum { FORMAT_BYTES = 16, MAX_ENTRIES = 1 << 20 };

static const char FORMAT[FORMAT_BYTES] = MAGIC "2\n", FIRST_FORMAT[FORMAT_BYTES] = MAGIC "1\n";

static tc_status failure(const char *verb, const char *path) {
    return TC_FAIL(TERCEL_ERROR_IO, "cannot %s the tuning cache '%s': %s", verb, path,
                   strerror(errno));
}

static tc_digest checksum(const void *entries, size_t bytes) {
    tc_digest sum = {0};
    tc_digest_add(&sum, entries, bytes);
    return sum;
}

/* ---- Reading --------------------------------------------------------------------------------- */

/* `bytes` follow the format's name. Leaves `state` alone unless they are sound. */
static tc_status read_entries(tc_pool *pool, int file, size_t bytes, tc_tuning_state *state,
                              tc_tuning_entries *entries) {
    tc_digest sum;
    if (read(file, &sum, sizeof sum) != sizeof sum) return TERCEL_OK;
    bytes -= sizeof sum;
    const size_t count = bytes / sizeof(tc_tuning_entry);
    if (bytes % sizeof(tc_tuning_entry) != 0 || count > MAX_ENTRIES) return TERCEL_OK;
    tc_tuning_entry *items;
    TC_NEW(items, pool, count);
    if (read(file, items, bytes) != (ssize_t)bytes || !tc_digest_equal(sum, checksum(items, bytes)))
        return TERCEL_OK;
    *entries = (tc_tuning_entries){.items = items, .count = count, .capacity = count};
    *state = TC_TUNING_SOUND;
    return TERCEL_OK;
}

/* For a file whose first `length` bytes name no format that we know. Text that merely begins with
 * our words, and goes on without a number, is no tuning cache. */
static tc_tuning_state state_of_unknown(const char *name, size_t length) {
    const size_t magic = strlen(MAGIC);
    if (length == 0) return TC_TUNING_EMPTY;
    if (length <= magic || memcmp(name, MAGIC, magic) != 0 || name[magic] < '0' ||
        name[magic] > '9')
        return TC_TUNING_OTHER_FILE;
    return length < FORMAT_BYTES ? TC_TUNING_DAMAGED : TC_TUNING_UNKNOWN_FORMAT;
}

static tc_status read_open(tc_pool *pool, const char *path, int file, tc_tuning_state *state,
                           tc_tuning_entries *entries) {
    struct stat about;
    if (fstat(file, &about) != 0) return failure("read", path);
    if (!S_ISREG(about.st_mode))
        return TC_FAIL(TERCEL_ERROR_IO, "the tuning cache '%s' is not a regular file", path);
    char name[FORMAT_BYTES] = "";
    const ssize_t length = read(file, name, sizeof name);
    if (length < 0) return failure("read", path);
    if (memcmp(name, FORMAT, sizeof name) == 0) {
        *state = TC_TUNING_DAMAGED;
        return read_entries(pool, file, (size_t)about.st_size - sizeof name, state, entries);
    }
    *state = memcmp(name, FIRST_FORMAT, sizeof name) == 0 ? TC_TUNING_OUTDATED
                                                          : state_of_unknown(name, (size_t)length);
    return TERCEL_OK;
}

tc_status tc_tuning_file_read(tc_pool *pool, const char *path, tc_tuning_state *state,
                              tc_tuning_entries *entries) {
    *state = TC_TUNING_MISSING;
    *entries = (tc_tuning_entries){0};
    const int file = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (file < 0) return errno == ENOENT ? TERCEL_OK : failure("read", path);
    const tc_status status = read_open(pool, path, file, state, entries);
    close(file);
    return status;
}

const char *tc_tuning_state_text(tc_tuning_state state) {
    static const char *const texts[] = {[TC_TUNING_SOUND] = "is sound",
                                        [TC_TUNING_MISSING] = "does not exist",
                                        [TC_TUNING_EMPTY] = "is empty",
                                        [TC_TUNING_OUTDATED] = "is from an earlier Tercel",
                                        [TC_TUNING_DAMAGED] = "is damaged",
                                        [TC_TUNING_UNKNOWN_FORMAT] =
                                            "is damaged, or in the format of a later Tercel",
                                        [TC_TUNING_OTHER_FILE] = "is some other kind of file"};
    return texts[state];
}

tc_status tc_tuning_check_replaceable(const char *path, tc_tuning_state state) {
    if (state != TC_TUNING_UNKNOWN_FORMAT && state != TC_TUNING_OTHER_FILE) return TERCEL_OK;
    return TC_FAIL(TERCEL_ERROR_IO,
                   "the tuning cache '%s' %s, so tuning will not replace it; name a new file", path,
                   tc_tuning_state_text(state));
}

/* ---- Writing --------------------------------------------------------------------------------- */

typedef struct locked_file {
    int descriptor;
    struct stat about;
    char path[PATH_MAX]; /* with links resolved */
} locked_file;

/* A forked child shares the descriptor, so closing it would not be enough. */
static void unlock(const locked_file *file) {
    (void)flock(file->descriptor, LOCK_UN);
    close(file->descriptor);
}

static bool wait_for_lock(int descriptor) {
    while (flock(descriptor, LOCK_EX) != 0)
        if (errno != EINTR) return false;
    return true;
}

/* The writer before us replaces the file that we wait on, and then the new one must be locked. */
static tc_status lock(const char *path, locked_file *file) {
    for (;;) {
        file->descriptor = open(path, O_RDWR | O_CREAT | O_NONBLOCK | O_CLOEXEC, 0666);
        if (file->descriptor < 0) return failure("write", path);
        struct stat named;
        const bool locked = wait_for_lock(file->descriptor) &&
                            fstat(file->descriptor, &file->about) == 0 &&
                            realpath(path, file->path) && stat(file->path, &named) == 0;
        if (locked && named.st_dev == file->about.st_dev && named.st_ino == file->about.st_ino)
            return TERCEL_OK;
        const tc_status status = locked ? TERCEL_OK : failure("write", path);
        unlock(file);
        TC_TRY(status);
    }
}

static tc_status replace(tc_pool *pool, const locked_file *file, const tc_tuning_entries *entries) {
    if (entries->count > MAX_ENTRIES)
        return TC_FAIL(TERCEL_ERROR_IO, "the tuning cache '%s' is full; name a new file",
                       file->path);
    const size_t bytes = entries->count * sizeof *entries->items;
    const tc_digest sum = checksum(entries->items, bytes);
    const tc_piece pieces[] = {
        {.data = FORMAT, .size = FORMAT_BYTES},
        {.data = &sum, .size = sizeof sum, .offset = FORMAT_BYTES},
        {.data = entries->items, .size = bytes, .offset = FORMAT_BYTES + sizeof sum}};
    tc_draft *draft;
    tc_status status = tc_draft_file(pool, file->path, pieces, TC_COUNT(pieces), NULL, &draft);
    if (status == TERCEL_OK) status = tc_draft_commit(draft);
    TC_TRY_IN(status, "cannot write the tuning cache '%s'", file->path);
    return TERCEL_OK;
}

tc_status tc_tuning_file_update(tc_pool *pool, const char *path,
                                tc_status (*edit)(void *argument, tc_pool *pool,
                                                  tc_tuning_entries *entries),
                                void *argument) {
    locked_file file;
    TC_TRY(lock(path, &file));
    tc_tuning_state state = TC_TUNING_EMPTY;
    tc_tuning_entries entries = {0};
    tc_status status = read_open(pool, path, file.descriptor, &state, &entries);
    if (status == TERCEL_OK) status = tc_tuning_check_replaceable(path, state);
    if (status == TERCEL_OK) status = edit(argument, pool, &entries);
    if (status == TERCEL_OK) status = replace(pool, &file, &entries);
    unlock(&file);
    return status;
}
