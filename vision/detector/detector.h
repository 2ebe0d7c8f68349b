/* What a detector holds. */
#pragma once

#include "vision/detector/preparer.h"
#include "vision/presets/presets.h"

#include <stdatomic.h>

/* What a detector and its clones share. It does not change once it is loaded. */
typedef struct tc_loaded_detector {
    atomic_size_t references;
    tercel_model *model;
    const tc_fitted_preset *fitted;
    tc_preset preset; /* with the caller's thresholds and limit */
    tercel_detector_info info;
    /* The caller's, for the models that crop. */
    tercel_limits limits;
    tercel_allocator allocator;
} tc_loaded_detector;

struct tercel_detector {
    tc_loaded_detector *loaded;
    tercel_context *context;
    bool has_callers_stream;
    tc_feeder *feeder;
    /* Room for two runs, of `info.batch` frames each. */
    tercel_frame *frames;
    tc_frame_view *views;
    tc_preparer *croppers[2]; /* by tercel_memory, as last used */
};

/* Applies the caller's choices, which may be NULL and 0, after checking them. */
tercel_status tc_override_preset(tc_preset *preset, const float *score_threshold,
                                 const float *iou_threshold, size_t max_detections);
