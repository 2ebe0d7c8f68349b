/* Choosing a preset for a model, and fitting it to that model's inputs and outputs. */
#pragma once

#include "internal/preset.h"
#include "tercel/vision.h"

/* The metadata in which a model may carry the text of its own preset file. */
#define TC_PRESET_KEY "tercel_preset"

typedef struct tc_fitted_preset {
    const char *name;   /* of the built-in preset, or the file's path */
    tc_preset preset;   /* complete, with the preset's own thresholds and limit */
    size_t class_count; /* 0 if the model does not show it */
    size_t label_count;
    const char *const *labels; /* NULL in any gaps */
} tc_fitted_preset;

/* `preset` and `labels` are those of tercel_detector_options. Of `options`, which may be NULL, only
 * the log matters. The result needs none of the arguments. */
TERCEL_API tercel_status tc_fit_preset(tercel_graph *graph, const char *preset, const char *labels,
                                       const tercel_options *options,
                                       const tc_fitted_preset **fitted);
TERCEL_API void tc_fitted_preset_free(const tc_fitted_preset *fitted);
