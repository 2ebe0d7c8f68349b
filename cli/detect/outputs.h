/* The outputs of a run in which the library sees detections. */
#pragma once

#include "cli/data/array.h"

/* Valid until the context's next run. */
typedef struct tc_detector_outputs {
    const tercel_context *context;
    size_t items; /* of the batch; 0 if the outputs are not detections */
    const char *boxes_name;
    tc_array *masks; /* in float32, or NULL; the owner frees them */
    int64_t mask_width, mask_height;
} tc_detector_outputs;

tc_exit tc_recognise_outputs(const tercel_model *model, const tercel_context *context,
                             tc_detector_outputs *found);
