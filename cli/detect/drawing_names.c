/* Tries ever longer forms of each name, and counts in hash tables so that the time is linear. */
#include "cli/detect/drawing_names.h"

#include <stdlib.h>
#include <string.h>

#include "cli/base/text.h"
#include "vision/sources/source.h"

typedef enum name_form { PLAIN, WITH_OLD_EXTENSION, WITH_FOLDERS, FORMS } name_form;

enum { MOST_NAME_BYTES = 230 }; /* of 255, which leaves room for numbers and extensions */

static size_t count_once_more(json_t *table, const char *name) {
    const size_t count = (size_t)json_integer_value(json_object_get(table, name)) + 1;
    if (json_object_set_new_nocheck(table, name, tc_json_count(count)) != 0) tc_or_exit(NULL);
    return count;
}

/* The length of the folders that all paths start with. */
static size_t shared_length(const tc_list *files) {
    const char *first = files->items[0];
    size_t length = strlen(first);
    for (size_t i = 1; i < files->count; i++)
        while (strncmp(first, files->items[i], length) != 0) length--;
    while (length && first[length - 1] != '/') length--;
    return length;
}

static char *name_in_form(const char *path, size_t shared, name_form form) {
    const char *slash = strrchr(path, '/');
    const char *start = form == WITH_FOLDERS ? path + shared : slash ? slash + 1 : path;
    start += strspn(start, "./"); /* or it would be hidden */
    if (strcmp(path, "-") == 0) start = "stdin";
    while (strlen(start) > MOST_NAME_BYTES || (*start & 0xc0) == 0x80) start++;
    const bool is_written =
        tc_has_extension(start, TC_DRAWN_PICTURE_NAMES " " TC_DRAWN_VIDEO_NAMES);
    const bool is_replaced = !is_written && form == PLAIN &&
                             tc_has_extension(start, TC_PICTURE_NAMES " " TC_VIDEO_NAMES);
    const char *end = is_replaced ? strrchr(start, '.') : strchr(start, 0);
    const char *extension = tc_has_extension(start, TC_VIDEO_NAMES) ? ".mp4" : ".png";
    char *name = tc_text("%.*s%s", (int)(end - start), start, is_written ? "" : extension);
    for (char *at = name; (at = strchr(at, '/'));) *at = '-';
    return name;
}

char *tc_take_drawing_name(tc_drawing_names *names, const char *wish) {
    const char *dot = strrchr(wish, '.');
    char *name = NULL;
    for (size_t number; (number = count_once_more(names->taken, wish)) > 1; free(name)) {
        name = tc_text("%.*s-%zu%s", (int)(dot - wish), wish, number, dot);
        if (count_once_more(names->taken, name) == 1) return name;
    }
    return tc_text_copy(wish);
}

tc_drawing_names tc_name_drawings(const tc_list *files) {
    tc_drawing_names names = {.taken = tc_or_exit(json_object())};
    const size_t shared = shared_length(files);
    for (size_t i = 0; i < files->count; i++)
        tc_list_add(&names.names, name_in_form(files->items[i], shared, PLAIN));
    char **items = (char **)names.names.items;
    for (name_form form = PLAIN + 1; form < FORMS; form++) {
        json_t *uses = tc_or_exit(json_object());
        for (size_t i = 0; i < files->count; i++) count_once_more(uses, items[i]);
        for (size_t i = 0; i < files->count; i++) {
            if (json_integer_value(json_object_get(uses, items[i])) == 1) continue;
            free(items[i]);
            items[i] = name_in_form(files->items[i], shared, form);
        }
        json_decref(uses);
    }
    for (size_t i = 0; i < files->count; i++) {
        char *wish = items[i];
        items[i] = tc_take_drawing_name(&names, wish);
        free(wish);
    }
    return names;
}

void tc_drawing_names_free(tc_drawing_names *names) {
    tc_list_clear(&names->names, free);
    json_decref(names->taken);
}
