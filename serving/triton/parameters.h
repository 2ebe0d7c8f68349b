/* The `parameters` of a config.pbtxt, as the library's options. */
#pragma once

#include "serving/triton/server.h"

#include <jansson.h>
#include <tercel/plugin.h>

/* The options point into this struct. The device is left unset. */
typedef struct tc_parameters {
    tercel_options options;
    tercel_context_options context;
    tercel_limits limits;
    float score_threshold, iou_threshold;
    tercel_registry *registry; /* the caller frees it, after a failure too */
} tc_parameters;

/* Relative paths start at `folder`. */
triton_error tc_read_parameters(json_t *config, const char *folder, tc_parameters *p);
