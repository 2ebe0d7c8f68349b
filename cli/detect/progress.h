/* How far a job of many frames has come, on standard error. */
#pragma once

#include "cli/base/memory.h"
#include "tercel/vision.h"

typedef struct tc_progress {
    const tc_list *files;
    size_t frames;
    double start_ms, due_ms, interval_ms;
} tc_progress;

tc_progress tc_progress_start(const tc_list *files);

/* Counts a frame of the file at that place in the list. A short job shows nothing, and a log gets
 * ever fewer lines. */
void tc_progress_count(tc_progress *progress, size_t file, const tercel_source_frame *frame);
