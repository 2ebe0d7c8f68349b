/* Runs the quantizer's model on the samples, with pictures prepared as `detect` prepares them. */
#pragma once

#include "cli/model/detector.h"
#include "cli/model/feed.h"
#include "cli/quantize/tasks.h"
#include "tercel/quantize.h"

typedef struct tc_calibration {
    tercel_graph *graph;
    tercel_quantizer *quantizer;
    const tc_input_settings *inputs; /* without files, one run has random inputs */
    const tc_engine_settings *engine;
    const char *preset; /* NULL: the model's own, unless flags say how pictures are prepared */
    tc_task_display *display;
} tc_calibration;

/* It also gives the quantizer the preset, if there is one. */
tc_exit tc_calibrate(const tc_calibration *calibration);
