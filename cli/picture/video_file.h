/* The video module's writer, with the command's drafts and exit statuses. */
#pragma once

#include "cli/base/drafts.h"
#include "vision/sources/source.h"

/* All zeros while none is open. */
typedef struct tc_video_file {
    char *path;
    tc_new_file file;
    const tc_video_module *module;
    tc_video_writer *writer;
    double start;  /* when the present source began, in this video's seconds */
    double length; /* so far */
} tc_video_file;

/* For frames like `first`. `path` has been claimed. Close it even after a failure. */
tc_exit tc_video_file_open(const char *path, const tc_source_frame *first, tc_video_file *video);

/* A video's frames keep their timing. Any other, and the first of each video, follows the last. */
tc_exit tc_video_file_add(tc_video_file *video, const tc_source_frame *frame);

/* Keeps the draft if `status` is success and it can be completed. */
tc_exit tc_video_file_close(tc_video_file *video, tc_exit status);
