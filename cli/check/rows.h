/* Rounding can swap the rows of a ranked result where their scores nearly tie. This undoes it. */
#ifndef TC_CLI_ROWS_H
#define TC_CLI_ROWS_H

#include "cli/check/tolerance.h"

/* One output and its expected values, as doubles of one shape. NULL arrays take no part. */
typedef struct tc_pair {
    tc_array *got;
    tc_array *want;
    tercel_type type; /* before they were widened */
    tercel_role role;
    size_t count;
    tc_margin margin;
    bool drifts; /* measurements, rather than classes, counts or indices */
    size_t moved_rows;
    /* By row, or NULL: a doubtful row that rounding has replaced with another. The owner frees it.
     */
    bool *replaced;
    size_t rows;
} tc_pair;

/* Reorders the rows of `got` to follow `want`, alike in every output that has those rows. A row
 * moves only to a place whose expected score ties with that of its own place, and where all of its
 * values fit. `drift` widens the margins, as a fraction of each column's largest value. */
void tc_align_rows(const tc_tolerance *tolerance, tc_pair *pairs, size_t count, double drift);

#endif
