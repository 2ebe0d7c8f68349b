/* The scores as tables in points, and as JSON in fractions. */
#include <math.h>
#include <stdlib.h>

#include "cli/base/text.h"
#include "cli/eval/state.h"
#include "cli/model/session.h"

enum { POINTS = 100 };

/* Those without a heading are in the JSON only. */
static const struct {
    const char *key, *heading;
} figures[TC_FIGURE_COUNT] = {
    [TC_AP] = {"map", "mAP"},
    [TC_AP_50] = {"map50", "mAP50"},
    [TC_AP_75] = {"map75", "mAP75"},
    [TC_AP_SMALL] = {"map_small", "small"},
    [TC_AP_MEDIUM] = {"map_medium", "medium"},
    [TC_AP_LARGE] = {"map_large", "large"},
    [TC_RECALL_OF_1] = {"recall1"},
    [TC_RECALL_OF_10] = {"recall10"},
    [TC_RECALL] = {"recall", "recall"},
    [TC_RECALL_SMALL] = {"recall_small"},
    [TC_RECALL_MEDIUM] = {"recall_medium"},
    [TC_RECALL_LARGE] = {"recall_large"},
};

static tc_scores difference_of(const tc_scores *subject, const tc_scores *reference) {
    tc_scores difference = *subject;
    for (int k = 0; k < TC_FIGURE_COUNT; k++) difference.figures[k] -= reference->figures[k];
    return difference;
}

/* ---- Tables ---- */

static void figure_cell(tc_table *table, double figure, bool with_sign) {
    if (isnan(figure))
        tc_table_cell(table, "-");
    else
        tc_table_cell(table, with_sign ? "%+.2f" : "%.2f", POINTS * figure);
}

static void figure_cells(tc_table *table, const tc_scores *scores, bool with_sign) {
    for (int k = 0; k < TC_FIGURE_COUNT; k++)
        if (figures[k].heading) figure_cell(table, scores->figures[k], with_sign);
}

/* The columns of the figures come after those that are given. */
static tc_table start_figures(const char *alignments, const char *first_headings) {
    tc_table table = tc_table_start(alignments, first_headings);
    for (int k = 0; k < TC_FIGURE_COUNT; k++)
        if (figures[k].heading) tc_table_cell(&table, "%s", figures[k].heading);
    return table;
}

static void category_cells(tc_table *table, const tc_eval_state *eval, size_t index) {
    const tc_category *category = tc_category_at(&eval->set, index);
    char *id = tc_id_text(category->id);
    tc_table_cell(table, "%s", id);
    tc_table_cell(table, "%s", category->name ? category->name : "-");
    tc_table_cell(table, "%zu", eval->subject.by_category[index].objects);
    free(id);
}

static void print_categories(const tc_eval_state *eval) {
    const bool compares = tc_is_comparing(eval);
    tc_table table = compares
                         ? tc_table_start("rlrrrr", "id|class|objects|reference|tested|difference")
                         : start_figures("rlrrrrrrrr", "id|class|objects");
    for (size_t i = 0; i < eval->set.categories.count; i++) {
        const tc_scores *scores = &eval->subject.by_category[i];
        if (!scores->objects) continue;
        category_cells(&table, eval, i);
        if (!compares) {
            figure_cells(&table, scores, false);
            continue;
        }
        const double reference = eval->reference.by_category[i].figures[TC_AP];
        figure_cell(&table, reference, false);
        figure_cell(&table, scores->figures[TC_AP], false);
        figure_cell(&table, scores->figures[TC_AP] - reference, true);
    }
    tc_table_finish(&table);
}

static void print_overall(const tc_eval_state *eval) {
    const bool compares = tc_is_comparing(eval);
    tc_table table = compares ? tc_table_start("lrrr", "all classes|reference|tested|difference")
                              : tc_table_start("lr", "all classes|points");
    for (int k = 0; k < TC_FIGURE_COUNT; k++) {
        if (!figures[k].heading) continue;
        const double subject = eval->subject.overall.figures[k];
        const double reference = eval->reference.overall.figures[k];
        tc_table_cell(&table, "%s", figures[k].heading);
        if (compares) figure_cell(&table, reference, false);
        figure_cell(&table, subject, false);
        if (compares) figure_cell(&table, subject - reference, true);
    }
    tc_table_finish(&table);
}

static void print_device(const char *title, const tc_eval_side *side) {
    char *device = tc_device_text(tercel_detector_model(side->detector));
    tc_print_line("%s: %s", title, device);
    free(device);
}

/* The overall figures come last, where a long table leaves them in view. */
void tc_print_scores(const tc_eval_state *eval) {
    static const char *const rules[] = {[TC_BY_NAME] = "by their names",
                                        [TC_BY_ORDER] = "in the order of the data set's ids",
                                        [TC_BY_ID] = "by the data set's ids"};
    const tercel_detector_info *model = tercel_detector_describe(eval->subject.detector);
    tc_print_line("%s on %s with %s", eval->path,
                  tc_counted(eval->set.pictures.count, "picture").text,
                  tc_counted(eval->subject.overall.objects, "object").text);
    tc_print_line("Preset %s, scores above %g, at most %s a picture", model->preset,
                  model->score_threshold, tc_counted(model->max_detections, "detection").text);
    tc_print_line("Classes are matched %s", rules[eval->classes.rule]);
    if (tc_is_comparing(eval)) print_device("Reference", &eval->reference);
    print_device(tc_is_comparing(eval) ? "Tested" : "Device", &eval->subject);
    tc_print_line("%s", "");
    if (tc_is_comparing(eval)) tc_print_line("The mAP of each class:");
    print_categories(eval);
    tc_print_line("%s", "");
    print_overall(eval);
}

/* ---- JSON ---- */

static json_t *add_figures(json_t *object, const tc_scores *scores) {
    for (int k = 0; k < TC_FIGURE_COUNT; k++)
        json_object_set_new(object, figures[k].key, tc_json_number(scores->figures[k]));
    return object;
}

/* `reference` is NULL unless two are compared. */
static void add_scores(json_t *object, const tc_scores *subject, const tc_scores *reference) {
    json_object_set_new(object, "objects", tc_json_count(subject->objects));
    add_figures(object, subject);
    if (!reference) return;
    const tc_scores difference = difference_of(subject, reference);
    json_object_set_new(object, "reference", add_figures(json_object(), reference));
    json_object_set_new(object, "difference", add_figures(json_object(), &difference));
}

static json_t *categories_to_json(const tc_eval_state *eval) {
    json_t *list = json_array();
    for (size_t i = 0; i < eval->set.categories.count; i++) {
        const tc_category *category = tc_category_at(&eval->set, i);
        json_t *entry = json_pack("{sO so?}", "id", category->id, "name",
                                  category->name ? tc_json_text(category->name) : NULL);
        add_scores(entry, &eval->subject.by_category[i],
                   tc_is_comparing(eval) ? &eval->reference.by_category[i] : NULL);
        json_array_append_new(list, entry);
    }
    return list;
}

json_t *tc_scores_to_json(const tc_eval_state *eval) {
    const tercel_detector_info *model = tercel_detector_describe(eval->subject.detector);
    json_t *document = json_pack("{so so so so ss so}", "model", tc_json_text(eval->path), "preset",
                                 tc_json_text(model->preset), "score_threshold",
                                 tc_json_number(model->score_threshold), "max_detections",
                                 tc_json_count(model->max_detections), "matched_by",
                                 tc_class_rule_name(eval->classes.rule), "pictures",
                                 tc_json_count(eval->set.pictures.count));
    tc_device_to_json(tercel_detector_model(eval->subject.detector), document);
    add_scores(document, &eval->subject.overall,
               tc_is_comparing(eval) ? &eval->reference.overall : NULL);
    if (tc_is_comparing(eval))
        tc_device_to_json(tercel_detector_model(eval->reference.detector),
                          json_object_get(document, "reference"));
    json_object_set_new(document, "classes", categories_to_json(eval));
    json_object_set_new(document, "wrong_sizes", tc_json_count(eval->misfits));
    json_object_set(document, "errors", eval->errors);
    return document;
}
