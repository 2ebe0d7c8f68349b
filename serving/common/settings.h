/* The library's options from pairs of texts, which is how Triton and ONNX Runtime pass them. */
#pragma once

#include <tercel/plugin.h>

/* The options point into this struct. The device is left unset. */
typedef struct tc_serving_settings {
    tercel_options options;
    tercel_context_options context;
    tercel_limits limits;
    float score_threshold, iou_threshold;
    tercel_registry *registry; /* the caller frees it, after a failure too */
    char problem[1024];        /* why a setting was refused; it starts with the key */
} tc_serving_settings;

void tc_serving_settings_start(tc_serving_settings *p);

/* The paths of plugins start at `folder`. If that is NULL, there is no such setting. */
tercel_status tc_serving_settings_read(tc_serving_settings *p, const char *key, const char *text,
                                       const char *folder);
