/* The report of ranges and errors by layer, and of what int8 costs and gains. */
#include "cli/quantize/summary.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "cli/base/text.h"
#include "cli/model/session.h"

const char *const tc_method_names[] = {
    [TERCEL_CALIBRATION_AUTO] = "auto",       [TERCEL_CALIBRATION_PERCENTILE] = "percentile",
    [TERCEL_CALIBRATION_ENTROPY] = "entropy", [TERCEL_CALIBRATION_MINMAX] = "minmax",
    [TERCEL_CALIBRATION_MSE] = "mse",         NULL};

static json_t *number_or_null(double number) {
    return isnan(number) ? json_null() : tc_json_number(number);
}

static const char *what_is_judged(const tercel_change *change) {
    return change->of_detections ? "detections" : "outputs";
}

json_t *tc_change_to_json(const tercel_change *c) {
    return json_pack("{ss so so so so}", "of", what_is_judged(c), "percent",
                     tc_json_number(c->percent), "allowed", tc_json_number(c->allowed), "samples",
                     tc_json_count(c->samples), "held_out", tc_json_count(c->held_out));
}

char *tc_change_text(const tercel_change *c) {
    return tc_text("the %s change by %.1f%% on %s", what_is_judged(c), c->percent,
                   tc_counted(c->samples, "sample").text);
}

static json_t *layer_to_json(const tercel_layer_report *layer) {
    json_t *object = json_object();
    json_object_set_new(object, "name", tc_json_text(layer->name));
    json_object_set_new(object, "op", tc_json_text(layer->op));
    json_object_set_new(object, "input", tc_json_text(layer->input));
    json_object_set_new(object, "skipped",
                        layer->skipped ? tc_json_text(layer->skipped) : json_null());
    json_object_set_new(object, "change", number_or_null(layer->change));
    if (layer->skipped) return object;
    json_object_set_new(object, "minimum", tc_json_number(layer->minimum));
    json_object_set_new(object, "maximum", tc_json_number(layer->maximum));
    json_object_set_new(object, "limit", tc_json_number(layer->limit));
    json_object_set_new(object, "input_error", tc_json_number(layer->input_error));
    json_object_set_new(object, "weight_error", tc_json_number(layer->weight_error));
    return object;
}

static void print_json(const tc_quantize_summary *s) {
    json_t *document = json_object(), *layers = json_array();
    json_object_set_new(document, "output", tc_json_text(s->output));
    json_object_set_new(document, "method", tc_json_text(tc_method_names[s->report->method]));
    json_object_set_new(document, "samples", tc_json_count(s->samples));
    json_object_set_new(document, "skipped_files", tc_json_count(s->skipped_files));
    json_object_set_new(document, "opset_before", json_integer(s->report->opset_before));
    json_object_set_new(document, "opset", json_integer(s->report->opset));
    json_object_set_new(document, "change", tc_change_to_json(s->report->change));
    json_object_set_new(document, "float_map", number_or_null(s->float_map / 100));
    json_object_set_new(document, "int8_map", number_or_null(s->int8_map / 100));
    json_object_set_new(document, "int8_share", tc_json_number(s->report->int8_share));
    json_object_set_new(document, "float_ms", tc_json_number(s->report->float_ms));
    json_object_set_new(document, "int8_ms", tc_json_number(s->report->int8_ms));
    json_object_set_new(document, "speedup",
                        tc_json_number(s->report->float_ms / s->report->int8_ms));
    tc_device_to_json(s->model, document);
    json_object_set_new(document, "precision",
                        json_string(tc_precision_name(s->report->precision)));
    for (size_t i = 0; i < s->report->layer_count; i++)
        json_array_append_new(layers, layer_to_json(s->report->layers[i]));
    json_object_set_new(document, "layers", layers);
    tc_json_finish(document);
}

/* Returns how many layers it lists. */
static size_t print_table(const tercel_quantize_report *report) {
    tc_table table =
        tc_table_start("llrrrrr", "layer|op|minimum|maximum|limit|input error|weight error");
    size_t count = 0;
    for (size_t i = 0; i < report->layer_count; i++) {
        const tercel_layer_report *layer = report->layers[i];
        if (layer->skipped) continue;
        tc_table_cell(&table, "%s", layer->name);
        tc_table_cell(&table, "%s", layer->op);
        tc_table_cell(&table, "%.4g", layer->minimum);
        tc_table_cell(&table, "%.4g", layer->maximum);
        tc_table_cell(&table, "%.4g", layer->limit);
        tc_table_cell(&table, "%.2f%%", 100 * layer->input_error);
        tc_table_cell(&table, "%.2f%%", 100 * layer->weight_error);
        count++;
    }
    tc_table_finish(&table);
    return count;
}

static void print_outcome(const tc_quantize_summary *s) {
    const tercel_quantize_report *r = s->report;
    const tercel_device_info *device = tercel_model_device(s->model);
    char *change = tc_change_text(r->change);
    tc_print_line("Accuracy: %s, of which %zu took no part in calibration", change,
                  r->change->held_out);
    free(change);
    if (!isnan(s->float_map))
        tc_print_line("mAP: %.2f in float, and %.2f in int8", s->float_map, s->int8_map);
    tc_print_line("Speed: %.3g ms in %s and %.3g ms in int8, which is %.2f times as fast, on %s%s",
                  r->float_ms, tc_precision_name(r->precision), r->int8_ms,
                  r->float_ms / r->int8_ms, device->name, device->simulated ? " (simulated)" : "");
}

void tc_print_quantize_summary(const tc_quantize_summary *s, bool as_json) {
    if (as_json) {
        print_json(s);
        return;
    }
    const tercel_quantize_report *report = s->report;
    const size_t quantized = print_table(report);
    for (size_t i = 0; i < report->layer_count; i++)
        if (report->layers[i]->skipped)
            tc_print_line("%s stays float: %s", report->layers[i]->name,
                          report->layers[i]->skipped);
    if (report->opset != report->opset_before)
        tc_print_line("Raised opset %" PRId64 " to %" PRId64 ", for per-channel weights",
                      report->opset_before, report->opset);
    print_outcome(s);
    tc_print_line("Wrote %s: %zu of %s and %.0f%% of the arithmetic in int8, by %s on %s",
                  s->output, quantized, tc_counted(report->layer_count, "layer").text,
                  100 * report->int8_share, tc_method_names[report->method],
                  tc_counted(s->samples, "file").text);
}
