/* Picks the reader for a data set, and holds what it reads. */
#include "cli/eval/data_set.h"

#include <stdlib.h>
#include <string.h>

#include "cli/base/file.h"
#include "cli/base/text.h"
#include "vision/sources/source.h"
#include "vision/text/scan.h"
#include "vision/text/text.h"

tc_category *tc_add_category(tc_data_set *set, json_t *id, const char *name) {
    tc_category *category = tc_zeroed(1, sizeof *category);
    *category = (tc_category){.id = tc_or_exit(id), .name = name ? tc_text_copy(name) : NULL};
    tc_list_add(&set->categories, category);
    return category;
}

void tc_number_categories(tc_data_set *set, size_t count) {
    while (set->categories.count < count)
        tc_add_category(set, tc_json_count(set->categories.count), NULL);
}

tc_labelled_picture *tc_add_picture(tc_data_set *set, json_t *id, char *path) {
    tc_labelled_picture *picture = tc_zeroed(1, sizeof *picture);
    picture->id = tc_or_exit(id);
    picture->path = path;
    tc_list_add(&set->pictures, picture);
    return picture;
}

void tc_add_object(tc_data_set *set, tc_labelled_picture *picture, const tc_true_box *object) {
    if (picture->count == picture->capacity) {
        picture->capacity = 2 * picture->capacity + 1;
        picture->objects =
            tc_or_exit(reallocarray(picture->objects, picture->capacity, sizeof *object));
    }
    picture->objects[picture->count++] = *object;
    tc_category_at(set, object->category)->objects++;
}

char *tc_id_text(const json_t *id) {
    return json_is_string(id) ? tc_text_copy(json_string_value(id))
                              : tc_text("%lld", (long long)json_integer_value(id));
}

int64_t tc_id_number(const json_t *id) {
    const char *text = json_string_value(id);
    int64_t number = json_integer_value(id);
    if (text && (!tc_scan_whole(&text, &number) || *text)) return -1;
    return number < 0 ? -1 : number;
}

static void log_warning(void *user, tercel_log_level level, const char *message) {
    (void)user, (void)level;
    tc_note("warning: %s", message);
}

tc_exit tc_read_labels_text(const char *path, char **text) {
    const tercel_options options = {TERCEL_INIT(tercel_options), .log = log_warning};
    tc_arena arena = {0};
    tc_bytes bytes;
    const char *decoded = NULL;
    TC_NEED(tc_read_file(path, &bytes));
    const tercel_string content = {.data = (const char *)bytes.data, .size = bytes.size};
    const tc_exit status =
        tc_from_library(tc_decode_text(&arena, path, content, "the labels", &options, &decoded));
    free(bytes.data);
    *text = status == TC_EXIT_OK ? tc_text_copy(decoded) : NULL;
    tc_arena_free(&arena);
    return status;
}

static tc_exit read_file(const tc_data_set_request *request, const char *text, tc_data_set *set) {
    const char *path = request->annotations, first = text[strspn(text, " \t\r\n")];
    if (!first) return TC_REFUSE("%s is empty", path);
    if (tc_has_extension(path, ".yaml .yml")) return tc_read_yolo(request, text, set);
    if (first == '{' || first == '[' || tc_has_extension(path, ".json"))
        return tc_read_coco(path, text, request->images, set);
    return TC_REFUSE("%s is neither COCO's JSON nor a data set's .yaml file; for YOLO's text "
                     "labels, give their folder",
                     path);
}

static tc_exit read_any(const tc_data_set_request *request, tc_data_set *set) {
    if (!request->annotations || tc_is_folder(request->annotations))
        return tc_read_yolo(request, NULL, set);
    char *text = NULL;
    TC_NEED(tc_read_labels_text(request->annotations, &text));
    const tc_exit status = read_file(request, text, set);
    free(text);
    return status;
}

tc_exit tc_data_set_read(const tc_data_set_request *request, tc_data_set *set) {
    *set = (tc_data_set){0};
    if (!tc_is_folder(request->images))
        return TC_REFUSE("--images: %s is not a folder", request->images);
    TC_NEED(read_any(request, set));
    for (size_t i = 0; i < set->categories.count; i++)
        if (tc_category_at(set, i)->objects) return TC_EXIT_OK;
    return TC_REFUSE("the labels hold no objects, so there is nothing to score against");
}

static void free_category(void *item) {
    tc_category *category = item;
    json_decref(category->id);
    free(category->name);
    free(category);
}

static void free_picture(void *item) {
    tc_labelled_picture *picture = item;
    json_decref(picture->id);
    free(picture->path);
    free(picture->objects);
    free(picture);
}

void tc_data_set_free(tc_data_set *set) {
    tc_list_clear(&set->categories, free_category);
    tc_list_clear(&set->pictures, free_picture);
}
