/* Tries each rule in turn, and takes the first that neither the counts nor the names contradict. */
#include "cli/eval/classes.h"

#include <stdlib.h>
#include <string.h>

#include "cli/base/text.h"
#include "cli/detect/labels.h"

enum { MOST_CLASSES = 1 << 20, MOST_LISTED = 5 };

static const char *const rule_names[] = {
    [TC_BY_NAME] = "name", [TC_BY_ORDER] = "order", [TC_BY_ID] = "id"};

typedef struct mapper {
    const tercel_detector_info *model;
    tc_data_set *set;
    size_t class_count; /* 0 if it is unknown */
    tc_class_map named; /* by TC_BY_NAME, which the other rules must agree with */
} mapper;

const char *tc_class_rule_name(tc_class_rule rule) {
    return rule_names[rule];
}

/* ---- The model's classes ---- */

static bool preset_is(const mapper *m, const char *name) {
    return strcmp(m->model->preset, name) == 0;
}

/* These keep class 0 for the background. */
static bool counts_from_one(const mapper *m) {
    return preset_is(m, "torchvision") || preset_is(m, "tensorflow");
}

/* These are trained on a data set's ids as they are. */
static bool is_trained_on_ids(const mapper *m) {
    return counts_from_one(m) || preset_is(m, "detr") || preset_is(m, "rf-detr");
}

/* NULL also for what lists of names put in their gaps. */
static const char *name_of(const mapper *m, size_t class_index) {
    static const char *const fillers[] = {"N/A", "???", "__background__"};
    const char *name = class_index < m->model->label_count ? m->model->labels[class_index] : NULL;
    for (size_t i = 0; name && i < TC_LENGTH(fillers); i++)
        if (strcmp(name, fillers[i]) == 0) return NULL;
    return name;
}

static bool is_real_class(const mapper *m, size_t class_index) {
    if (m->model->label_count) return name_of(m, class_index) != NULL;
    return class_index > 0 || !counts_from_one(m);
}

static size_t count_real_classes(const mapper *m) {
    size_t count = 0;
    for (size_t i = 0; i < m->class_count; i++) count += is_real_class(m, i);
    return count;
}

/* ---- The rules ---- */

static tc_class_map empty_map(tc_class_rule rule, size_t count) {
    tc_class_map map = {
        .rule = rule, .categories = tc_zeroed(count, sizeof(size_t)), .count = count};
    for (size_t i = 0; i < count; i++) map.categories[i] = TC_NO_CATEGORY;
    return map;
}

/* A name that two categories have tells nothing, unless one is spelled just so or has no objects.
 */
static size_t category_named(const tc_data_set *set, const char *name) {
    size_t found = TC_NO_CATEGORY;
    int best = 0;
    for (size_t i = 0; name && i < set->categories.count; i++) {
        const tc_category *category = tc_category_at(set, i);
        if (!category->name || !tc_are_one_label(category->name, name)) continue;
        const int merit = 1 + 2 * (strcmp(category->name, name) == 0) + (category->objects > 0);
        if (merit >= best) found = merit > best ? i : TC_NO_CATEGORY;
        if (merit > best) best = merit;
    }
    return found;
}

static tc_class_map by_name(const mapper *m) {
    tc_class_map map = empty_map(TC_BY_NAME, m->model->label_count);
    for (size_t i = 0; i < map.count; i++)
        map.categories[i] = category_named(m->set, name_of(m, i));
    return map;
}

static tc_class_map by_order(const mapper *m) {
    const size_t categories = m->set->categories.count;
    tc_class_map map =
        empty_map(TC_BY_ORDER, m->class_count ? m->class_count : categories + counts_from_one(m));
    for (size_t i = 0, next = 0; i < map.count && next < categories; i++)
        if (is_real_class(m, i)) map.categories[i] = next++;
    return map;
}

/* -1 unless every id could be the number of a class. */
static int64_t highest_id(const tc_data_set *set) {
    int64_t highest = -1;
    for (size_t i = 0; i < set->categories.count; i++) {
        const int64_t id = tc_id_number(tc_category_at(set, i)->id);
        if (id < 0 || id >= MOST_CLASSES) return -1;
        if (id > highest) highest = id;
    }
    return highest;
}

static tc_class_map by_id(const mapper *m) {
    tc_class_map map = empty_map(TC_BY_ID, (size_t)(highest_id(m->set) + 1));
    for (size_t i = 0; map.count && i < m->set->categories.count; i++)
        map.categories[tc_id_number(tc_category_at(m->set, i)->id)] = i;
    return map;
}

static tc_class_map apply(const mapper *m, tc_class_rule rule) {
    return rule == TC_BY_NAME ? by_name(m) : rule == TC_BY_ORDER ? by_order(m) : by_id(m);
}

/* ---- Choosing ---- */

static bool has_class_for(const tc_class_map *map, size_t category) {
    for (size_t i = 0; i < map->count; i++)
        if (map->categories[i] == category) return true;
    return false;
}

/* The categories that have objects and no class, for the caller to free; NULL if there are none. */
static char *list_unmapped(const tc_data_set *set, const tc_class_map *map) {
    char *list = NULL;
    size_t count = 0;
    for (size_t i = 0; i < set->categories.count; i++) {
        const tc_category *category = tc_category_at(set, i);
        if (!category->objects || has_class_for(map, i) || ++count > MOST_LISTED) continue;
        char *id = tc_id_text(category->id);
        tc_text_join(&list, ", ", "'%s'", category->name ? category->name : id);
        free(id);
    }
    if (count > MOST_LISTED) tc_text_join(&list, " ", "and %zu more", count - MOST_LISTED);
    return list;
}

/* Either side may have more classes than the other. */
static bool names_suffice(const mapper *m) {
    char *unmapped = list_unmapped(m->set, &m->named);
    bool all_classes = count_real_classes(m) > 0 && m->named.count;
    for (size_t i = 0; i < m->named.count; i++)
        all_classes &= !name_of(m, i) || m->named.categories[i] != TC_NO_CATEGORY;
    const bool all_categories = !unmapped;
    free(unmapped);
    return all_categories || all_classes;
}

static bool names_allow(const mapper *m, tc_class_rule rule) {
    const tc_class_map map = apply(m, rule);
    bool allowed = true;
    for (size_t i = 0; i < m->named.count; i++)
        if (m->named.categories[i] != TC_NO_CATEGORY)
            allowed &= i < map.count && map.categories[i] == m->named.categories[i];
    free(map.categories);
    return allowed;
}

static bool counts_allow_order(const mapper *m) {
    const size_t categories = m->set->categories.count;
    if (!m->class_count) return m->set->in_fractions || !is_trained_on_ids(m);
    return m->set->is_open_ended ? count_real_classes(m) >= categories
                                 : count_real_classes(m) == categories;
}

/* YOLO's labels have no ids, only an order. */
static bool counts_allow_ids(const mapper *m) {
    const int64_t needed = highest_id(m->set) + 1, classes = (int64_t)m->class_count;
    if (!needed || m->set->in_fractions) return false;
    return classes == needed || (is_trained_on_ids(m) && (!classes || classes > needed));
}

static tc_exit refuse(const mapper *m) {
    char *count = m->class_count ? tc_text("%zu", count_real_classes(m)) : tc_text_copy("nameless");
    char *unmapped = list_unmapped(m->set, &m->named);
    const bool has_names = m->model->label_count && tc_category_at(m->set, 0)->name;
    tc_set_problem("cannot tell how the model's %s classes go with the data set's %zu categories",
                   count, m->set->categories.count);
    if (has_names && unmapped)
        tc_set_problem("%s: it has no class named %s", tc_problem(), unmapped);
    free(count);
    free(unmapped);
    return TC_REFUSE("%s; name the model's classes as the data set does with --labels, or choose a "
                     "rule with --match-by",
                     tc_problem());
}

static tc_exit choose_rule(const mapper *m, const char *asked, tc_class_rule *rule) {
    for (*rule = TC_BY_NAME; asked && *rule <= TC_BY_ID; ++*rule)
        if (strcmp(asked, rule_names[*rule]) == 0) return TC_EXIT_OK;
    if (names_suffice(m))
        *rule = TC_BY_NAME;
    else if (counts_allow_order(m) && names_allow(m, TC_BY_ORDER))
        *rule = TC_BY_ORDER;
    else if (counts_allow_ids(m) && names_allow(m, TC_BY_ID))
        *rule = TC_BY_ID;
    else
        return refuse(m);
    return TC_EXIT_OK;
}

static void lend_names(const mapper *m, const tc_class_map *map) {
    for (size_t i = 0; i < map->count; i++) {
        if (map->categories[i] == TC_NO_CATEGORY || !name_of(m, i)) continue;
        tc_category *category = tc_category_at(m->set, map->categories[i]);
        if (!category->name) category->name = tc_text_copy(name_of(m, i));
    }
}

static tc_exit check_coverage(const tc_data_set *set, const tc_class_map *map) {
    bool any = false;
    for (size_t i = 0; i < map->count; i++) any |= map->categories[i] != TC_NO_CATEGORY;
    if (!any)
        return TC_REFUSE("by %s, no class of the model is a category of the data set",
                         rule_names[map->rule]);
    char *unmapped = list_unmapped(set, map);
    if (unmapped) tc_note("warning: the model has no class for %s, which will score 0", unmapped);
    free(unmapped);
    return TC_EXIT_OK;
}

tc_exit tc_map_classes(const tercel_detector_info *model, const char *rule, tc_data_set *set,
                       tc_class_map *map) {
    mapper m = {.model = model,
                .set = set,
                .class_count = model->class_count ? model->class_count : model->label_count};
    tc_class_rule chosen;
    m.named = by_name(&m);
    const tc_exit status = choose_rule(&m, rule, &chosen);
    free(m.named.categories);
    TC_NEED(status);
    if (set->is_open_ended) tc_number_categories(set, count_real_classes(&m));
    *map = apply(&m, chosen);
    map->is_presumed = !rule && chosen == TC_BY_ORDER && !m.class_count && !set->is_open_ended;
    lend_names(&m, map);
    return check_coverage(set, map);
}

tc_exit tc_category_of(const tc_class_map *map, int32_t class_index, size_t *category) {
    const bool is_mapped = class_index >= 0 && (size_t)class_index < map->count;
    *category = is_mapped ? map->categories[class_index] : TC_NO_CATEGORY;
    if (is_mapped || class_index < 0 || !map->is_presumed) return TC_EXIT_OK;
    return TC_REFUSE("the model gives class %d, so it has more classes than the data set has "
                     "categories; name them with --labels, or choose a rule with --match-by",
                     class_index);
}
