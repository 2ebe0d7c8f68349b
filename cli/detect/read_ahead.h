/* Decodes the next frames on another thread while the caller works on these. */
#pragma once

#include "cli/base/error.h"
#include "cli/base/memory.h"
#include "tercel/vision.h"

/* Adds the paths of a source's pictures and videos to `files`, and claims them. A source that
 * cannot be opened is added as it is, so that its failure comes in its turn. */
tc_exit tc_list_source(const char *path, tc_list *files);

/* A frame, or why there is none. */
typedef struct tc_reading {
    size_t file; /* its place in the list */
    const tercel_source_frame *frame;
    char *error; /* it names the file; NULL with a frame */
    tc_exit status;
} tc_reading;

void tc_reading_free(tc_reading *reading);

typedef struct tc_read_ahead tc_read_ahead;

/* Keeps up to `depth` frames ready, and fewer if they are huge. `files` holds paths. */
tc_exit tc_read_ahead_start(const tc_list *files, size_t depth, tc_read_ahead **ahead);

/* Waits for one reading, and takes up to `most` if more are ready. `*count` is 0 at the end. It
 * fails only when the command is interrupted. */
tc_exit tc_read_ahead_take(tc_read_ahead *ahead, size_t most, tc_reading *readings, size_t *count);

/* It does not wait for a silent pipe. */
void tc_read_ahead_stop(tc_read_ahead *ahead);
