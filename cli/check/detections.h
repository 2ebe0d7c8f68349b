/* What the cosine rule cannot see in a list of detections: one wrong class, or one misplaced box.
 */
#ifndef TC_CLI_CHECK_DETECTIONS_H
#define TC_CLI_CHECK_DETECTIONS_H

#include "cli/check/rows.h"

/* Detections that score less come and go with rounding, and their boxes wander. */
#define TC_DOUBTFUL_SCORE 0.25

/* Whether that column of the output's rows holds classes or counts, whatever its type. */
bool tc_is_class_column(const tc_pair *pair, size_t column);

/* What is wrong with `pair`, which is among `pairs`, or NULL. The caller frees it. */
char *tc_detection_fault(const tc_tolerance *tolerance, const tc_pair *pairs, size_t count,
                         const tc_pair *pair);

#endif
