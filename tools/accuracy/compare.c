/* A comparison from start to end, and the runs of the whole model in it. */
#include "tools/accuracy/compare.h"

#include "engine/graph/patterns.h"
#include "plugins/nms/thresholds.h"
#include "tools/accuracy/cases.h"
#include "tools/edit/edit.h"

#include <string.h>

static tc_status keep_text(const tc_comparing *c, const char *text, const char **kept) {
    TC_TRY_MEMORY(*kept = tc_pool_text(c->pool, text, strlen(text)));
    return TERCEL_OK;
}

static tc_status new_difference(const tc_comparing *c, const tc_value *value,
                                tercel_difference **made) {
    const tc_node *node = value->producer;
    tercel_difference *d;
    TC_NEW(d, c->pool, 1);
    *d = (tercel_difference){
        .form = "", .reference_form = "", .total = TC_NO_DISTANCE, .own = TC_NO_DISTANCE};
    *made = d;
    TC_TRY(keep_text(c, value->name, &d->tensor));
    TC_TRY(keep_text(c, node ? tc_node_label(node) : "", &d->node));
    return keep_text(c, node ? node->op_type : "", &d->op);
}

static tc_status describe(const tc_comparing *c, const tc_tensor *got, const tc_tensor *want,
                          tercel_difference *d) {
    tc_count_non_finite(got, &d->nans, &d->infinities);
    if (want->type) TC_TRY(keep_text(c, TC_TENSOR_TEXT(want), &d->reference_form));
    return keep_text(c, TC_TENSOR_TEXT(got), &d->form);
}

/* ---- Setting out ----------------------------------------------------------------------------- */

static tc_status list_tensors(tc_comparing *c) {
    const tc_graph *graph = c->document.graph;
    const tercel_difference **list;
    TC_TRY(tc_choose_tensors(graph, &(tercel_watch){0}, &c->computed));
    TC_NEW(c->records, &c->work, graph->value_count);
    TC_NEW(list, c->pool, c->computed.tensors.count);
    for (size_t i = 0; i < c->computed.tensors.count; i++) {
        const tc_value *value = c->computed.tensors.items[i].value;
        TC_TRY(new_difference(c, value, &c->records[value->id].difference));
        list[i] = c->records[value->id].difference;
    }
    c->result->tensors = list;
    c->result->tensor_count = c->computed.tensors.count;
    c->total = (c->spec.saved ? 1 : 2) * c->computed.tensors.count;
    TC_FOR_NODES (node, graph) c->total++;
    return TERCEL_OK;
}

static tc_status take_given_input(tc_comparing *c, size_t given) {
    const tc_graph *graph = c->document.graph;
    const char *name = c->spec.input_names[given];
    TC_REQUIRE_ARGUMENT(name, "the name of input %zu is NULL", given);
    size_t index;
    tc_tensor *tensor;
    TC_TRY(tc_find_input(graph, name, &index));
    TC_NEW(tensor, &c->work, 1);
    c->records[graph->inputs.items[index]->id].kept = tensor;
    TC_TRY_IN(tc_import_host(&c->work, graph->settings->limits, c->spec.inputs[given], tensor),
              "input '%s'", name);
    return TERCEL_OK;
}

static tc_status take_inputs(tc_comparing *c) {
    const tc_graph *graph = c->document.graph;
    for (size_t i = 0; i < c->spec.input_count; i++) TC_TRY(take_given_input(c, i));
    for (size_t i = 0; i < graph->inputs.count; i++) {
        const tc_value *input = graph->inputs.items[i];
        tc_tensor *tensor;
        TC_NEW(tensor, &c->work, 1);
        TC_TRY(tc_fetch_reference(c, input, &c->work, input->declared->type, tensor));
        TC_REQUIRE_ARGUMENT(tensor->type || input->declared->optional, "input '%s' is not given%s",
                            input->name, c->spec.saved ? ", nor among the saved tensors" : "");
        c->records[input->id].kept = tensor;
    }
    return TERCEL_OK;
}

static tc_status note_device(tc_comparing *c, const tercel_model *model, const char **label) {
    static const char *const precisions[] = {"fp32", "fp32", "tf32", "fp16", "fast"};
    const tercel_device_info *device = tercel_model_device(model);
    c->rounds |= device->precision > TERCEL_PRECISION_FP32;
    c->result->simulated |= device->simulated;
    TC_TRY_MEMORY(*label =
                      tc_pool_format(c->pool, "%s%s, %s", device->simulated ? "simulated " : "",
                                     device->name, precisions[device->precision]));
    return TERCEL_OK;
}

/* ---- The reference --------------------------------------------------------------------------- */

static const tc_value *value_shown(const tc_comparing *c, const tercel_origin *origin) {
    return c->computed.tensors.items[origin->index].value;
}

static tercel_status keep_tensor(void *user, const tercel_origin *origin,
                                 const tercel_tensor *shown) {
    tc_comparing *c = user;
    tc_tensor *tensor;
    TC_NEW(tensor, &c->work, 1);
    TC_TRY(tc_import_host(&c->work, c->document.graph->settings->limits, shown, tensor));
    c->records[value_shown(c, origin)->id].kept = tensor;
    TC_TRY(tc_tensor_clone(&c->work, tensor, tensor));
    return tc_report_progress(c, 1);
}

static tc_status run_reference(tc_comparing *c, const tc_document *unpinned) {
    tercel_options plain = tc_quiet_options(c);
    plain.device = "ref";
    const tercel_options *options = c->spec.reference ? c->spec.reference : &plain;
    const tercel_watch watch = {.show = keep_tensor, .user = c};
    tc_trial trial;
    TC_TRY_IN(tc_run_whole(c, &c->scratch, unpinned, options, &watch, &trial), "the reference");
    return note_device(c, trial.model, &c->result->reference);
}

static tc_status fetch_expected(tc_comparing *c, const tc_results *got) {
    tc_value *const *outputs = c->document.graph->sink->inputs;
    TC_NEW(c->expected, &c->work, got->count);
    for (size_t i = 0; i < got->count; i++) {
        if (outputs[i]->constant && !c->spec.saved)
            c->expected[i] = outputs[i]->tensor;
        else
            TC_TRY(tc_fetch_reference(c, outputs[i], &c->work, TERCEL_UNDEFINED, &c->expected[i]));
    }
    return TERCEL_OK;
}

/* ---- The subject ----------------------------------------------------------------------------- */

static bool reads_infinity(const tc_comparing *c, const tc_node *node) {
    size_t nans, infinities = 0;
    for (size_t i = 0; i < node->input_count && !infinities; i++) {
        const tc_value *input = node->inputs[i];
        if (!input) continue;
        const tc_record *record = &c->records[input->id];
        if (record->difference)
            infinities = record->difference->infinities;
        else
            tc_count_non_finite(record->kept ? record->kept : &input->tensor, &nans, &infinities);
    }
    return infinities > 0;
}

/* In a float16 file the reference overflows too, so there the sign is a new infinity. */
static bool overflows_half(const tc_comparing *c, const tc_value *value, const tc_tally *tally) {
    const tc_record *record = &c->records[value->id];
    const bool stored_as_half = record->type == TERCEL_FLOAT16;
    if (stored_as_half && record->difference->infinities)
        return !reads_infinity(c, value->producer);
    return c->half && tally->overflowed;
}

static tercel_status measure_tensor(void *user, const tercel_origin *origin,
                                    const tercel_tensor *shown) {
    tc_comparing *c = user;
    const tc_value *value = value_shown(c, origin);
    tc_record *record = &c->records[value->id];
    tc_tensor got, want;
    tc_tally tally = {0};
    TC_TRY(tc_import_host(&c->work, c->document.graph->settings->limits, shown, &got));
    TC_TRY(tc_fetch_reference(c, value, NULL, TERCEL_UNDEFINED, &want));
    TC_TRY(describe(c, &got, &want, record->difference));
    record->type = got.type;
    record->has_reference = want.type != TERCEL_UNDEFINED;
    if (record->has_reference) {
        tc_tally_tensors(&tally, &got, &want);
        record->difference->total = tc_tally_distance(&tally);
    }
    c->coarsest = TC_MAX(c->coarsest, tc_arithmetic_of(got.type, origin->op));
    if (!c->result->first_nan && record->difference->nans)
        c->result->first_nan = record->difference;
    if (!c->result->first_overflow && overflows_half(c, value, &tally))
        c->result->first_overflow = record->difference;
    return tc_report_progress(c, 1);
}

static tc_status run_watched(tc_comparing *c) {
    const tercel_options options = tc_quiet_options(c);
    const tercel_watch watch = {.show = measure_tensor, .user = c};
    tc_trial trial;
    return tc_run_whole(c, &c->scratch, &c->document, &options, &watch, &trial);
}

/* Keeps the outputs but not the model, whose memory the other runs may need. */
static tc_status run_ordinary(tc_comparing *c, tc_results *results) {
    tc_trial trial;
    tc_ports ports;
    tc_tensor *tensors;
    TC_TRY(tc_run_whole(c, &c->scratch, &c->document, &c->options, NULL, &trial));
    TC_TRY(tc_list_ports(c->document.graph, &ports));
    TC_NEW(tensors, &c->work, ports.output_count);
    for (size_t i = 0; i < ports.output_count; i++)
        TC_TRY(tc_tensor_clone(&c->work, &trial.results.tensors[i], &tensors[i]));
    *results = (tc_results){ports.outputs, tensors, ports.output_count};
    c->half = tercel_model_device(trial.model)->precision == TERCEL_PRECISION_FP16;
    return note_device(c, trial.model, &c->result->subject);
}

static tc_status judge_outputs(tc_comparing *c, const tc_results *got, bool *wrong) {
    tc_judgement judgement;
    tercel_difference **list;
    TC_TRY(fetch_expected(c, got));
    TC_TRY(tc_judge(c, &c->work, TC_WHOLE_MODEL, got, c->expected, &judgement));
    TC_NEW(list, c->pool, got->count);
    for (size_t i = 0; i < got->count; i++) {
        TC_TRY(new_difference(c, c->document.graph->sink->inputs[i], &list[i]));
        TC_TRY(describe(c, &got->tensors[i], &c->expected[i], list[i]));
        list[i]->total = judgement.verdicts[i].distance;
        list[i]->wrong = judgement.verdicts[i].wrong;
        list[i]->channel = judgement.verdicts[i].channel;
    }
    c->result->outputs = (const tercel_difference *const *)list;
    c->result->output_count = got->count;
    if (judgement.detections)
        TC_TRY_MEMORY(c->result->detections = tc_pool_copy(c->pool, judgement.detections, 1,
                                                           sizeof *judgement.detections));
    *wrong = judgement.wrong;
    return TERCEL_OK;
}

static tc_status refuse_if_nothing_is_compared(const tercel_comparison *result) {
    if (tc_count_compared(result->tensors, result->tensor_count) ||
        tc_count_compared(result->outputs, result->output_count))
        return TERCEL_OK;
    tc_message_set("the reference has none of the tensors that the model computes");
    if (result->output_count) tc_message_append(", such as '%s'", result->outputs[0]->tensor);
    return TERCEL_ERROR_ARGUMENT;
}

/* ---- From start to end ----------------------------------------------------------------------- */

static tc_status set_out(tc_comparing *c, const tc_document *document,
                         const tc_settings *settings) {
    if (c->spec.case_folder) TC_TRY(tc_check_case_folder(c->spec.case_folder));
    c->document = *document;
    TC_TRY(tc_graph_copy_to(&c->work, settings, document->graph, &c->document.graph));
    TC_TRY(tc_pin_nodes(c->document.graph));
    TC_TRY(tc_apply_threshold_options(c->document.graph));
    c->options.float32_node_count = 0; /* a part of the graph has only some of those nodes */
    c->result->reference = "saved tensors";
    TC_TRY(list_tensors(c));
    return take_inputs(c);
}

tc_status tc_compare(tc_comparing *c, const tc_document *document, const tc_settings *settings) {
    tc_results outputs;
    bool outputs_differ;
    TC_TRY(set_out(c, document, settings));
    TC_TRY(run_ordinary(c, &outputs));
    tc_pool_free(&c->scratch);
    if (!c->spec.saved) TC_TRY(run_reference(c, document));
    tc_pool_free(&c->scratch);
    TC_TRY(run_watched(c));
    TC_TRY(judge_outputs(c, &outputs, &outputs_differ));
    TC_TRY(refuse_if_nothing_is_compared(c->result));
    TC_TRY(tc_isolate_nodes(c));
    if (outputs_differ && c->spec.bisect) TC_TRY(tc_bisect_optimizations(c));
    c->result->agree = !outputs_differ && !c->result->culprit;
    return tc_write_findings(c);
}
