/* Finds where each row's box, scores and the rest lie in a model's outputs. What the model declares
 * of their shapes is checked; a size that it leaves free is taken on trust. */
#include "vision/presets/fitting.h"

#include <inttypes.h>
#include <string.h>

#include "vision/text/scan.h"

enum { UNKNOWN = -1, CORNERS = 4 };

static tc_field *field_of(tc_fitting *f, tc_key key) {
    tc_output_rule *rule = &f->preset.outputs;
    switch (key) {
    case TC_KEY_BOXES: return &rule->boxes;
    case TC_KEY_OBJECTNESS: return &rule->objectness;
    case TC_KEY_SCORES: return &rule->scores;
    case TC_KEY_CLASSES: return &rule->classes;
    case TC_KEY_ANGLE: return &rule->angle;
    case TC_KEY_KEYPOINTS: return &rule->keypoints;
    default: return &rule->mask_terms;
    }
}

/* Of an output with an axis for the columns. */
static size_t full_rank(const tc_fitting *f) {
    return f->preset.outputs.unbatched ? 2 : 3;
}

static int64_t column_count(const tc_fitting *f, const tercel_port *port) {
    if (port->has_shape && port->rank == full_rank(f) - 1) return 1;
    return tc_port_size(port, f->preset.outputs.transposed ? -2 : -1);
}

static int64_t row_count(const tc_fitting *f, const tercel_port *port) {
    const bool is_last = f->preset.outputs.transposed && port->rank == full_rank(f);
    return tc_port_size(port, (int)full_rank(f) - (is_last ? 1 : 2));
}

/* The number of columns that a field must have. */
static int64_t needed_width(const tc_fitting *f, tc_key key) {
    const tc_output_rule *rule = &f->preset.outputs;
    const tc_setting *shape = &f->settings[TC_KEY_KEYPOINT_SHAPE];
    switch (key) {
    case TC_KEY_BOXES: return CORNERS;
    case TC_KEY_SCORES: return f->settings[TC_KEY_CLASSES].given ? 1 : UNKNOWN;
    case TC_KEY_KEYPOINTS:
        return shape->given ? (int64_t)(shape->numbers[0] * shape->numbers[1]) : UNKNOWN;
    case TC_KEY_MASK_TERMS:
        return rule->masks.given ? tc_port_size(f->model->outputs[rule->masks.index], 1) : UNKNOWN;
    default: return 1;
    }
}

/* ---- "columns: [boxes, scores]" ---- */

static size_t count_unknown(const int64_t *widths, size_t count) {
    size_t unknown = 0;
    for (size_t i = 0; i < count; i++) unknown += widths[i] == UNKNOWN;
    return unknown;
}

/* One field takes the columns that the others leave. If two would, the classes are counted. */
static tercel_status find_widths(const tc_fitting *f, const tc_setting *columns, int64_t *widths) {
    const int64_t classes =
        (int64_t)tc_setting_or(&f->settings[TC_KEY_CLASS_COUNT], (double)f->named_classes);
    for (size_t i = 0; i < columns->count; i++)
        widths[i] = needed_width(f, (tc_key)columns->numbers[i]);
    for (size_t i = 0; i < columns->count && count_unknown(widths, columns->count) > 1; i++)
        if (columns->numbers[i] == TC_KEY_SCORES && widths[i] == UNKNOWN && classes)
            widths[i] = classes + (f->preset.outputs.background == TC_BACKGROUND_LAST);
    if (count_unknown(widths, columns->count) <= 1) return TERCEL_OK;
    return TC_REFUSE_KEY(f->settings, TC_KEY_COLUMNS,
                         "the shapes do not show where the scores end; a preset file's "
                         "'class_count' does");
}

static tercel_status place_columns(tc_fitting *f) {
    const tc_setting *columns = &f->settings[TC_KEY_COLUMNS];
    const tercel_port *port = f->model->outputs[0];
    int64_t widths[TC_MOST_NUMBERS] = {0}, known = 0, position = 0;
    TC_VISION_TRY(find_widths(f, columns, widths));
    for (size_t i = 0; i < columns->count; i++) known += widths[i] == UNKNOWN ? 0 : widths[i];
    const bool open = count_unknown(widths, columns->count);
    const int64_t total = column_count(f, port);
    if (total != UNKNOWN && (open ? total <= known : total != known))
        return TC_REFUSE_KEY(f->settings, TC_KEY_COLUMNS,
                             "they take %s%" PRId64 ", and '%.80s' has %" PRId64,
                             open ? "more than " : "", known, port->name, total);
    for (size_t i = 0; i < columns->count; i++) {
        const tc_key key = (tc_key)columns->numbers[i];
        /* After the field of unknown width, positions count from the end. */
        const int64_t end = widths[i] == UNKNOWN ? position - known : position + widths[i];
        if (f->settings[key].in_columns)
            *field_of(f, key) =
                (tc_field){.given = true, .first = position, .end = end ? end : INT64_MAX};
        position = end;
    }
    return TERCEL_OK;
}

/* ---- "boxes: output0[0:4]" ---- */

static bool scan_mark(const char **text, char mark) {
    *text += strspn(*text, " ");
    if (**text != mark) return false;
    *text += 1 + strspn(*text + 1, " ");
    return true;
}

static bool scan_position(const char **text, int64_t *position) {
    const char *rest = *text + (**text == '-');
    int64_t number = 0;
    if (!tc_scan_whole(&rest, &number) || number > INT32_MAX) return false;
    *position = **text == '-' ? -number : number;
    *text = rest;
    return true;
}

/* As in Python: [4], [-1], [0:4], [5:] or [:-32]. */
static bool parse_slice(const char *text, tc_field *field) {
    if (!scan_mark(&text, '[')) return !*text;
    const bool has_first = scan_position(&text, &field->first);
    if (scan_mark(&text, ':'))
        scan_position(&text, &field->end);
    else if (!has_first)
        return false;
    else if (field->first != -1)
        field->end = field->first + 1;
    return scan_mark(&text, ']') && !*text;
}

static tercel_status place_named(tc_fitting *f, tc_key key) {
    tc_port_choice output = {0};
    const char *slice = "";
    TC_VISION_TRY(tc_choose_port(f, TC_OUTPUTS, key, &output, &slice));
    tc_field *field = field_of(f, key);
    *field = (tc_field){.given = output.given, .output = output.index, .end = INT64_MAX};
    if (parse_slice(slice, field)) return TERCEL_OK;
    return TC_REFUSE_KEY(f->settings, key,
                         "expected columns such as [4], [0:4] or [5:], got '%.80s'", slice);
}

/* ---- Checks ---- */

/* Counts the field's ends from the start, where the output's width is known. */
static tercel_status measure(tc_fitting *f, tc_key key, int64_t *width) {
    tc_field *field = field_of(f, key);
    const tercel_port *port = f->model->outputs[field->output];
    if (port->has_shape && port->rank != full_rank(f) && port->rank != full_rank(f) - 1)
        return TC_REFUSE_KEY(f->settings, key, "'%.80s' is not [%s%s]", port->name,
                             f->preset.outputs.unbatched ? "" : "batch,",
                             f->preset.outputs.transposed ? "columns,rows" : "rows,columns");
    const int64_t total = column_count(f, port);
    if (total != UNKNOWN) {
        if (field->first < 0) field->first += total;
        field->end = field->end == INT64_MAX ? total : field->end + (field->end < 0 ? total : 0);
    }
    const int64_t end = field->end == INT64_MAX ? 0 : field->end;
    const bool end_is_back = field->end < 0 || field->end == INT64_MAX;
    const bool is_known = (field->first < 0) == end_is_back;
    *width = is_known ? end - field->first : UNKNOWN;
    if (total != UNKNOWN && (field->first < 0 || end < 0 || end > total || field->first >= total))
        return TC_REFUSE_KEY(f->settings, key, "'%.80s' has only %" PRId64 " columns", port->name,
                             total);
    if (is_known && *width < 1) return TC_REFUSE_KEY(f->settings, key, "that is no column");
    return TERCEL_OK;
}

/* Keypoints with an axis of their own. */
static tercel_status measure_keypoint_array(tc_fitting *f, const tercel_port *port) {
    tc_output_rule *rule = &f->preset.outputs;
    const int64_t count = tc_port_size(port, -2), size = tc_port_size(port, -1);
    if (rule->keypoints.first || rule->keypoints.end != INT64_MAX)
        return TC_REFUSE_KEY(f->settings, TC_KEY_KEYPOINTS, "'%.80s' can only be taken whole",
                             port->name);
    if (f->settings[TC_KEY_KEYPOINT_SHAPE].line && ((count >= 0 && count != rule->keypoint_count) ||
                                                    (size >= 0 && size != rule->keypoint_size)))
        return TC_REFUSE_KEY(f->settings, TC_KEY_KEYPOINT_SHAPE, "'%.80s' has another", port->name);
    if (count >= 0) rule->keypoint_count = count;
    if (size >= 0) rule->keypoint_size = size;
    return TERCEL_OK;
}

static tercel_status check_field(tc_fitting *f, tc_key key, int64_t *width) {
    const tercel_port *port = f->model->outputs[field_of(f, key)->output];
    const tercel_port *boxes = f->model->outputs[f->preset.outputs.boxes.output];
    const bool takes_integers = key == TC_KEY_CLASSES || key == TC_KEY_BOXES;
    if (!tc_is_real(port->type) && port->type != TERCEL_UNDEFINED &&
        !(takes_integers && tc_is_integer(port->type)))
        return TC_REFUSE_KEY(f->settings, key, "'%.80s' holds %s", port->name,
                             tercel_type_name(port->type));
    const int64_t rows = row_count(f, port), box_rows = row_count(f, boxes);
    if (key == TC_KEY_KEYPOINTS && port->has_shape && port->rank == full_rank(f) + 1)
        TC_VISION_TRY(measure_keypoint_array(f, port));
    else
        TC_VISION_TRY(measure(f, key, width));
    if (rows != UNKNOWN && box_rows != UNKNOWN && rows != box_rows)
        return TC_REFUSE_KEY(f->settings, key, "'%.80s' has %" PRId64 " rows for %" PRId64 " boxes",
                             port->name, rows, box_rows);
    const int64_t needed = needed_width(f, key);
    if (*width == UNKNOWN || needed == UNKNOWN || *width == needed) return TERCEL_OK;
    return TC_REFUSE_KEY(f->settings, key,
                         "it takes %" PRId64 " of the columns of '%.80s', and needs %" PRId64,
                         *width, port->name, needed);
}

/* Boxes that are [rows,4] belong to one frame. */
static bool is_unbatched(const tc_fitting *f) {
    const tc_setting *setting = &f->settings[TC_KEY_UNBATCHED];
    const tercel_port *boxes = f->model->outputs[f->preset.outputs.boxes.output];
    return setting->given || (!setting->denied && boxes->has_shape && boxes->rank == 2);
}

tercel_status tc_fit_fields(tc_fitting *f, int64_t *rows, int64_t *score_columns) {
    for (tc_key key = TC_KEY_BOXES; key <= TC_KEY_MASK_TERMS; key++)
        if (!f->settings[key].in_columns) TC_VISION_TRY(place_named(f, key));
    f->preset.outputs.unbatched = is_unbatched(f);
    if (f->settings[TC_KEY_COLUMNS].given) TC_VISION_TRY(place_columns(f));
    for (tc_key key = TC_KEY_BOXES; key <= TC_KEY_MASK_TERMS; key++) {
        int64_t width = UNKNOWN;
        if (field_of(f, key)->given)
            TC_VISION_TRY(check_field(f, key, &width));
        else if (key == TC_KEY_BOXES || key == TC_KEY_SCORES)
            return TC_REFUSE_KEY(f->settings, key, "it does not say which output has them");
        if (key == TC_KEY_SCORES) *score_columns = width;
    }
    *rows = row_count(f, f->model->outputs[f->preset.outputs.boxes.output]);
    return TERCEL_OK;
}
