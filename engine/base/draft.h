/* Writing a file or a folder under another name, so that only a complete one takes its place. A
 * failure's message is the bare reason, for the caller to add to. */
#pragma once

#include "engine/base/settings.h"

typedef struct tc_piece {
    const void *data;
    size_t size, offset;
} tc_piece;

/* It is removed with its pool, unless it has been committed by then. */
typedef struct tc_draft {
    const char *path;
    const char *temporary; /* NULL once it has its name */
} tc_draft;

/* The pieces are in order, and `cancel` may be NULL. An old file passes on its permissions. */
tc_status tc_draft_file(tc_pool *pool, const char *path, const tc_piece *pieces, size_t count,
                        const tercel_cancel_flag *cancel, tc_draft **draft);

/* An empty one, for the caller to fill. */
tc_status tc_draft_folder(tc_pool *pool, const char *path, tc_draft **draft);

tc_status tc_draft_commit(tc_draft *draft);

/* Drafts and commits. */
tc_status tc_replace_file(tc_pool *pool, const char *path, const void *bytes, size_t size);
