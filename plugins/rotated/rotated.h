/* TC_PRIM_DropRotated: suppression among rotated boxes, as Ultralytics does it. A candidate goes if
 * any better one of its class overlaps it, even one that goes too, so none waits for another.
 *
 * The boxes are [B,N,5]: a centre, a size and an angle. The candidates are the rows, classes and
 * scores that TC_PRIM_Select gives, [B,K] each and the best first. The result is their scores, with
 * 0 for those that go. */
#pragma once

#include "plugins/rotated/overlap.h"

enum { TC_ROTATED_BOXES, TC_ROTATED_ROWS, TC_ROTATED_CLASSES, TC_ROTATED_SCORES };

typedef struct tc_rotated_params {
    float least_distance; /* closer boxes overlap; see tc_gaussian_iou() */
    bool class_agnostic;
} tc_rotated_params;

typedef struct tc_rotated_problem {
    tc_rotated_params params;
    int64_t images, box_count, candidates;
    const float *boxes, *scores;
    const int32_t *rows, *classes;
    tc_gaussian *gaussians; /* [B,K] */
    float *output;
} tc_rotated_problem;

/* The first step, for each candidate of each image. */
TC_SHARED void tc_make_gaussian(const tc_rotated_problem *p, int64_t candidate) {
    if (p->rows[candidate] < 0) return;
    const float *box =
        p->boxes + 5 * (candidate / p->candidates * p->box_count + p->rows[candidate]);
    p->gaussians[candidate] = tc_gaussian_of(tc_read_rotated_box(box));
}

/* The second step. */
TC_SHARED void tc_judge_rotated(const tc_rotated_problem *p, int64_t candidate) {
    bool goes = p->rows[candidate] < 0;
    for (int64_t other = candidate - candidate % p->candidates; other < candidate && !goes; other++)
        goes = (p->params.class_agnostic || p->classes[other] == p->classes[candidate]) &&
               tc_gaussian_distance(p->gaussians[other], p->gaussians[candidate]) <
                   p->params.least_distance;
    p->output[candidate] = goes ? 0 : p->scores[candidate];
}
