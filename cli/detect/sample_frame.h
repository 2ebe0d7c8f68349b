/* The one frame that `bench --detect` repeats. */
#pragma once

#include "cli/base/error.h"
#include "tercel/vision.h"

typedef struct tc_sample_frame {
    tercel_frame frame;
    const tercel_source_frame *read; /* NULL if it is random */
} tc_sample_frame;

/* The first frame of a picture or a video or, with no path, seeded noise of 1920x1080. Close it
 * even after a failure; a zeroed one may be closed. */
tc_exit tc_sample_frame_open(const char *path, tc_sample_frame *sample);
void tc_sample_frame_close(tc_sample_frame *sample);
