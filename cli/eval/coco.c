/* Reads COCO's JSON, as its many writers spell it. */
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/base/text.h"
#include "cli/eval/data_set.h"
#include "vision/text/scan.h"

typedef struct reader {
    const json_t *document;
    const char *folder; /* of the pictures */
    tc_data_set *set;
    json_t *pictures, *categories; /* hash tables from ids to places in the set */
    json_t *name_counts;           /* how many pictures have each name, without its folders */
    size_t strays;                 /* annotations of a picture or a category that is not listed */
} reader;

/* ---- Values ---- */

/* Some writers put numbers in quotes. */
static bool read_number(const json_t *value, double *number) {
    const char *text = json_string_value(value);
    *number = json_is_true(value) ? 1 : json_number_value(value);
    return text ? tc_scan_number(&text, number) && !*text
                : json_is_number(value) || json_is_boolean(value);
}

/* `*number` stays as it is if the member is missing. */
static tc_exit read_optional(const json_t *entry, const char *key, double *number) {
    const json_t *value = json_object_get(entry, key);
    if (!value || json_is_null(value) || read_number(value, number)) return TC_EXIT_OK;
    return TC_REFUSE("its '%s' is not a number", key);
}

/* Gives a new reference to an integer or a string. */
static tc_exit read_id(const json_t *entry, const char *key, json_t **id) {
    json_t *value = json_object_get(entry, key);
    const double real = json_real_value(value);
    if (json_is_real(value) && real == floor(real) && fabs(real) < 0x1p53)
        *id = tc_or_exit(json_integer((json_int_t)real));
    else if (json_is_integer(value) || json_is_string(value))
        *id = json_incref(value);
    else
        return TC_REFUSE("it needs a whole number or a string as its '%s'", key);
    return TC_EXIT_OK;
}

/* The ids 7 and "7" are one. */
static tc_exit remember(json_t *table, const char *what, const json_t *id, size_t place) {
    char *key = tc_id_text(id);
    const tc_exit status =
        json_object_get(table, key) ? TC_REFUSE("two %s have the id %s", what, key) : TC_EXIT_OK;
    if (json_object_set_new(table, key, tc_json_count(place)) != 0) tc_or_exit(NULL);
    free(key);
    return status;
}

/* `*place` is NULL if the id is not listed. */
static tc_exit look_up(const json_t *table, const json_t *entry, const char *key,
                       const json_t **place) {
    json_t *id = NULL;
    TC_NEED(read_id(entry, key, &id));
    char *text = tc_id_text(id);
    *place = json_object_get(table, text);
    free(text);
    json_decref(id);
    return TC_EXIT_OK;
}

/* As Python sorts them, since ties between scores follow the pictures' order. */
static int compare_ids(const json_t *a, const json_t *b) {
    if (json_is_string(a) != json_is_string(b)) return json_is_string(a) ? 1 : -1;
    if (json_is_string(a)) return strcmp(json_string_value(a), json_string_value(b));
    const json_int_t first = json_integer_value(a), second = json_integer_value(b);
    return (first > second) - (first < second);
}

static int compare_pictures(const void *a, const void *b) {
    return compare_ids((*(tc_labelled_picture *const *)a)->id,
                       (*(tc_labelled_picture *const *)b)->id);
}

/* Here "9" comes before "10", as a model's classes would. */
static int compare_categories(const void *a, const void *b) {
    const json_t *first = (*(tc_category *const *)a)->id, *second = (*(tc_category *const *)b)->id;
    const int64_t x = tc_id_number(first), y = tc_id_number(second);
    return x == y ? compare_ids(first, second) : x < y ? -1 : 1;
}

/* ---- Entries ---- */

static tc_exit read_category(reader *r, const json_t *entry) {
    json_t *id = NULL;
    TC_NEED(read_id(entry, "id", &id));
    tc_add_category(r->set, id, json_string_value(json_object_get(entry, "name")));
    return TC_EXIT_OK;
}

static const char *without_folders(const char *name) {
    for (const char *at = name; *at; at++)
        if (*at == '/' || *at == '\\') name = at + 1;
    return name;
}

static tc_exit count_name(reader *r, const json_t *entry) {
    const char *name = json_string_value(json_object_get(entry, "file_name"));
    if (!name || !*name) return TC_REFUSE("it has no 'file_name'");
    name = without_folders(name);
    const json_int_t count = json_integer_value(json_object_get(r->name_counts, name));
    if (json_object_set_new(r->name_counts, name, json_integer(count + 1)) != 0) tc_or_exit(NULL);
    return TC_EXIT_OK;
}

/* A name may hold the folders of the machine that it was labelled on. They are dropped if they lead
 * nowhere, unless they are all that tells two pictures apart. */
static char *locate(const reader *r, const char *name) {
    char *path = tc_text("%s/%s", r->folder, name);
    for (char *at = path + strlen(r->folder); (at = strchr(at, '\\'));) *at = '/';
    if (access(path, F_OK) == 0) return path;
    const char *own = without_folders(name);
    const bool is_unique = json_integer_value(json_object_get(r->name_counts, own)) == 1;
    char *other = tc_text("%s/%s", r->folder, own);
    if (!is_unique || access(other, F_OK) != 0) {
        free(other);
        other = *name == '/' ? tc_text_copy(name) : tc_text_copy(path);
    }
    free(path);
    return other;
}

static tc_exit read_picture(reader *r, const json_t *entry) {
    json_t *id = NULL;
    TC_NEED(read_id(entry, "id", &id));
    tc_labelled_picture *picture = tc_add_picture(
        r->set, id, locate(r, json_string_value(json_object_get(entry, "file_name"))));
    TC_NEED(read_optional(entry, "width", &picture->width));
    return read_optional(entry, "height", &picture->height);
}

static tc_exit read_extent(const json_t *box, tc_extent *extent) {
    double *const numbers[] = {&extent->x, &extent->y, &extent->width, &extent->height};
    bool valid = json_array_size(box) == TC_LENGTH(numbers);
    for (size_t k = 0; valid && k < TC_LENGTH(numbers); k++)
        valid = read_number(json_array_get(box, k), numbers[k]);
    return valid ? TC_EXIT_OK : TC_REFUSE("it needs a 'bbox' of x, y, width and height");
}

static tc_exit read_annotation(reader *r, const json_t *entry) {
    const json_t *picture = NULL, *category = NULL;
    tc_true_box object = {0};
    double crowd = 0;
    TC_NEED(look_up(r->pictures, entry, "image_id", &picture));
    TC_NEED(look_up(r->categories, entry, "category_id", &category));
    TC_NEED(read_extent(json_object_get(entry, "bbox"), &object.extent));
    object.area = object.extent.width * object.extent.height;
    TC_NEED(read_optional(entry, "area", &object.area));
    TC_NEED(read_optional(entry, "iscrowd", &crowd));
    object.crowd = crowd != 0;
    object.category = (size_t)json_integer_value(category);
    if (picture && category)
        tc_add_object(r->set, r->set->pictures.items[json_integer_value(picture)], &object);
    else
        r->strays++;
    return TC_EXIT_OK;
}

/* ---- The document ---- */

static tc_exit read_list(reader *r, const char *key, tc_exit (*read)(reader *, const json_t *)) {
    const json_t *list = json_object_get(r->document, key);
    if (!json_array_size(list)) return TC_REFUSE("it lists no '%s'", key);
    for (size_t i = 0; i < json_array_size(list); i++)
        if (read(r, json_array_get(list, i)) != TC_EXIT_OK)
            return TC_REFUSE("%s[%zu]: %s", key, i, tc_problem());
    return TC_EXIT_OK;
}

static bool is_used(const reader *r, json_int_t category_id) {
    const json_t *list = json_object_get(r->document, "annotations");
    for (size_t i = 0; i < json_array_size(list); i++) {
        double id = 0;
        if (read_number(json_object_get(json_array_get(list, i), "category_id"), &id) &&
            id == (double)category_id)
            return true;
    }
    return false;
}

/* Roboflow lists the project itself first, as a category with no objects. */
static void drop_placeholder(const reader *r) {
    json_t *list = json_object_get(r->document, "categories");
    const json_t *first = json_array_get(list, 0), *id = json_object_get(first, "id");
    const char *parent = json_string_value(json_object_get(first, "supercategory"));
    const char *name = json_string_value(json_object_get(first, "name"));
    const char *child =
        json_string_value(json_object_get(json_array_get(list, 1), "supercategory"));
    if (json_is_integer(id) && parent && strcmp(parent, "none") == 0 && name && child &&
        strcmp(name, child) == 0 && !is_used(r, json_integer_value(id)))
        json_array_remove(list, 0);
}

static tc_exit read_categories(reader *r) {
    tc_list *list = &r->set->categories;
    drop_placeholder(r);
    TC_NEED(read_list(r, "categories", read_category));
    qsort(list->items, list->count, sizeof *list->items, compare_categories);
    for (size_t i = 0; i < list->count; i++)
        TC_NEED(remember(r->categories, "categories", tc_category_at(r->set, i)->id, i));
    return TC_EXIT_OK;
}

static tc_exit read_pictures(reader *r) {
    tc_list *list = &r->set->pictures;
    TC_NEED(read_list(r, "images", count_name));
    TC_NEED(read_list(r, "images", read_picture));
    qsort(list->items, list->count, sizeof *list->items, compare_pictures);
    for (size_t i = 0; i < list->count; i++)
        TC_NEED(remember(r->pictures, "images", ((tc_labelled_picture *)list->items[i])->id, i));
    return TC_EXIT_OK;
}

static tc_exit read_document(reader *r) {
    if (!json_is_object(r->document))
        return TC_REFUSE("it is a list, as detections are, and not a data set with 'images', "
                         "'annotations' and 'categories'");
    TC_NEED(read_pictures(r));
    TC_NEED(read_categories(r));
    return read_list(r, "annotations", read_annotation);
}

tc_exit tc_read_coco(const char *path, const char *text, const char *images, tc_data_set *set) {
    json_error_t error;
    json_t *document = json_loads(text, 0, &error);
    if (!document && json_error_code(&error) == json_error_out_of_memory) tc_or_exit(NULL);
    if (!document)
        return TC_REFUSE("%s: line %d, column %d: it is not valid JSON: %s", path, error.line,
                         error.column, error.text);
    reader r = {.document = document,
                .folder = images,
                .set = set,
                .pictures = tc_or_exit(json_object()),
                .categories = tc_or_exit(json_object()),
                .name_counts = tc_or_exit(json_object())};
    const tc_exit status = tc_about(path, read_document(&r));
    if (status == TC_EXIT_OK && r.strays)
        tc_note("warning: %s: ignoring %s whose image or category is not listed", path,
                tc_counted(r.strays, "annotation").text);
    json_decref(r.pictures);
    json_decref(r.categories);
    json_decref(r.name_counts);
    json_decref(document);
    return status;
}
