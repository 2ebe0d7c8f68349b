/* The state of `tercel eval`, which the command sets up, the scoring fills and the report reads. */
#pragma once

#include "cli/base/drafts.h"
#include "cli/eval/classes.h"

/* One way of running the model. */
typedef struct tc_eval_side {
    tercel_detector *detector;
    tc_scorer *scorer;
    tc_scores overall, *by_category;
} tc_eval_side;

typedef struct tc_eval_state {
    const char *path; /* of the model */
    tc_data_set set;
    tc_class_map classes;
    tc_eval_side subject, reference; /* the second has no detector unless two are compared */
    tc_new_file coco;                /* for the subject's detections, if it has a stream */
    size_t saved;                    /* detections in that file */
    size_t scored;                   /* pictures so far */
    json_t *errors;                  /* {file, error} for each picture that could not be read */
    size_t misfits;                  /* pictures of another size than their labels say */
} tc_eval_state;

static inline bool tc_is_comparing(const tc_eval_state *eval) {
    return eval->reference.detector != NULL;
}

/* Doubtful detections add recall, and rank too low to cost precision. */
#define TC_SCORING_THRESHOLD 0.001

void tc_free_eval_side(tc_eval_side *side);

/* Runs both sides on every picture, and fills in their scores. */
tc_exit tc_score_pictures(tc_eval_state *eval);

void tc_print_scores(const tc_eval_state *eval);
json_t *tc_scores_to_json(const tc_eval_state *eval);
