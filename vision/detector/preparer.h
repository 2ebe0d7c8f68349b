/* The first half of a pipeline on its own, for crops and for calibration. */
#pragma once

#include "internal/pipeline.h"

/* The model's outputs are the graph's inputs, under their names, or else one picture. */
typedef struct tc_preparer {
    tc_preset preset;
    tercel_model *model;
    tercel_context *context;
    tc_feeder *feeder;
} tc_preparer;

/* `graph` and both kinds of options may be NULL. */
TERCEL_API tercel_status tc_preparer_open(const tercel_graph *graph, const tc_preset *preset,
                                          const tercel_options *options,
                                          const tercel_context_options *context,
                                          tc_preparer **preparer);
TERCEL_API void tc_preparer_free(tc_preparer *preparer);

/* Prepares one frame, which is repeated to fill a fixed batch. */
TERCEL_API tercel_status tc_prepare_frame(tc_preparer *preparer, const tercel_frame *frame);

/* `frame` is from tc_read_frame(). */
tc_frame_view tc_whole_frame(const tc_picture_rule *rule, const tercel_frame *frame);
