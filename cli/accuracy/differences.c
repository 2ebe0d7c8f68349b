/* Tables and JSON for a comparison. */
#include "cli/accuracy/differences.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "cli/base/text.h"

static void error_cell(tc_table *table, double error) {
    if (isnan(error) || error == 0)
        tc_table_cell(table, "%s", error == 0 ? "0" : "-");
    else
        tc_table_cell(table, "%.1e", error);
}

static void remarks_cell(tc_table *table, const tercel_difference *d) {
    char *remarks = NULL;
    if (d->wrong) tc_text_join(&remarks, ", ", "WRONG");
    if (d->channel.found)
        tc_text_join(&remarks, " ", "in channel %zu on axis %zu", d->channel.index,
                     d->channel.axis);
    if (d->nans) tc_text_join(&remarks, ", ", "%zu NaN", d->nans);
    if (d->infinities) tc_text_join(&remarks, ", ", "%zu infinite", d->infinities);
    if (strcmp(d->form, d->reference_form) != 0)
        tc_text_join(&remarks, ", ", "reference: %s", d->reference_form);
    tc_table_cell(table, "%s", remarks ? remarks : "");
    free(remarks);
}

/* Leaves out those that the reference lacks. */
static void print_table(const tercel_difference *const *rows, size_t count, bool of_nodes) {
    tc_table table =
        of_nodes
            ? tc_table_start("lllrrrrl", "tensor|op|type|absolute|relative|1-cosine|own|remarks")
            : tc_table_start("lllrrrl", "output|op|type|absolute|relative|1-cosine|remarks");
    for (size_t i = 0; i < count; i++) {
        const tercel_difference *d = rows[i];
        if (!*d->reference_form) continue;
        tc_table_cell(&table, "%s", d->tensor);
        tc_table_cell(&table, "%s", d->op);
        tc_table_cell(&table, "%s", d->form);
        error_cell(&table, d->total.absolute);
        error_cell(&table, d->total.relative);
        error_cell(&table, d->total.cosine);
        if (of_nodes) error_cell(&table, d->own.relative);
        remarks_cell(&table, d);
    }
    tc_table_finish(&table);
    tc_print_line("%s", "");
}

void tc_print_comparison(const char *model_path, const tercel_comparison *c) {
    print_table(c->tensors, c->tensor_count, true);
    print_table(c->outputs, c->output_count, false);
    tc_print_line("%s: %s %s %s", model_path, c->subject, c->agree ? "agrees with" : "differs from",
                  c->reference);
    for (size_t i = 0; i < c->finding_count; i++) tc_print_line("%s", c->findings[i]);
}

static json_t *distance_to_json(tercel_distance distance) {
    if (isnan(distance.absolute)) return json_null();
    return json_pack("{so so so}", "absolute", tc_json_number(distance.absolute), "relative",
                     tc_json_number(distance.relative), "cosine", tc_json_number(distance.cosine));
}

static json_t *difference_to_json(const tercel_difference *d) {
    if (!d) return json_null();
    return json_pack("{so so so ss ss? so so so so so sb}", "tensor", tc_json_text(d->tensor),
                     "node", tc_json_text(d->node), "op", tc_json_text(d->op), "form", d->form,
                     "reference_form", *d->reference_form ? d->reference_form : NULL, "total",
                     distance_to_json(d->total), "own", distance_to_json(d->own), "span",
                     tc_json_count(d->span), "nans", tc_json_count(d->nans), "infinities",
                     tc_json_count(d->infinities), "wrong", d->wrong);
}

static json_t *differences_to_json(const tercel_difference *const *items, size_t count) {
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++) json_array_append_new(list, difference_to_json(items[i]));
    return list;
}

static json_t *detections_to_json(const tercel_detection_match *d) {
    if (!d) return json_null();
    return json_pack("{so so so so}", "matched", tc_json_count(d->matched), "missing",
                     tc_json_count(d->missing), "extra", tc_json_count(d->extra), "least_iou",
                     tc_json_number(d->least_iou));
}

json_t *tc_comparison_to_json(const char *model_path, const tercel_comparison *c) {
    json_t *findings = json_array();
    for (size_t i = 0; i < c->finding_count; i++)
        json_array_append_new(findings, tc_json_text(c->findings[i]));
    return json_pack("{so ss ss sb sb so so so so ss? so so so}", "model", tc_json_text(model_path),
                     "subject", c->subject, "reference", c->reference, "simulated", c->simulated,
                     "agree", c->agree, "findings", findings, "culprit",
                     difference_to_json(c->culprit), "first_nan", difference_to_json(c->first_nan),
                     "first_overflow", difference_to_json(c->first_overflow), "optimization",
                     c->optimization, "detections", detections_to_json(c->detections), "outputs",
                     differences_to_json(c->outputs, c->output_count), "tensors",
                     differences_to_json(c->tensors, c->tensor_count));
}
