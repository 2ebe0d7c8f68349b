/* What the files of a comparison share.
 *
 * The subject runs three ways. An ordinary run gives the outputs that its user gets. A watched run
 * gives each tensor's total error. Then each node runs as a model of its own, on the reference's
 * tensors, which gives the error that it adds itself. */
#pragma once

#include "engine/api/handles.h"
#include "tools/accuracy/detections.h"
#include "tools/accuracy/watch.h"

/* What is known of a value of the graph. */
typedef struct tc_record {
    tercel_difference *difference; /* NULL unless a node computes it */
    tercel_type type;              /* in the subject's run */
    const tc_tensor *kept;         /* an input, or what the reference's run gave */
    bool has_reference;
    bool from_constants;
} tc_record;

/* The handle. Nothing in `result` points outside `pool`. */
typedef struct tc_comparison {
    tercel_comparison result; /* first, so that the caller's pointer finds the pool */
    tc_pool *pool;
} tc_comparison;

typedef struct tc_comparing {
    tercel_compare_spec spec;
    tercel_comparison *result;
    tc_pool *pool;   /* the result's */
    tc_pool work;    /* lasts until the comparison is made */
    tc_pool scratch; /* for one tensor or one trial */

    tercel_options options; /* the subject's; the graph carries its pins */
    tc_document document;   /* with a copy of the graph as written */
    tc_watch computed;      /* lists what its nodes compute */
    tc_record *records;     /* by value */
    tc_tensor *expected;    /* the reference's outputs; one that it lacks has no type */

    bool rounds;                /* either side's device computes in less than float32 */
    bool half;                  /* the subject's device computes in float16 */
    tercel_arithmetic coarsest; /* among the file's tensors */
    tercel_detection_match culprit_detections; /* if it is an NMS plugin */
    size_t done, total;
    /* Nodes that could not be run alone, and why the first could not. */
    size_t untried;
    const char *obstacle;
} tc_comparing;

/* ---- trial.c ---- */

/* One model, run once. It goes with the pool that it was started in. */
typedef struct tc_trial {
    tercel_model *model;
    tercel_context *context;
    tc_results results;
} tc_trial;

/* Makes a context. It and the model go with the pool, even after a failure. */
tc_status tc_adopt_model(tc_pool *pool, tercel_model *model, const tercel_context_options *options,
                         tercel_context **context);

/* `watch` may be NULL. `inputs` follows the graph's inputs; one of no type stays unset. */
tc_status tc_run_trial(const tc_comparing *c, tc_pool *pool, const tc_document *document,
                       const tercel_options *options, const tercel_watch *watch,
                       const tc_tensor *inputs, tc_trial *trial);

/* The same on the comparison's inputs. */
tc_status tc_run_whole(const tc_comparing *c, tc_pool *pool, const tc_document *document,
                       const tercel_options *options, const tercel_watch *watch, tc_trial *trial);

/* For runs beside the ordinary one, which need not repeat its warnings or its refusals. */
tercel_options tc_quiet_options(const tc_comparing *c);

/* Counts a step, and lets the caller stop the comparison. */
tc_status tc_report_progress(tc_comparing *c, size_t steps);

/* The reference's tensor, which has no type if there is none. A saved one is valid until the next
 * call, unless it is copied into `keep`, which may be NULL; then it is also converted to `type`. */
tc_status tc_fetch_reference(tc_comparing *c, const tc_value *value, tc_pool *keep,
                             tercel_type type, tc_tensor *tensor);

/* ---- judge.c ---- */

typedef struct tc_output_judgement {
    tercel_distance distance;
    bool wrong;
    tercel_wrong_channel channel;
} tc_output_judgement;

typedef enum tc_comparison_scope {
    TC_ONE_NODE,
    TC_SEVERAL_NODES,
    TC_WHOLE_MODEL
} tc_comparison_scope;

typedef struct tc_judgement {
    tc_output_judgement *verdicts;
    const tercel_detection_match *detections;
    bool wrong;
} tc_judgement;

tercel_arithmetic tc_arithmetic_of(tercel_type type, const char *op);

/* Holds a run's outputs to `want`, which has a tensor for each. */
tc_status tc_judge(const tc_comparing *c, tc_pool *pool, tc_comparison_scope scope,
                   const tc_results *got, const tc_tensor *want, tc_judgement *judgement);

/* ---- isolate.c, bisect.c, findings.c, html.c ---- */

/* Sets each tensor's `own` error and `wrong`, and the culprit. */
tc_status tc_isolate_nodes(tc_comparing *c);
/* Sets the optimization with which the outputs begin to differ, if there is one. */
tc_status tc_bisect_optimizations(tc_comparing *c);
/* How many of them the reference has. */
size_t tc_count_compared(const tercel_difference *const *list, size_t count);
tc_status tc_write_findings(const tc_comparing *c);
tc_status tc_write_html(tc_pool *pool, const tercel_comparison *comparison, const char *title,
                        tercel_string *page);

/* ---- compare.c ---- */

/* Fills the result from the graph. `c` has its spec, options, pools and result. */
tc_status tc_compare(tc_comparing *c, const tc_document *document, const tc_settings *settings);

/* ---- api.c ---- */

/* Checks a caller's tensor, which must be in host memory. The data stays where it is. */
tc_status tc_import_host(tc_pool *pool, const tercel_limits *limits, const tercel_tensor *theirs,
                         tc_tensor *tensor);
/* The outputs of the last run, likewise. */
tc_status tc_list_results(tc_pool *pool, const tercel_context *context, tc_results *results);
