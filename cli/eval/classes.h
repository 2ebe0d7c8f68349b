/* Which of a data set's categories each of a model's classes stands for. */
#pragma once

#include "cli/eval/data_set.h"
#include "tercel/vision.h"

typedef enum tc_class_rule { TC_BY_NAME, TC_BY_ORDER, TC_BY_ID } tc_class_rule;

#define TC_NO_CATEGORY SIZE_MAX

typedef struct tc_class_map {
    tc_class_rule rule;
    size_t *categories; /* by class; the owner frees them */
    size_t count;
    /* A class past `count` would show that the rule was wrongly taken for granted. */
    bool is_presumed;
} tc_class_map;

/* "name", "order" or "id". */
const char *tc_class_rule_name(tc_class_rule rule);

/* `rule` is one of those names, or NULL to choose one. A data set that lists no categories gets the
 * model's. */
tc_exit tc_map_classes(const tercel_detector_info *model, const char *rule, tc_data_set *set,
                       tc_class_map *map);

/* TC_NO_CATEGORY for a class that the data set does not label. */
tc_exit tc_category_of(const tc_class_map *map, int32_t class_index, size_t *category);
