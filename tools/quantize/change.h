/* How far one run's results are from those of another. Changes are squared here, since the squares
 * of independent errors add up. */
#pragma once

#include "tools/accuracy/detections.h"

/* Detections below the first score are not looked at, and at most so many are. */
#define TC_LEAST_SCORE 0.02F
enum { TC_MOST_DETECTIONS = 1000 };

/* A weighted mean of squared changes, each at most 1. */
typedef struct tc_changes {
    double sum, weight;
} tc_changes;

static inline void tc_add_change(tc_changes *tally, double square, double weight) {
    tally->sum += weight * (square < 1 ? square : 1);
    tally->weight += weight;
}

/* A run's detections. The rest is NULL unless a preset has given it. */
typedef struct tc_found {
    tc_roles roles;
    const tc_tensor *keypoints, *mask_terms, *prototypes;
} tc_found;

/* ---- change_of_detections.c ---- */

tc_status tc_tally_detections(tc_pool *scratch, const tc_found *got, const tc_found *want,
                              tc_changes *tally);

/* ---- change_of_numbers.c ---- */

/* The root mean square of each element of an output over the samples. It has no type unless the
 * output is floats of one shape. */
tc_status tc_find_usual_sizes(tc_pool *pool, const tc_results *samples, size_t count, size_t output,
                              tc_tensor *usual);

/* The squared error relative to `usual`, or to `want` if that is NULL or has no type. It is 1 if
 * the two cannot be compared. */
tc_status tc_change_of_numbers(tc_pool *scratch, const tc_tensor *got, const tc_tensor *want,
                               const tc_tensor *usual, double *square);
