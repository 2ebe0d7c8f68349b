/* The state of `tercel run`, which the command fills and its report reads. */
#pragma once

#include "cli/accuracy/dump.h"
#include "cli/data/npz.h"
#include "cli/detect/detections.h"
#include "cli/detect/drawing_names.h"
#include "cli/model/session.h"

typedef struct tc_run_settings {
    tc_engine_settings engine;
    tc_input_settings inputs;
    tc_detection_settings detections;
    tc_dump_settings dump;
    const char *output;
    const char *case_folder;
    const char *draw;
    const char *labels;
    const char *font;
    bool json;
    bool reads_folder; /* one of the operands was a folder */
} tc_run_settings;

typedef struct tc_run_state {
    const tc_run_settings *settings;
    const char *path;
    tercel_graph *graph; /* for inner tensors and cases only */
    tercel_model *model;
    tercel_context *context;
    tc_feed feed;
    tc_list labels;
    tc_npz_writer *archive;
    const char *case_draft; /* once the first run is saved */
    json_t *tensors;        /* summaries of this run's inner tensors, by their index */
    tc_exit stopped;        /* by a failure to save one */
    json_t *runs;           /* the results so far, if they are JSON */
    json_t *errors;         /* {file, error} for each picture that was passed over */
    size_t run_count;
    bool draws_in_folder;
    tc_drawing_names drawing_names; /* there, once the first photo is drawn */
    bool hinted;                    /* at `tercel detect` */
} tc_run_state;

/* A picture that was passed over counts, so that it does not change the names of the results. */
static inline bool tc_has_several_runs(const tc_run_state *run) {
    const tc_input *input = tc_feed_photos(&run->feed);
    const size_t files = run->feed.next_file - run->feed.first_file;
    return run->run_count > 0 || tc_feed_has_more(&run->feed) ||
           (json_array_size(run->errors) && files > (input ? (size_t)input->form.batch : 1));
}

/* Prints the results of the run that just ended, or adds them to `runs`, and draws its pictures. */
tc_exit tc_report_run(tc_run_state *run);

/* Claims the file of --draw, or makes its folder. */
tc_exit tc_claim_drawings(tc_run_state *run);
tc_exit tc_draw_photo(tc_run_state *run, const tc_photo *photo, const tc_detections *detections);
