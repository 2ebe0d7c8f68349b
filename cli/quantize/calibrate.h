/* Runs the quantizer's model on the samples, with pictures prepared as `detect` prepares them. */
#pragma once

#include "cli/model/detector.h"
#include "cli/model/feed.h"

typedef struct tc_calibration {
    tercel_graph *graph;
    const tercel_model *model; /* the quantizer's */
    const tc_input_settings *inputs;
    const tc_engine_settings *engine;
    const char *preset; /* NULL: the model's own, unless flags say how pictures are prepared */
} tc_calibration;

tc_exit tc_calibrate(const tc_calibration *calibration);
