/* Holds outputs to stored ones, element by element. judge.c holds them to another run's, at the
 * scale of the whole tensor. Both measure with distance.h, read detections with rows.c, and end in
 * the check of channels. */
#pragma once

#include "tools/accuracy/detections.h"

/* Detections that score less come and go with rounding, and their boxes wander. */
#define TC_DOUBTFUL_SCORE 0.25

/* NaN equals NaN, and an infinity only itself. */
static inline bool tc_within(tc_allowance margin, double got, double want) {
    if (got == want || (isnan(got) && isnan(want))) return true;
    return isfinite(want) && fabs(got - want) <= margin.relative * fabs(want) + margin.absolute;
}

/* One output and its expected values, as float64 of one shape. Others have a `count` of 0. */
typedef struct tc_pair {
    tc_tensor got, want;
    tercel_type type; /* before they were widened */
    tercel_role role;
    size_t count;
    tc_allowance margin;
    bool drifts; /* measurements, rather than classes, counts or indices */
    size_t moved_rows;
    bool *replaced; /* by row, or NULL: a doubtful row that rounding has replaced with another */
    size_t rows;
} tc_pair;

/* `peak` is the largest finite magnitude that is expected. */
tc_allowance tc_margin_for(const tercel_tolerance *tolerance, tercel_type type, double peak);

/* ---- verify_ties.c ---- */

/* Rounding can swap the rows of a ranked result where their scores nearly tie. This reorders the
 * rows of `got` to follow `want`, alike in every output that has those rows. A row moves only to a
 * place whose expected score ties with that of its own place, and where all of its values fit.
 * `drift` widens the margins, as a fraction of each column's largest value. */
tc_status tc_align_rows(tc_pool *pool, const tercel_tolerance *tolerance, tc_pair *pairs,
                        size_t count, double drift);

/* ---- verify_detections.c ---- */

/* Whether that column of the output's rows holds classes or counts, whatever its type. */
bool tc_is_class_column(const tc_pair *pair, size_t column);

/* What a cosine would miss in `pair`, one of the `pairs`: a wrong class, or a box out of place. It
 * is written to `fault`, which otherwise stays empty. */
void tc_find_detection_fault(const tercel_tolerance *tolerance, const tc_pair *pairs, size_t count,
                             const tc_pair *pair, char *fault, size_t size);
