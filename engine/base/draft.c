/* A draft is a hidden neighbour of its place, so that renaming it stays on one file system. */
#include "engine/base/draft.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <libgen.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static tc_status failure(void) {
    char reason[128];
    return TC_FAIL(TERCEL_ERROR_IO, "%s", strerror_r(errno, reason, sizeof reason));
}

static int remove_entry(const char *path, const struct stat *info TC_UNUSED, int kind TC_UNUSED,
                        struct FTW *place TC_UNUSED) {
    return remove(path);
}

static void discard(void *draft) {
    enum { OPEN_FOLDERS = 3 };
    const char *temporary = ((tc_draft *)draft)->temporary;
    /* NOLINTNEXTLINE(concurrency-mt-unsafe): only with FTW_CHDIR */
    if (temporary) nftw(temporary, remove_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS);
}

/* Gives a name that the caller puts into the draft once it has made that file. */
static tc_status start(tc_pool *pool, const char *path, tc_draft **draft, const char **name) {
    static atomic_uint serial;
    char *copy = tc_pool_format(pool, "%s", path);
    TC_TRY_MEMORY(copy);
    TC_TRY_MEMORY(*name = tc_pool_format(pool, "%s/.tercel-%d-%u.part", dirname(copy),
                                         (int)getpid(), serial++));
    TC_NEW(*draft, pool, 1);
    (*draft)->path = path;
    return tc_pool_defer(pool, discard, *draft);
}

static bool is_all_zero(const uint8_t *bytes, size_t size) {
    return bytes[0] == 0 && memcmp(bytes, bytes + 1, size - 1) == 0;
}

/* Long runs of zeros are left as holes. */
static tc_status write_piece(int file, tc_piece piece, const tercel_cancel_flag *cancel) {
    enum { CHUNK = 1 << 20 };
    for (size_t done = 0; done < piece.size;) {
        if (tc_is_raised(cancel)) return TC_FAIL(TERCEL_ERROR_CANCELLED, "saving was cancelled");
        const uint8_t *bytes = (const uint8_t *)piece.data + done;
        const size_t size = TC_MIN(piece.size - done, CHUNK);
        const ssize_t written = size == CHUNK && is_all_zero(bytes, size)
                                    ? CHUNK
                                    : pwrite(file, bytes, size, (off_t)(piece.offset + done));
        if (written < 0 && errno != EINTR) return failure();
        if (written > 0) done += (size_t)written;
    }
    return TERCEL_OK;
}

static tc_status write_pieces(int file, const tc_piece *pieces, size_t count,
                              const tercel_cancel_flag *cancel) {
    for (size_t i = 0; i < count; i++) TC_TRY(write_piece(file, pieces[i], cancel));
    const size_t size = count ? pieces[count - 1].offset + pieces[count - 1].size : 0;
    return ftruncate(file, (off_t)size) == 0 && fsync(file) == 0 ? TERCEL_OK : failure();
}

tc_status tc_draft_file(tc_pool *pool, const char *path, const tc_piece *pieces, size_t count,
                        const tercel_cancel_flag *cancel, tc_draft **draft) {
    struct stat old;
    const bool exists = stat(path, &old) == 0;
    if (exists && !S_ISREG(old.st_mode)) return TC_FAIL(TERCEL_ERROR_IO, "it is not a plain file");
    const mode_t mode = exists ? old.st_mode & ACCESSPERMS : DEFFILEMODE;
    const char *name;
    TC_TRY(start(pool, path, draft, &name));
    const int file = open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (file < 0) return failure();
    (*draft)->temporary = name;
    if (exists) (void)fchmod(file, mode); /* past the umask; not every file system can */
    const tc_status status = write_pieces(file, pieces, count, cancel);
    return close(file) != 0 && status == TERCEL_OK ? failure() : status;
}

tc_status tc_draft_folder(tc_pool *pool, const char *path, tc_draft **draft) {
    const char *name;
    TC_TRY(start(pool, path, draft, &name));
    if (mkdir(name, ACCESSPERMS) != 0) return failure();
    (*draft)->temporary = name;
    return TERCEL_OK;
}

tc_status tc_draft_commit(tc_draft *draft) {
    if (rename(draft->temporary, draft->path) != 0) return failure();
    draft->temporary = NULL;
    return TERCEL_OK;
}

tc_status tc_replace_file(tc_pool *pool, const char *path, const void *bytes, size_t size) {
    tc_draft *draft;
    TC_TRY(tc_draft_file(pool, path, &(tc_piece){.data = bytes, .size = size}, 1, NULL, &draft));
    return tc_draft_commit(draft);
}
