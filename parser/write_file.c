/* Puts a model in place of a file, and past ONNX's 2 GiB its weights in a second one. */
#include "parser/writer.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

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
    tc_span model = {0};
    TC_TRY(spare_source(document, path, path));
    TC_TRY(tc_write_model(pool, document, &data, &model));
    tc_draft *model_file, *data_file = NULL;
    if (model.len + data.size > TC_LARGEST_MESSAGE) {
        TC_TRY(spare_source(document, path, data_path));
        TC_TRY_IN(tc_draft_file(pool, data_path, data.pieces.items, data.pieces.count, cancel,
                                &data_file),
                  "cannot write %s", data.location);
    } else if (data.size) {
        TC_TRY(tc_write_model(pool, document, NULL, &model));
    }
    const tc_piece whole = {.data = model.data, .size = model.len};
    TC_TRY_IN(tc_draft_file(pool, path, &whole, 1, cancel, &model_file), "cannot write the file");
    if (tc_is_raised(cancel)) return TC_FAIL(TERCEL_ERROR_CANCELLED, "saving was cancelled");
    if (data_file) TC_TRY_IN(tc_draft_commit(data_file), "cannot write %s", data.location);
    TC_TRY_IN(tc_draft_commit(model_file), "cannot write the file");
    return TERCEL_OK;
}

tc_status tc_write_file(const tc_document *document, const char *path) {
    tc_pool pool = {.allocator = document->graph->settings->allocator};
    const tc_status status = write_files(&pool, document, path);
    tc_pool_free(&pool);
    return status;
}
