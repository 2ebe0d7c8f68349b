/* Puts a model in place of a file, and past ONNX's 2 GiB its weights in a second one. */
#include "parser/writer.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct new_file {
    const char *path;
    const char *temporary; /* NULL once it has its name */
} new_file;

static tc_status cannot_write(void) {
    char reason[128];
    return TC_FAIL(TERCEL_ERROR_IO, "cannot write the file: %s",
                   strerror_r(errno, reason, sizeof reason));
}

static tc_status check_cancel(const tercel_cancel_flag *cancel) {
    return tc_is_raised(cancel) ? TC_FAIL(TERCEL_ERROR_CANCELLED, "saving was cancelled")
                                : TERCEL_OK;
}

static bool is_all_zero(const uint8_t *bytes, size_t size) {
    return bytes[0] == 0 && memcmp(bytes, bytes + 1, size - 1) == 0;
}

/* Long stretches of zeros are left as holes. */
static tc_status write_piece(int file, tc_piece piece, const tercel_cancel_flag *cancel) {
    enum { STRETCH = 1 << 20 };
    for (size_t done = 0; done < piece.bytes.len;) {
        TC_TRY(check_cancel(cancel));
        const uint8_t *bytes = piece.bytes.data + done;
        const size_t size = TC_MIN(piece.bytes.len - done, STRETCH);
        const ssize_t written = size == STRETCH && is_all_zero(bytes, size)
                                    ? STRETCH
                                    : pwrite(file, bytes, size, (off_t)(piece.offset + done));
        if (written < 0 && errno != EINTR) return cannot_write();
        if (written > 0) done += (size_t)written;
    }
    return TERCEL_OK;
}

static tc_status write_pieces(int file, const tc_piece *pieces, size_t count,
                              const tercel_cancel_flag *cancel) {
    for (size_t i = 0; i < count; i++) TC_TRY(write_piece(file, pieces[i], cancel));
    const size_t size = count ? pieces[count - 1].offset + pieces[count - 1].bytes.len : 0;
    return ftruncate(file, (off_t)size) == 0 && fsync(file) == 0 ? TERCEL_OK : cannot_write();
}

static void discard(void *file) {
    if (((new_file *)file)->temporary) unlink(((new_file *)file)->temporary);
}

/* The file goes with the pool, unless it has been put in place by then. */
static tc_status write_temporary(tc_pool *pool, const char *path, const tc_piece *pieces,
                                 size_t count, const tercel_cancel_flag *cancel, new_file **made) {
    static atomic_uint serial;
    struct stat old;
    const bool exists = stat(path, &old) == 0;
    if (exists && !S_ISREG(old.st_mode)) return TC_FAIL(TERCEL_ERROR_IO, "it is not a plain file");
    TC_NEW(*made, pool, 1);
    TC_TRY(tc_pool_defer(pool, discard, *made));
    const char *temporary = tc_pool_format(pool, "%s.%d-%u.part", path, (int)getpid(), serial++);
    TC_TRY_MEMORY(temporary);
    const int file = open(temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                          exists ? old.st_mode & 0777 : 0666);
    if (file < 0) return cannot_write();
    **made = (new_file){path, temporary};
    const tc_status status = write_pieces(file, pieces, count, cancel);
    return close(file) != 0 && status == TERCEL_OK ? cannot_write() : status;
}

static tc_status put_in_place(new_file *file) {
    if (rename(file->temporary, file->path) != 0) return cannot_write();
    file->temporary = NULL;
    return TERCEL_OK;
}

tc_status tc_replace_file(tc_pool *pool, const char *path, const void *bytes, size_t size) {
    new_file *file;
    TC_TRY(write_temporary(pool, path, &(tc_piece){{size, (uint8_t *)bytes}}, 1, NULL, &file));
    return put_in_place(file);
}

/* By its identity, or by its place in case the file has been replaced since the load. */
static bool names_file(const char *path, const tc_source_file *file) {
    struct stat facts;
    char resolved[PATH_MAX];
    if (stat(path, &facts) != 0) return false;
    return (facts.st_dev == file->device && facts.st_ino == file->inode) ||
           (realpath(path, resolved) && strcmp(resolved, file->path) == 0);
}

/* A link to the model, of either kind, is replaced on its own: the model stays. */
static bool replaces_file(const char *path, const tc_source_file *file) {
    struct stat facts;
    char resolved[PATH_MAX];
    return lstat(path, &facts) == 0 && !S_ISLNK(facts.st_mode) && realpath(path, resolved) &&
           strcmp(resolved, file->path) == 0;
}

/* What the load read may be replaced only if the model that needs it is replaced too. */
static tc_status spare_source(const tc_document *document, const char *path, const char *target) {
    const tc_source_file *files = document->files.items;
    if (document->files.count == 0 || replaces_file(path, &files[0])) return TERCEL_OK;
    for (size_t i = target == path ? 1 : 0; i < document->files.count; i++)
        if (names_file(target, &files[i]))
            return TC_FAIL(TERCEL_ERROR_ARGUMENT,
                           "will not write over %s, which holds the original model%s", target,
                           i ? "'s weights" : "");
    return TERCEL_OK;
}

static tc_status write_files(tc_pool *pool, const tc_document *document, const char *path) {
    const char *data_path = tc_pool_format(pool, "%s.data", path);
    TC_TRY_MEMORY(data_path);
    const char *slash = strrchr(data_path, '/');
    /* With the weights outside, nothing large is copied just to learn the size. */
    tc_data_file data = {.location = slash ? slash + 1 : data_path};
    const tercel_cancel_flag *cancel = document->graph->settings->cancel;
    tc_piece model = {0};
    TC_TRY(spare_source(document, path, path));
    TC_TRY(tc_write_model(pool, document, &data, &model.bytes));
    new_file *model_file, *data_file = NULL;
    if (model.bytes.len + data.size > TC_LARGEST_MESSAGE) {
        TC_TRY(spare_source(document, path, data_path));
        TC_TRY_IN(write_temporary(pool, data_path, data.pieces.items, data.pieces.count, cancel,
                                  &data_file),
                  "%s", data.location);
    } else if (data.size) {
        TC_TRY(tc_write_model(pool, document, NULL, &model.bytes));
    }
    TC_TRY(write_temporary(pool, path, &model, 1, cancel, &model_file));
    TC_TRY(check_cancel(cancel));
    if (data_file) TC_TRY(put_in_place(data_file));
    return put_in_place(model_file);
}

tc_status tc_write_file(const tc_document *document, const char *path) {
    tc_pool pool = {.allocator = document->graph->settings->allocator};
    const tc_status status = write_files(&pool, document, path);
    tc_pool_free(&pool);
    return status;
}
