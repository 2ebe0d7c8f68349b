/* A file is judged by its first bytes, so a stray video is not read whole. */
#include "cli/quantize/samples.h"

#include <errno.h>
#include <fts.h>
#include <string.h>
#include <strings.h>

#include "cli/base/interrupt.h"
#include "cli/base/text.h"
#include "cli/data/npy.h"
#include "cli/data/npz.h"
#include "cli/picture/files.h"

enum { MOST_NOTES = 10 };

/* A .pb file has no mark of its own, and any zip archive has that of .npz. */
static bool is_named(const char *path, const char *extension) {
    const char *dot = strrchr(path, '.');
    return dot && strcasecmp(dot, extension) == 0;
}

bool tc_is_picture_file(const char *path) {
    return tc_is_picture(tc_read_head(path, &(tc_file_head){0}));
}

/* NULL for a sample. */
static const char *reason_to_skip(const FTSENT *entry) {
    if (entry->fts_errno) return strerror(entry->fts_errno);
    if (entry->fts_info != FTS_F) return "it is not a regular file";
    tc_file_head head = {0};
    const tc_bytes bytes = tc_read_head(entry->fts_path, &head);
    if (!bytes.data) return strerror(errno);
    const bool is_sample =
        tc_is_picture(bytes) || tc_bytes_start_with(bytes, TC_NPY_MAGIC) ||
        (tc_bytes_start_with(bytes, TC_NPZ_MAGIC) && is_named(entry->fts_name, ".npz")) ||
        (is_named(entry->fts_name, ".pb") && *entry->fts_name != '.');
    return is_sample ? NULL : "it is not JPEG, PNG, WebP, BMP, TIFF, .npy, .npz or .pb";
}

static int by_name(const FTSENT **a, const FTSENT **b) {
    return strcmp((*a)->fts_name, (*b)->fts_name);
}

static void consider(FTS *walk, FTSENT *entry, tc_list *paths, size_t *skipped) {
    const bool is_folder = entry->fts_info == FTS_D;
    const bool is_hidden = entry->fts_level > 0 && *entry->fts_name == '.';
    if (entry->fts_info == FTS_DP || (is_folder && !is_hidden)) return;
    if (is_folder) fts_set(walk, entry, FTS_SKIP);
    const char *reason = is_folder ? "it is a hidden folder" : reason_to_skip(entry);
    if (!reason)
        tc_list_add(paths, tc_text_copy(entry->fts_path));
    else if (++*skipped <= MOST_NOTES)
        tc_note("skipping %s: %s", entry->fts_path, reason);
}

tc_exit tc_find_samples(const char *folder, tc_list *paths, size_t *skipped) {
    if (!tc_is_folder(folder)) return TC_REFUSE("--calibration: %s is not a folder", folder);
    FTS *walk = tc_or_exit(fts_open((char *[]){(char *)folder, NULL}, FTS_LOGICAL, by_name));
    for (FTSENT *entry; tc_check_interrupt() == TC_EXIT_OK && (entry = fts_read(walk));)
        consider(walk, entry, paths, skipped);
    fts_close(walk);
    TC_NEED(tc_check_interrupt());
    if (*skipped > MOST_NOTES) tc_note("skipping %zu more", *skipped - MOST_NOTES);
    if (paths->count == 0)
        return TC_REFUSE(
            "%s holds no JPEG, PNG, WebP, BMP, TIFF, .npy, .npz or .pb file to calibrate on",
            folder);
    return TC_EXIT_OK;
}
