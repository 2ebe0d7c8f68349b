/* The quantizer: a prepared copy of the graph, and a watched model that calibrates it. */
#include "tools/quantize/search.h"

#include "engine/api/handles.h"
#include "engine/base/meter.h"
#include "engine/graph/order.h"
#include "internal/pipeline.h"
#include "tools/accuracy/compare.h"

static const double DEFAULT_PERCENTILE = 99.999, DEFAULT_CHANGE = 7;

struct tercel_quantizer {
    tc_quantization work;
    tercel_graph *graph;
    tercel_quantize_options how;
    tercel_model *model;
    tc_names tensors; /* to their tc_quantized_tensor */
    tc_samples samples;
    tc_preset preset;
    tc_judging judge;
    tc_document reference; /* the float graph before it is equalized */
    bool is_spent;
    tercel_quantize_report report;
    tercel_harm_report harm;
};

/* A run shows the graph's inputs first, and in order. */
static tc_status take_tensor(tercel_quantizer *q, tc_pool *scratch, const tercel_origin *origin,
                             const tercel_tensor *theirs) {
    tc_quantized_tensor *notes = tc_names_find(&q->tensors, origin->name);
    tc_tensor tensor;
    if (origin->index == 0) TC_TRY(tc_begin_sample(&q->samples));
    TC_TRY(tc_import_host(scratch, q->model->settings->limits, theirs, &tensor));
    if (origin->index < q->samples.input_count)
        TC_TRY(tc_keep_input(&q->samples, origin->index, &tensor));
    return notes ? tc_note_tensor(&q->work, scratch, notes, &tensor,
                                  tc_sample_calibrates(&q->samples))
                 : TERCEL_OK;
}

static tercel_status show_tensor(void *user, const tercel_origin *origin,
                                 const tercel_tensor *tensor) {
    tercel_quantizer *q = user;
    if (q->is_spent) return TERCEL_OK;
    tc_pool scratch = {.allocator = q->samples.allocator};
    const tc_status status = take_tensor(q, &scratch, origin, tensor);
    tc_pool_free(&scratch);
    if (status != TERCEL_OK) tc_forget_sample(&q->samples);
    return status;
}

static tc_status open_model(tercel_quantizer *q, const tercel_options *options) {
    tc_quantization *work = &q->work;
    const tc_graph *graph = work->edit.document.graph;
    tc_pool *pool = &work->edit.scratch;
    TC_LIST(const char *) names = {0};
    q->samples = (tc_samples){.allocator = pool->allocator, .input_count = graph->inputs.count};
    for (size_t i = 0; i < graph->inputs.count; i++)
        TC_PUSH(pool, &names, graph->inputs.items[i]->name);
    for (size_t i = 0; i < work->tensors.count; i++) {
        const char *name = work->tensors.items[i]->value->name;
        TC_PUSH(pool, &names, name);
        TC_TRY(tc_names_set(&q->tensors, pool, name, work->tensors.items[i]));
    }
    const tercel_watch watch = {TERCEL_INIT(tercel_watch), .show = show_tensor, .user = q,
                                .tensors = {names.items, names.count}};
    return tc_model_from_document(&work->edit.document, options, &watch, &q->model);
}

static tc_status prepare(tercel_quantizer *q, const tercel_options *options) {
    tc_edit *edit = &q->work.edit;
    q->report.opset_before = tc_opset_version(&edit->document, "");
    TC_TRY(tc_graph_copy(q->graph->document.graph, &edit->document.graph));
    TC_TRY(tc_edit_fold(edit));
    TC_TRY(tc_raise_opset(edit, TC_RAISED_OPSET, "per-channel weights"));
    TC_TRY(tc_fold_scales(edit->document.graph));
    TC_TRY(tc_choose_quantized(&q->work, q->how.excluded_nodes));
    return open_model(q, options);
}

static tc_status read_options(const tercel_quantize_options *theirs, tercel_quantize_options *how) {
    TC_TRY(tc_read_sized("tercel_quantize_options", theirs, how, sizeof *how));
    TC_REQUIRE_ARGUMENT((unsigned)how->method <= TERCEL_CALIBRATION_MSE,
                        "the calibration method is unknown");
    TC_REQUIRE_ARGUMENT(how->percentile == 0 || how->method == TERCEL_CALIBRATION_PERCENTILE,
                        "a percentile is given, but the method is another");
    if (how->percentile == 0) how->percentile = DEFAULT_PERCENTILE;
    if (how->max_change == 0) how->max_change = DEFAULT_CHANGE;
    TC_REQUIRE_ARGUMENT(how->max_change > 0 && how->max_change <= 100,
                        "the change that is allowed must be above 0 and at most 100, not %g",
                        how->max_change);
    TC_REQUIRE_ARGUMENT(how->percentile > 0 && how->percentile <= 100,
                        "the percentile must be above 0 and at most 100, not %g", how->percentile);
    return TERCEL_OK;
}

static void destroy(void *quantizer) {
    tercel_quantizer *q = quantizer;
    tc_pool *graph_pool = q->graph->pool;
    const tercel_allocator *allocator = q->work.edit.scratch.allocator;
    tc_free_samples(&q->samples);
    tc_pool_free(&q->work.edit.scratch);
    tc_release(allocator, q);
    tc_root_release(graph_pool);
}

/* The model owns the quantizer, since its contexts keep it and their runs write the histograms. A
 * failure leaves neither. */
static tc_status give_to_model(tercel_quantizer *q) {
    tercel_model *model = q->model;
    const tc_status status = tc_pool_defer(model->pool, destroy, q);
    if (status != TERCEL_OK) tercel_model_free(model);
    return status;
}

tercel_status tercel_quantizer_create(tercel_graph *graph, const tercel_options *options,
                                      const tercel_quantize_options *how,
                                      tercel_quantizer **quantizer) {
    TC_REQUIRE_POINTER(quantizer);
    *quantizer = NULL;
    TC_REQUIRE_POINTER(graph);
    tercel_quantize_options ours;
    TC_TRY(read_options(how, &ours));
    const tercel_allocator *allocator = graph->document.graph->settings->allocator;
    tercel_quantizer *q = tc_allocate(allocator, sizeof *q);
    if (!q) return tc_public_status(TERCEL_ERROR_MEMORY);
    *q = (tercel_quantizer){
        .work = {.edit = {graph->document, {.allocator = allocator}}}, .graph = graph, .how = ours};
    tc_root_retain(graph->pool);
    tc_status status = prepare(q, options);
    if (status == TERCEL_OK)
        status = give_to_model(q);
    else
        destroy(q);
    if (status == TERCEL_OK) *quantizer = q;
    return tc_public_status(status);
}

void tercel_quantizer_free(tercel_quantizer *quantizer) {
    if (quantizer) tercel_model_free(quantizer->model);
}

const tercel_model *tercel_quantizer_model(const tercel_quantizer *quantizer) {
    return quantizer ? quantizer->model : NULL;
}

tercel_graph *tc_quantizer_graph(tercel_quantizer *quantizer) {
    return quantizer->graph;
}

void tc_quantizer_set_preset(tercel_quantizer *quantizer, const tc_preset *preset) {
    quantizer->preset = *preset;
    quantizer->judge.preset = &quantizer->preset;
}

/* ---- After calibration ----------------------------------------------------------------------- */

static tc_status open_judge(tercel_quantizer *q) {
    TC_REQUIRE_ARGUMENT(!q->is_spent, "a quantizer can be finished only once");
    TC_TRY(tc_require_calibrated(&q->work));
    q->is_spent = true;
    q->reference = q->work.edit.document;
    TC_TRY(tc_graph_copy(q->work.edit.document.graph, &q->reference.graph));
    q->judge.pool = &q->work.edit.scratch;
    q->judge.samples = &q->samples;
    q->judge.how = &q->how;
    return tc_open_judge(&q->judge, q->model->settings, &q->reference);
}

static tc_status name_last_layers(tc_quantization *work, tc_specs *names) {
    TC_LIST(tercel_tensor_spec) last = {0};
    TC_FOR_LAYERS (layer, work) {
        const tercel_tensor_spec spec = {.name = layer->node->outputs[0]->name};
        if (layer->is_last) TC_PUSH(&work->edit.scratch, &last, spec);
    }
    *names = (tc_specs){.items = last.items, .count = last.count};
    return TERCEL_OK;
}

static tc_status correct(tc_quantization *work, const tercel_quantize_options *how) {
    const bool is_automatic = how->method == TERCEL_CALIBRATION_AUTO;
    tc_find_ranges(work, is_automatic ? TERCEL_CALIBRATION_MINMAX : how->method, how->percentile);
    TC_TRY(tc_skip_unlike_inputs(work));
    if (is_automatic) {
        tc_find_ranges(work, TERCEL_CALIBRATION_MSE, how->percentile);
        TC_TRY(tc_equalize(work));
        tc_find_ranges(work, TERCEL_CALIBRATION_MSE, how->percentile);
    }
    return tc_round_weights(work);
}

static tc_status make_report(tercel_quantizer *q) {
    tc_quantization *work = &q->work;
    const tercel_layer_report **layers;
    TC_NEW(layers, &work->edit.scratch, work->layers.count);
    for (size_t i = 0; i < work->layers.count; i++) layers[i] = &work->layers.items[i].report;
    q->report.opset = tc_opset_version(&work->edit.document, "");
    q->report.layer_count = work->layers.count;
    q->report.layers = layers;
    return TERCEL_OK;
}

static tc_status finish(tercel_quantizer *q) {
    tc_document result;
    TC_TRY(name_last_layers(&q->work, &q->judge.last_layers));
    TC_TRY(open_judge(q));
    TC_TRY(correct(&q->work, &q->how));
    TC_TRY(tc_search(&q->work, &q->judge, &q->report));
    TC_TRY(tc_write_candidate(&q->work, q->graph->pool, &result));
    TC_TRY(tc_graph_check(result.graph));
    TC_TRY(tc_time_candidate(&q->judge, &result, &q->report));
    TC_TRY(make_report(q));
    q->graph->document = result;
    return TERCEL_OK;
}

tercel_status tercel_quantizer_finish(tercel_quantizer *quantizer,
                                      const tercel_quantize_report **report) {
    if (report) *report = NULL;
    TC_REQUIRE_POINTER(quantizer);
    TC_TRY(tc_public_status(finish(quantizer)));
    if (report) *report = &quantizer->report;
    return TERCEL_OK;
}

tercel_status tercel_quantizer_compare(tercel_quantizer *quantizer, const tercel_graph *quantized,
                                       const tercel_harm_report **report) {
    TC_REQUIRE_POINTER(report);
    *report = NULL;
    TC_REQUIRE_POINTER(quantizer);
    TC_REQUIRE_POINTER(quantized);
    TC_TRY(tc_public_status(open_judge(quantizer)));
    TC_TRY(
        tc_public_status(tc_find_harm(&quantizer->judge, &quantized->document, &quantizer->harm)));
    *report = &quantizer->harm;
    return TERCEL_OK;
}
