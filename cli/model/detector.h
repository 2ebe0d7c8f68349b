/* The flags that make a model a detector, and loading one as they say. */
#pragma once

#include "cli/model/session.h"
#include "tercel/vision.h"

typedef struct tc_detector_settings {
    const char *preset;
    const char *labels;
    size_t max_detections;
} tc_detector_settings;

extern const tc_flag tc_detector_flags[];

/* The library's options, without those of a context. It claims the files that they name. */
tc_exit tc_read_detector_options(const tc_detector_settings *settings,
                                 tercel_detector_options *how);

/* Claims the files that it reads, and says which device `auto` chose. Free the detector even after
 * a failure. */
tc_exit tc_load_detector(const char *path, const tc_engine_settings *engine,
                         const tc_detector_settings *settings, tercel_detector **detector);

/* One more for another thread, or with `profile` for timing its steps. */
tc_exit tc_clone_detector(const tercel_detector *detector, const tc_engine_settings *engine,
                          bool profile, tercel_detector **clone);
