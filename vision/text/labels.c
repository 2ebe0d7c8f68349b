/* Reads class names in the layouts that people keep them in. */
#include "vision/text/labels.h"

#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

#include "vision/text/label_formats.h"

enum { MAX_CLASSES = 1 << 20 };

tercel_status tc_set_label(tc_class_names *labels, int64_t index, const char *name) {
    tc_items *names = &labels->names;
    if (index >= MAX_CLASSES)
        return TC_TEXT_REFUSE("a class number is above the limit of %d", MAX_CLASSES);
    while (names->count <= (size_t)index) {
        tc_items_add(labels->arena, names, NULL);
        TC_VISION_TRY(tc_arena_check(labels->arena, TERCEL_OK));
    }
    const char *earlier = names->items[index];
    if (earlier)
        return TC_TEXT_REFUSE("class %" PRId64 " is both '%.40s' and '%.40s'", index, earlier,
                              name);
    names->items[index] = name;
    return TERCEL_OK;
}

/* ---- A data set's YAML file, as YOLO trainers use ---- */

static bool is_data_set(const char *text) {
    return strncmp(text, "names:", strlen("names:")) == 0 || strstr(text, "\nnames:");
}

tercel_status tc_class_names_from_yaml(const tc_yaml *names, tc_class_names *labels) {
    const size_t step = names->kind == TC_YAML_MAP ? 2 : 1;
    if (names->kind == TC_YAML_TEXT)
        return TC_YAML_REFUSE(names, "'names' must hold a list or a mapping");
    for (size_t i = 0; i < names->items.count; i += step) {
        const tc_yaml *key = tc_yaml_item(names, i), *name = tc_yaml_item(names, i + step - 1);
        int64_t index = (int64_t)i;
        if (!name->text || (step == 2 && !tc_is_class_number(key->text, &index)))
            return TC_YAML_REFUSE(key, "expected a name, or a class number and a name");
        TC_VISION_TRY(tc_set_label(labels, index, name->text));
    }
    return TERCEL_OK;
}

static tercel_status parse_data_set(const char *text, tc_class_names *labels) {
    const tc_yaml *root = NULL;
    TC_VISION_TRY(tc_yaml_parse(labels->arena, (tercel_string){text, strlen(text)}, &root));
    const tc_yaml *names = tc_yaml_find(root, "names");
    return names ? tc_class_names_from_yaml(names, labels) : TERCEL_OK;
}

/* ---- Any format ---- */

tercel_status tc_class_names_parse(const char *text, tc_class_names *labels) {
    const tercel_status status = tc_is_label_literal(text) ? tc_parse_label_literal(text, labels)
                                 : tc_is_label_map(text)   ? tc_parse_label_map(text, labels)
                                 : is_data_set(text)       ? parse_data_set(text, labels)
                                                           : tc_parse_label_lines(text, labels);
    TC_VISION_TRY(tc_arena_check(labels->arena, status));
    return labels->names.count ? TERCEL_OK : TC_TEXT_REFUSE("it holds no class names");
}

tercel_status tc_class_names_read(const char *path, const tercel_options *options,
                                  tc_class_names *labels) {
    struct stat file;
    /* A folder named coco is the data set, and hides nothing. */
    if (tc_is_built_in_names(path) && (stat(path, &file) != 0 || S_ISDIR(file.st_mode)))
        return tc_class_names_built_in(path, labels);
    const char *text = NULL;
    TC_VISION_TRY(tc_read_text(labels->arena, path, "the class names", options, &text));
    return tc_text_about(path, tc_class_names_parse(text, labels));
}
