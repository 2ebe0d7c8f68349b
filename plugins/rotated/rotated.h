/* TC_PRIM_DropRotated: suppression among rotated boxes, as Ultralytics does it. A candidate goes if
 * any better one of its class overlaps it, even one that goes too, so none waits for another.
 *
 * The boxes are [B,N,5]: a centre, a size and an angle. The candidates are the rows, classes and
 * scores that TC_PRIM_Select gives, [B,K] each and the best first. The result is their scores, with
 * 0 for those that go. */
#pragma once

#include "plugins/common/shared.h"

enum { TC_ROTATED_BOXES, TC_ROTATED_ROWS, TC_ROTATED_CLASSES, TC_ROTATED_SCORES };

#define TC_GAUSSIAN_EPSILON 1e-7F

typedef struct tc_rotated_params {
    float least_distance; /* closer boxes overlap; see tc_gaussian_distance() */
    bool class_agnostic;
} tc_rotated_params;

/* A box as the normal distribution that has its centre and covariance. */
typedef struct tc_gaussian {
    float x, y, xx, yy, xy;
} tc_gaussian;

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
    const float along = box[2] * box[2] / 12, across = box[3] * box[3] / 12;
    const float c = cosf(box[4]), s = sinf(box[4]);
    const tc_gaussian gaussian = {box[0], box[1], along * c * c + across * s * s,
                                  along * s * s + across * c * c, (along - across) * c * s};
    p->gaussians[candidate] = gaussian;
}

TC_SHARED float tc_gaussian_spread(tc_gaussian g) {
    return tc_greater(g.xx * g.yy - g.xy * g.xy, 0);
}

/* Bhattacharyya's. The probabilistic IoU of the boxes is 1 - sqrt(1 - exp(-distance)). */
TC_SHARED float tc_gaussian_distance(tc_gaussian a, tc_gaussian b) {
    const float dx = a.x - b.x, dy = a.y - b.y;
    const float xx = a.xx + b.xx, yy = a.yy + b.yy, xy = a.xy + b.xy, joint = xx * yy - xy * xy;
    const float apart =
        (xx * dy * dy + yy * dx * dx - 2 * xy * dx * dy) / (joint + TC_GAUSSIAN_EPSILON);
    const float own = 4 * sqrtf(tc_gaussian_spread(a) * tc_gaussian_spread(b));
    return apart / 4 + logf(joint / (own + TC_GAUSSIAN_EPSILON) + TC_GAUSSIAN_EPSILON) / 2;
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
