/* Runs a detector over pictures and videos: reading ahead, in batches, and with progress shown. */
#pragma once

#include "cli/detect/read_ahead.h"

/* It lasts for the call that it is given to. */
typedef struct tc_outcome_of_frame {
    size_t file; /* its place in the list */
    const char *path;
    const tercel_source_frame *frame; /* both NULL after a failure */
    const tercel_detections *result;
    const char *error; /* it names the file */
} tc_outcome_of_frame;

typedef tc_exit tc_frame_taker(void *user, const tc_outcome_of_frame *outcome);

/* Hands `take` each frame's result in order, or why a file or a picture has none, and goes on. It
 * stops when `take`, the device or the memory fails. `files` holds paths; see tc_list_source(). */
tc_exit tc_detect_files(tercel_detector *detector, const tc_list *files, tc_frame_taker *take,
                        void *user);
