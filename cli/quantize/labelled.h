/* Scores one form of a detector after another on the same labelled pictures. */
#pragma once

#include "cli/eval/state.h"
#include "cli/model/detector.h"

/* Start it with the first three set. */
typedef struct tc_labelled {
    tc_data_set_request request;
    const tc_engine_settings *engine;
    const char *preset;
    tc_eval_state eval;
} tc_labelled;

/* mAP in points. The first call reads the labels. */
tc_exit tc_score_graph(tc_labelled *labelled, tercel_graph *graph, double *map);
void tc_free_labelled(tc_labelled *labelled);
