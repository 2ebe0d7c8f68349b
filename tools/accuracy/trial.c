/* The runs that a comparison makes, and its calls to the caller. */
#include "tools/accuracy/compare.h"

static void free_model(void *model) {
    tercel_model_free(model);
}

static void free_context(void *context) {
    tercel_context_free(context);
}

tc_status tc_adopt_model(tc_pool *pool, tercel_model *model, const tercel_context_options *options,
                         tercel_context **context) {
    TC_TRY(tc_pool_defer(pool, free_model, model));
    TC_TRY(tercel_context_create(model, options, context));
    return tc_pool_defer(pool, free_context, *context);
}

static tc_status set_inputs(tc_pool *pool, const tc_tensor *inputs, const tc_trial *trial) {
    for (size_t i = 0; i < tercel_model_input_count(trial->model); i++) {
        if (!inputs[i].type) continue;
        tercel_tensor view;
        TC_TRY(tc_export_tensor(pool, &inputs[i], &view));
        TC_TRY(tercel_context_set_input(trial->context, tercel_model_input(trial->model, i)->name,
                                        &view));
    }
    return TERCEL_OK;
}

tc_status tc_run_trial(const tc_comparing *c, tc_pool *pool, const tc_document *document,
                       const tercel_options *options, const tercel_watch *watch,
                       const tc_tensor *inputs, tc_trial *trial) {
    const tercel_context_options limited = {TERCEL_INIT(tercel_context_options),
                                            .time_limit_ms = c->spec.time_limit_ms};
    TC_TRY(tc_model_from_document(document, options, watch, &trial->model));
    TC_TRY(tc_adopt_model(pool, trial->model, &limited, &trial->context));
    TC_TRY(set_inputs(pool, inputs, trial));
    TC_TRY(tercel_context_run(trial->context));
    return tc_list_results(pool, trial->context, &trial->results);
}

tc_status tc_run_whole(const tc_comparing *c, tc_pool *pool, const tc_document *document,
                       const tercel_options *options, const tercel_watch *watch, tc_trial *trial) {
    const tc_graph *graph = c->document.graph;
    tc_tensor *inputs;
    TC_NEW(inputs, pool, graph->inputs.count);
    for (size_t i = 0; i < graph->inputs.count; i++)
        inputs[i] = *c->records[graph->inputs.items[i]->id].kept;
    return tc_run_trial(c, pool, document, options, watch, inputs, trial);
}

tercel_options tc_quiet_options(const tc_comparing *c) {
    tercel_options quiet = c->options;
    quiet.log = NULL;
    quiet.strict_device = false;
    return quiet;
}

tc_status tc_report_progress(tc_comparing *c, size_t steps) {
    c->done += steps;
    if (!c->spec.progress) return TERCEL_OK;
    const tc_status status = c->spec.progress(c->spec.user, c->done, c->total);
    return status == TERCEL_OK ? status : TC_FAIL(status, "the callback ended the comparison");
}

static tc_status keep_as(tc_pool *pool, tercel_type type, tc_tensor *tensor) {
    if (!tc_type_is(type, TC_SCALARS) || !tc_type_is(tensor->type, TC_SCALARS))
        return tc_tensor_clone(pool, tensor, tensor);
    tc_tensor kept = {type, tensor->shape};
    TC_TRY_MEMORY(kept.data =
                      tc_pool_uninitialized(pool, (size_t)tc_count(&kept), tc_type_size(type)));
    tc_convert(tensor->type, tensor->data, type, kept.data, tc_count(&kept));
    *tensor = kept;
    return TERCEL_OK;
}

static tc_status fetch_saved(tc_comparing *c, const char *name, tc_tensor *tensor) {
    const tercel_tensor *saved = NULL;
    const tc_status status = c->spec.saved(c->spec.user, name, &saved);
    if (status != TERCEL_OK) return TC_FAIL(status, "the callback ended the comparison");
    if (!saved) return TERCEL_OK;
    return tc_import_host(&c->work, c->document.graph->settings->limits, saved, tensor);
}

tc_status tc_fetch_reference(tc_comparing *c, const tc_value *value, tc_pool *keep,
                             tercel_type type, tc_tensor *tensor) {
    const tc_tensor *kept = c->records[value->id].kept;
    *tensor = kept ? *kept : (tc_tensor){0};
    if (kept || !c->spec.saved) return TERCEL_OK;
    TC_TRY_IN(fetch_saved(c, value->name, tensor), "saved tensor '%s'", value->name);
    return keep && tensor->type ? keep_as(keep, type, tensor) : TERCEL_OK;
}
