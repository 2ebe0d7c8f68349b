/* Runs forms of a graph on the kept samples, and holds their results to the float graph's. */
#pragma once

#include "internal/preset.h"
#include "tercel/quantize.h"
#include "tools/edit/edit.h"
#include "tools/quantize/change.h"
#include "tools/quantize/samples.h"

typedef struct tc_judging {
    /* For the caller to set: */
    tc_pool *pool;
    const tc_samples *samples;
    const tercel_quantize_options *how;
    const tc_preset *preset; /* or NULL */
    /* Optional. They stand in for the outputs of a model that detects nothing in the samples. */
    tc_specs last_layers;

    tercel_options options;
    tercel_limits limits;
    tercel_allocator allocator;
    tc_preset decoding;
    enum { TC_BY_PRESET, TC_BY_ROLES, TC_BY_NUMBERS } way;
    bool ends_at_last_layers;
    const tc_document *reference;
    tc_results *expected; /* for each sample */
    tc_tensor *usual;     /* for each output, where numbers are judged */
} tc_judging;

/* `settings` are those of the model that calibrates. `reference` must last as long as the judge. */
tc_status tc_open_judge(tc_judging *judge, const tc_settings *settings,
                        const tc_document *reference);

/* The squared change on the first `count` samples. */
tc_status tc_measure_change(const tc_judging *judge, const tc_document *document, size_t count,
                            double *square);

/* For users, from such a measure on all samples. */
tercel_change tc_describe_change(const tc_judging *judge, double square);

tc_status tc_report_task(const tc_judging *judge, const char *task, size_t done, size_t total);

/* ---- The parts of a measurement ---- */

/* A context, whose model and itself go with the pool. `watch` may be NULL. With `decodes`, its
 * outputs are those that the judge looks at. */
tc_status tc_open_form(const tc_judging *judge, tc_pool *pool, const tc_document *document,
                       const tercel_watch *watch, bool decodes, tercel_context **context);
tc_status tc_bind_input(tc_pool *pool, tercel_context *context, const char *name,
                        const tc_tensor *tensor);
/* Binds the sample's inputs, and runs. */
tc_status tc_run_sample(const tc_judging *judge, tc_pool *pool, tercel_context *context,
                        size_t sample);
tc_status tc_tally_run(const tc_judging *judge, tc_pool *pool, const tercel_context *context,
                       size_t sample, tc_changes *tally);

static inline double tc_mean_change(tc_changes tally) {
    return tally.weight > 0 ? tally.sum / tally.weight : 0;
}
