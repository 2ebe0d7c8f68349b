/* The quantizer: a prepared copy of the graph, and a watched model that calibrates it. */
#include "tools/quantize/quantize.h"

#include "engine/api/handles.h"
#include "engine/base/meter.h"
#include "engine/graph/order.h"
#include "tools/accuracy/watch.h"

struct tercel_quantizer {
    tc_quantization work;
    tercel_graph *graph;
    tercel_quantize_options how;
    tercel_model *model;
    tc_names tensors; /* to their tc_quantized_tensor */
    bool is_spent;
    tercel_quantize_report report;
};

static tercel_status note_tensor(void *user, const tercel_origin *origin,
                                 const tercel_tensor *tensor) {
    tc_quantized_tensor *notes = tc_names_find(&((tercel_quantizer *)user)->tensors, origin->name);
    TC_REQUIRE(tensor->type == TERCEL_FLOAT32,
               "tensor '%s' is %s, but its layer has float32 weights", origin->name,
               tc_type_name(tensor->type));
    if (tc_histogram_add(&notes->histogram, tensor->data, tercel_tensor_count(tensor)))
        return TERCEL_OK;
    TC_REQUIRE(!notes->is_layer_input, "tensor '%s' holds a NaN or an infinity, so it has no range",
               origin->name);
    notes->has_no_range = true;
    return TERCEL_OK;
}

static tc_status open_model(tercel_quantizer *q, const tercel_options *options) {
    tc_quantization *work = &q->work;
    tc_pool *pool = &work->edit.scratch;
    const char **names;
    TC_NEW(names, pool, work->tensors.count);
    for (size_t i = 0; i < work->tensors.count; i++) {
        names[i] = work->tensors.items[i]->value->name;
        TC_TRY(tc_names_set(&q->tensors, pool, names[i], work->tensors.items[i]));
    }
    const tercel_watch watch = {
        TERCEL_INIT(tercel_watch), note_tensor, q, {names, work->tensors.count}};
    return tc_model_from_document(&work->edit.document, options, &watch, &q->model);
}

static tc_status prepare(tercel_quantizer *q, const tercel_options *options) {
    tc_edit *edit = &q->work.edit;
    q->report.opset_before = tc_opset_version(&edit->document, "");
    TC_TRY(tc_graph_copy(q->graph->document.graph, &edit->document.graph));
    TC_TRY(tc_edit_fold(edit));
    TC_TRY(tc_raise_opset(edit, "per-channel weights"));
    TC_TRY(tc_fold_scales(edit->document.graph));
    TC_TRY(tc_choose_quantized(&q->work, q->how.excluded_nodes));
    return open_model(q, options);
}

static tc_status read_options(const tercel_quantize_options *theirs, tercel_quantize_options *how) {
    TC_TRY(tc_read_sized("tercel_quantize_options", theirs, how, sizeof *how));
    TC_REQUIRE_ARGUMENT((unsigned)how->method <= TERCEL_CALIBRATION_ENTROPY,
                        "the calibration method is unknown");
    TC_REQUIRE_ARGUMENT(how->percentile == 0 || how->method == TERCEL_CALIBRATION_PERCENTILE,
                        "a percentile is given, but the method is another");
    if (how->percentile == 0) how->percentile = 99.999;
    TC_REQUIRE_ARGUMENT(how->percentile > 0 && how->percentile <= 100,
                        "the percentile must be above 0 and at most 100, not %g", how->percentile);
    return TERCEL_OK;
}

static void destroy(void *quantizer) {
    tercel_quantizer *q = quantizer;
    tc_pool *graph_pool = q->graph->pool;
    const tercel_allocator *allocator = q->work.edit.scratch.allocator;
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
    *q = (tercel_quantizer){{{graph->document, {.allocator = allocator}}}, graph, ours};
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

static tc_status check_calibrated(const tc_quantization *work) {
    for (size_t i = work->tensors.count; i-- > 0;)
        TC_REQUIRE_ARGUMENT(
            work->tensors.items[i]->histogram.has_values || !work->tensors.items[i]->is_layer_input,
            "no run has given tensor '%s' a value: calibrate on inputs that reach it",
            work->tensors.items[i]->value->name);
    return TERCEL_OK;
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

tercel_status tercel_quantizer_finish(tercel_quantizer *quantizer,
                                      const tercel_quantize_report **report) {
    if (report) *report = NULL;
    TC_REQUIRE_POINTER(quantizer);
    tc_quantization *work = &quantizer->work;
    TC_REQUIRE_ARGUMENT(!quantizer->is_spent, "a quantizer can be finished only once");
    TC_TRY(check_calibrated(work));
    quantizer->is_spent = true;
    TC_TRY(
        tc_public_status(tc_share_scales(work, quantizer->how.method, quantizer->how.percentile)));
    TC_TRY(tc_public_status(tc_rewrite_quantized(work)));
    TC_TRY(tc_graph_check(work->edit.document.graph));
    TC_TRY(tc_public_status(make_report(quantizer)));
    quantizer->graph->document = work->edit.document;
    if (report) *report = &quantizer->report;
    return TERCEL_OK;
}
