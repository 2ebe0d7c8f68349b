/* A detector is judged by its detections. Those are read by its preset, before any NMS so that no
 * near tie makes a box jump, or else from outputs that are detections already. Any other model is
 * judged by its outputs' numbers. */
#include "tools/quantize/judge.h"

#include "tools/accuracy/compare.h"
#include "tools/detect/pipeline.h"

#include <math.h>
#include <string.h>

/* About that of two detections with a score of 0.7, each of which counts for both runs. */
static const double LEAST_WEIGHT = 1;

/* ---- Running --------------------------------------------------------------------------------- */

static tc_status choose_outputs(tercel_model *model, const void *argument) {
    const tc_judging *j = argument;
    if (j->way == TC_BY_PRESET) return tc_add_decoding(model, &j->decoding);
    tc_edit edit = {model->document, {.allocator = model->settings->allocator}};
    const tc_status status = tc_edit_cut(&edit, (tc_specs){0}, j->last_layers);
    tc_pool_free(&edit.scratch);
    return status;
}

tc_status tc_open_form(const tc_judging *j, tc_pool *pool, const tc_document *document,
                       const tercel_watch *watch, bool decodes, tercel_context **context) {
    const tc_model_source edited = {.document = document, .edit = choose_outputs, .argument = j};
    tercel_model *model;
    TC_TRY(decodes && (j->way == TC_BY_PRESET || j->ends_at_last_layers)
               ? tc_create_model(&edited, &j->options, &model)
               : tc_model_from_document(document, &j->options, watch, &model));
    return tc_adopt_model(pool, model, NULL, context);
}

tc_status tc_bind_input(tc_pool *pool, tercel_context *context, const char *name,
                        const tc_tensor *tensor) {
    tercel_tensor view;
    TC_TRY(tc_export_tensor(pool, tensor, &view));
    return tercel_context_set_input(context, name, &view);
}

tc_status tc_run_sample(const tc_judging *j, tc_pool *pool, tercel_context *context,
                        size_t sample) {
    const tc_tensor *inputs = j->samples->items[sample].inputs;
    for (size_t i = 0; i < j->samples->input_count; i++)
        if (inputs[i].type)
            TC_TRY(tc_bind_input(pool, context, j->reference->graph->inputs.items[i]->name,
                                 &inputs[i]));
    return tercel_context_run(context);
}

tc_status tc_report_task(const tc_judging *j, const char *task, size_t done, size_t total) {
    const tc_status status =
        j->how->progress ? j->how->progress(j->how->user, task, done, total) : TERCEL_OK;
    return status == TERCEL_OK ? status : TC_FAIL(status, "the callback ended the work");
}

/* ---- Comparing ------------------------------------------------------------------------------- */

static const tc_tensor *output_named(const tc_results *results, const char *name) {
    for (size_t i = 0; i < results->count; i++)
        if (strcmp(results->ports[i]->name, name) == 0) return &results->tensors[i];
    return NULL;
}

static tc_found found_in(const tc_judging *j, const tc_results *r) {
    if (j->way == TC_BY_ROLES) return (tc_found){.roles = tc_find_roles(r, j->reference)};
    return (tc_found){.roles = {.of = {[TERCEL_ROLE_COUNTS] = output_named(r, TC_OUTPUT_COUNT),
                                       [TERCEL_ROLE_BOXES] = output_named(r, TC_OUTPUT_BOXES),
                                       [TERCEL_ROLE_SCORES] = output_named(r, TC_OUTPUT_SCORES),
                                       [TERCEL_ROLE_CLASSES] = output_named(r, TC_OUTPUT_CLASSES)}},
                      .keypoints = output_named(r, TC_OUTPUT_KEYPOINTS),
                      .mask_terms = output_named(r, TC_OUTPUT_MASK_TERMS),
                      .prototypes = output_named(r, TC_OUTPUT_MASKS)};
}

static tc_status tally_results(const tc_judging *j, tc_pool *pool, const tc_results *got,
                               const tc_results *want, tc_changes *tally) {
    if (j->way != TC_BY_NUMBERS) {
        const tc_found ours = found_in(j, got), theirs = found_in(j, want);
        return tc_tally_detections(pool, &ours, &theirs, tally);
    }
    double worst = 0, square;
    for (size_t i = 0; i < want->count; i++) {
        TC_TRY(
            tc_change_of_numbers(pool, &got->tensors[i], &want->tensors[i], &j->usual[i], &square));
        worst = fmax(worst, square);
    }
    tc_add_change(tally, worst, 1);
    return TERCEL_OK;
}

tc_status tc_tally_run(const tc_judging *j, tc_pool *pool, const tercel_context *context,
                       size_t sample, tc_changes *tally) {
    tc_results got;
    TC_TRY(tc_list_results(pool, context, &got));
    return tally_results(j, pool, &got, &j->expected[sample], tally);
}

static tc_status tally_document(const tc_judging *j, tc_pool *pool, const tc_document *document,
                                size_t count, tc_changes *tally) {
    tercel_context *context;
    TC_TRY(tc_open_form(j, pool, document, NULL, true, &context));
    for (size_t i = 0; i < count; i++) {
        TC_TRY(tc_run_sample(j, pool, context, i));
        TC_TRY(tc_tally_run(j, pool, context, i, tally));
    }
    return TERCEL_OK;
}

tc_status tc_measure_change(const tc_judging *j, const tc_document *document, size_t count,
                            double *square) {
    tc_pool pool = {.allocator = j->pool->allocator};
    tc_changes tally = {0};
    const tc_status status = tally_document(j, &pool, document, count, &tally);
    tc_pool_free(&pool);
    *square = tc_mean_change(tally);
    return status;
}

tercel_change tc_describe_change(const tc_judging *j, double square) {
    return (tercel_change){.percent = 100 * sqrt(square),
                           .allowed = j->how->max_change,
                           .of_detections = j->way != TC_BY_NUMBERS,
                           .samples = j->samples->count,
                           .held_out = j->samples->held_out};
}

/* ---- The reference --------------------------------------------------------------------------- */

/* As much as tells an output's role. */
static const tercel_port *keep_port(tc_pool *pool, const tercel_port *port) {
    const tercel_port kept = {.name = tc_pool_join(pool, port->name, ""),
                              .producer = tc_pool_join(pool, port->producer, ""),
                              .producer_output = port->producer_output};
    return kept.name && kept.producer ? tc_pool_copy(pool, &kept, 1, sizeof kept) : NULL;
}

static tc_status keep_results(const tc_judging *j, const tercel_context *context,
                              tc_results *kept) {
    const tercel_port **ports;
    TC_TRY(tc_list_results(j->pool, context, kept));
    TC_NEW(ports, j->pool, kept->count);
    for (size_t i = 0; i < kept->count; i++) {
        TC_TRY_MEMORY(ports[i] = keep_port(j->pool, kept->ports[i]));
        TC_TRY(tc_tensor_clone(j->pool, &kept->tensors[i], (tc_tensor *)&kept->tensors[i]));
    }
    kept->ports = ports;
    return TERCEL_OK;
}

static bool are_detections(const tc_judging *j) {
    for (size_t i = 0; i < j->samples->count; i++) {
        const tc_roles roles = tc_find_roles(&j->expected[i], j->reference);
        if (!tc_can_match(&roles, &roles, TC_LEAST_SCORE)) return false;
    }
    return true;
}

static tc_status find_usual(tc_judging *j) {
    TC_NEW(j->usual, j->pool, j->expected->count);
    for (size_t i = 0; i < j->expected->count; i++)
        TC_TRY(tc_find_usual_sizes(j->pool, j->expected, j->samples->count, i, &j->usual[i]));
    return TERCEL_OK;
}

/* `weight` is what the results give the judge to go by. */
static tc_status find_expected(tc_judging *j, tc_pool *scratch, double *weight) {
    tercel_context *context;
    TC_TRY(tc_open_form(j, scratch, j->reference, NULL, true, &context));
    TC_NEW(j->expected, j->pool, j->samples->count);
    for (size_t i = 0; i < j->samples->count; i++) {
        TC_TRY(tc_report_task(j, "running the float model", i, j->samples->count));
        TC_TRY(tc_run_sample(j, scratch, context, i));
        TC_TRY(keep_results(j, context, &j->expected[i]));
    }
    if (j->way == TC_BY_NUMBERS && !j->ends_at_last_layers && are_detections(j))
        j->way = TC_BY_ROLES;
    if (j->way == TC_BY_NUMBERS) TC_TRY(find_usual(j));
    tc_changes tally = {0};
    for (size_t i = 0; i < j->samples->count; i++)
        TC_TRY(tally_results(j, scratch, &j->expected[i], &j->expected[i], &tally));
    *weight = tally.weight;
    return TERCEL_OK;
}

/* Where too little is detected, the numbers that detections would be made from are judged. */
static tc_status choose_way(tc_judging *j, tc_pool *scratch) {
    double weight = 0;
    if (j->preset) TC_TRY(find_expected(j, scratch, &weight));
    if (weight >= LEAST_WEIGHT || (weight > 0 && j->decoding.outputs.classes.given))
        return TERCEL_OK;
    j->way = TC_BY_NUMBERS;
    TC_TRY(find_expected(j, scratch, &weight));
    if (weight > 0) return TERCEL_OK;
    TC_REQUIRE_ARGUMENT(
        j->last_layers.count,
        "the model detects nothing in the samples, so what int8 changes cannot be judged: "
        "give samples that hold its objects, prepared as it expects them");
    j->way = TC_BY_NUMBERS;
    j->ends_at_last_layers = true;
    return find_expected(j, scratch, &weight);
}

/* Masks that the network itself gives for each row are too large to keep. */
static void adapt_preset(tc_judging *j) {
    j->decoding = *j->preset;
    tc_output_rule *rule = &j->decoding.outputs;
    rule->nms = false;
    rule->score_threshold = TC_LEAST_SCORE;
    rule->max_detections = TC_MOST_DETECTIONS;
    rule->masks.given &= rule->mask_terms.given;
}

/* The trials repeat none of the first model's warnings, and run as a detector would. */
static void adapt_options(tc_judging *j, const tc_settings *settings) {
    j->options = *settings;
    j->limits = *settings->limits;
    j->allocator = *settings->allocator;
    j->options.struct_size = sizeof j->options;
    j->limits.struct_size = sizeof j->limits;
    j->allocator.struct_size = sizeof j->allocator;
    j->options.limits = &j->limits;
    j->options.allocator = &j->allocator;
    j->options.log = NULL;
    j->options.strict_device = false;
    if (!j->options.precision && j->preset) j->options.precision = TERCEL_PRECISION_FAST;
}

tc_status tc_open_judge(tc_judging *j, const tc_settings *settings, const tc_document *reference) {
    TC_REQUIRE_ARGUMENT(j->samples->count, "no sample has been run");
    j->reference = reference;
    j->way = TC_BY_PRESET;
    adapt_options(j, settings);
    if (j->preset) adapt_preset(j);
    tc_pool scratch = {.allocator = j->pool->allocator};
    const tc_status status = choose_way(j, &scratch);
    tc_pool_free(&scratch);
    if (status == TERCEL_OK && j->way == TC_BY_NUMBERS && (j->preset || j->ends_at_last_layers))
        tc_log(settings, TERCEL_LOG_WARNING,
               "the model detects next to nothing in the samples, so only its numbers are judged: "
               "check that they hold its objects, and are prepared as it expects");
    return status;
}
