/* The result of a case is a JSON object, from which every form of report is made. */
#pragma once

#include "cli/base/report.h"

typedef enum tc_grade { TC_PASS, TC_FAIL, TC_ERROR, TC_DISABLED, TC_GRADES } tc_grade;

/* Adds a result to the list, for a tc_checker to fill. */
json_t *tc_outcome_start(json_t *results, const char *name);

/* An error takes its message from tc_problem(). */
void tc_outcome_finish(json_t *result, tc_grade grade, double seconds);

/* A result, summed over its outputs. The texts last as long as the result does. */
typedef struct tc_outcome {
    tc_grade grade;
    const char *name, *status, *device;
    const char *error;
    double max_error, mean_error;
    size_t missed, elements;
    double ms_per_inference; /* 0 unless it was timed */
    double seconds;
} tc_outcome;

tc_outcome tc_outcome_of(const json_t *result);

/* Adds a line of text for each output that has a remark. The caller frees them. */
void tc_outcome_remarks(const json_t *result, tc_list *lines);

void tc_count_grades(const json_t *results, size_t counts[TC_GRADES]);

void tc_print_outcome(const json_t *result);

/* The last line, or else all the results as JSON. */
void tc_print_outcomes(json_t *results, bool json);
