/* Decides whether a model's outputs agree with expected ones. */
#ifndef TC_CLI_TOLERANCE_H
#define TC_CLI_TOLERANCE_H

#include <math.h>

#include "cli/base/flags.h"
#include "cli/data/array.h"
#include "tercel/accuracy.h"

typedef struct tc_tolerance {
    tc_amount rtol;
    tc_amount atol;
    tc_amount ptol; /* the percentage of elements that may miss */
    bool shape_only;
    /* From the model, through tc_tolerance_for_model(): */
    tercel_arithmetic arithmetic;
    bool low_precision; /* many layers of float16 or int8, so elements drift */
    bool ranks_rows;    /* TopK or NMS on computed scores, so near ties may swap rows */
} tc_tolerance;

void tc_tolerance_for_model(const tercel_graph_info *graph, tercel_precision precision,
                            tc_tolerance *tolerance);

/* How far one element may be off: relative * |want| + absolute. */
typedef struct tc_margin {
    double relative;
    double absolute;
} tc_margin;

tc_margin tc_margin_for(const tc_tolerance *tolerance, tercel_type type, const double *want,
                        size_t count);

/* NaN equals NaN, and an infinity only itself. */
static inline bool tc_within(tc_margin margin, double got, double want) {
    if (got == want || (isnan(got) && isnan(want))) return true;
    return isfinite(want) && fabs(got - want) <= margin.relative * fabs(want) + margin.absolute;
}

typedef struct tc_verdict {
    bool passed;
    double max_error, error_sum; /* absolute; a NaN on one side alone counts as infinite */
    size_t missed, elements;     /* numbers outside the margin, of those compared */
    char *remark; /* why it failed, or which allowance it needed, or NULL; the caller frees it */
} tc_verdict;

/* Judges all outputs of one run together, since they may share rows. `roles` may be NULL. */
tc_exit tc_judge_outputs(const tc_tolerance *tolerance, const tercel_tensor *const *got,
                         const tercel_tensor *const *want, const tercel_role *roles, size_t count,
                         tc_verdict *verdicts);

#endif
