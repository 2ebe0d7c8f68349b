/* Tables and JSON for the results of a run. */
#include "cli/model/results.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "cli/base/text.h"
#include "cli/detect/labels.h"

enum { FIRST_VALUES = 6, PIECE = 1024 };

void tc_print_detections(const tc_detections *detections, const tc_list *labels,
                         const tc_photo *photo, const char *title) {
    char *heading = tc_text_copy(title);
    if (photo) tc_text_join(&heading, " ", "(%dx%d)", photo->picture.width, photo->picture.height);
    tc_text_join(&heading, ": ", "%s", tc_counted(detections->count, "detection").text);
    if (detections->hidden)
        tc_text_join(&heading, ", ", "and %zu under --min-score %g", detections->hidden,
                     detections->min_score);
    tc_print_line("%s", heading);
    free(heading);
    if (!detections->count) return;
    tc_table table = labels->count ? tc_table_start("rlrrrrr", "class|label|score|x1|y1|x2|y2")
                                   : tc_table_start("rrrrrr", "class|score|x1|y1|x2|y2");
    for (const tc_detection *row = detections->items; row < detections->items + detections->count;
         row++) {
        const char *label = tc_label_of(labels, row->class_index);
        tc_table_cell(&table, "%" PRId64, row->class_index);
        if (labels->count) tc_table_cell(&table, "%s", label ? label : "-");
        tc_table_cell(&table, "%.3f", row->score);
        for (int k = 0; k < 4; k++) tc_table_cell(&table, "%.*f", photo ? 1 : 3, row->box[k]);
    }
    tc_table_finish(&table);
}

json_t *tc_detections_to_json(const tc_detections *detections, const tc_list *labels,
                              const tc_photo *photo) {
    json_t *rows = json_array();
    for (const tc_detection *row = detections->items; row < detections->items + detections->count;
         row++) {
        const char *label = tc_label_of(labels, row->class_index);
        json_t *box = json_array();
        for (int k = 0; k < 4; k++) json_array_append_new(box, tc_json_number(row->box[k]));
        json_array_append_new(rows,
                              json_pack("{sI so? so so}", "class", (json_int_t)row->class_index,
                                        "label", label ? tc_json_text(label) : NULL, "score",
                                        tc_json_number(row->score), "box", box));
    }
    json_t *item = photo ? json_pack("{so si si}", "file", tc_json_text(photo->path), "width",
                                     photo->picture.width, "height", photo->picture.height)
                         : json_object();
    json_object_set_new(item, "detections", rows);
    json_object_set_new(item, "hidden", tc_json_count(detections->hidden));
    return item;
}

typedef struct statistics {
    double min, max, sum;
    size_t finite, argmax;
} statistics;

static void count_value(statistics *totals, size_t index, double value) {
    if (!isfinite(value)) return;
    if (value > totals->max) totals->argmax = index;
    totals->min = fmin(totals->min, value);
    totals->max = fmax(totals->max, value);
    totals->sum += value;
    totals->finite++;
}

static void summarise_numbers(const tercel_tensor *tensor, json_t *summary, json_t *first) {
    const size_t count = tercel_tensor_count(tensor);
    statistics totals = {.min = INFINITY, .max = -INFINITY};
    for (size_t done = 0; done < count; done += PIECE) {
        double values[PIECE];
        const int64_t size = (int64_t)(count - done < PIECE ? count - done : PIECE);
        const tercel_tensor piece = {
            TERCEL_INIT(tercel_tensor), .type = tensor->type, .rank = 1, .shape = &size,
            .data = (const char *)tensor->data + done * tercel_type_size(tensor->type)};
        if (tercel_tensor_convert(&piece, TERCEL_FLOAT64, values) != TERCEL_OK) return;
        for (size_t i = 0; i < (size_t)size; i++) {
            count_value(&totals, done + i, values[i]);
            if (done + i < FIRST_VALUES) json_array_append_new(first, tc_json_number(values[i]));
        }
    }
    json_object_set_new(summary, "not_finite", tc_json_count(count - totals.finite));
    if (!totals.finite) return;
    json_object_set_new(summary, "min", tc_json_number(totals.min));
    json_object_set_new(summary, "max", tc_json_number(totals.max));
    json_object_set_new(summary, "mean", tc_json_number(totals.sum / (double)totals.finite));
    json_object_set_new(summary, "argmax", tc_json_count(totals.argmax));
}

json_t *tc_summarise_output(const char *name, const tercel_tensor *tensor) {
    json_t *first = json_array();
    json_t *summary =
        json_pack("{so ss so}", "name", tc_json_text(name), "type", tercel_type_name(tensor->type),
                  "shape", tc_json_shape(tensor->rank, tensor->shape));
    if (tc_holds_numbers(tensor->type)) summarise_numbers(tensor, summary, first);
    for (size_t i = 0;
         tensor->type == TERCEL_STRING && i < FIRST_VALUES && i < tercel_tensor_count(tensor);
         i++) {
        const tercel_string *string = (const tercel_string *)tensor->data + i;
        char *text = tc_text("%.*s", (int)string->size, string->size ? string->data : "");
        json_array_append_new(first, tc_json_text(text));
        free(text);
    }
    json_object_set_new(summary, "first", first);
    return summary;
}

static char *join_values(const json_t *values, const char *separator, int digits) {
    char *text = NULL;
    for (size_t i = 0; i < json_array_size(values); i++) {
        const json_t *value = json_array_get(values, i);
        if (json_is_number(value))
            tc_text_join(&text, separator, "%.*g", digits, json_number_value(value));
        else
            tc_text_join(&text, separator, "%.40s",
                         json_is_string(value) ? json_string_value(value) : "-");
    }
    return text ? text : tc_text_copy("");
}

static void values_cell(tc_table *table, const json_t *summary, const tc_list *labels) {
    const json_t *shape = json_object_get(summary, "shape"),
                 *argmax = json_object_get(summary, "argmax");
    const json_int_t not_finite = json_integer_value(json_object_get(summary, "not_finite"));
    size_t count = 1;
    for (size_t i = 0; i < json_array_size(shape); i++)
        count *= (size_t)json_integer_value(json_array_get(shape, i));
    char *text = join_values(json_object_get(summary, "first"), " ", 4);
    if (*text && count > FIRST_VALUES) tc_text_join(&text, " ", "...");
    if (not_finite) tc_text_join(&text, " ", "(%lld NaN or infinite)", (long long)not_finite);
    const char *best =
        argmax && count == labels->count ? tc_label_of(labels, json_integer_value(argmax)) : NULL;
    if (best) tc_text_join(&text, " ", "(best: %s)", best);
    tc_table_cell(table, "%s", text);
    free(text);
}

void tc_print_summaries(const json_t *summaries, const char *heading, const tc_list *labels) {
    static const char *const figures[] = {"min", "max", "mean", "argmax"};
    char *headings = tc_text("%s|type|shape|min|max|mean|argmax|values", heading);
    tc_table table = tc_table_start("lllrrrrl", headings);
    free(headings);
    for (size_t i = 0; i < json_array_size(summaries); i++) {
        const json_t *summary = json_array_get(summaries, i);
        char *shape = join_values(json_object_get(summary, "shape"), ",", 17);
        tc_table_cell(&table, "%s", json_string_value(json_object_get(summary, "name")));
        tc_table_cell(&table, "%s", json_string_value(json_object_get(summary, "type")));
        tc_table_cell(&table, "[%s]", shape);
        free(shape);
        for (size_t k = 0; k < TC_LENGTH(figures); k++) {
            const json_t *figure = json_object_get(summary, figures[k]);
            const int digits = json_is_integer(figure) ? 17 : 5;
            if (figure)
                tc_table_cell(&table, "%.*g", digits, json_number_value(figure));
            else
                tc_table_cell(&table, "%s", "");
        }
        values_cell(&table, summary, labels);
    }
    tc_table_finish(&table);
}
