/* The vision library's class names, as the command's lists. */
#include "cli/detect/labels.h"

#include <ctype.h>
#include <string.h>

#include "cli/base/claims.h"
#include "cli/base/text.h"
#include "vision/text/labels.h"

const char *tc_label_of(const tc_list *labels, int64_t class_index) {
    return class_index >= 0 && (size_t)class_index < labels->count ? labels->items[class_index]
                                                                   : NULL;
}

static tc_exit take_names(tercel_status status, const tc_class_names *read, tc_list *labels) {
    for (size_t i = 0; status == TERCEL_OK && i < read->names.count; i++)
        tc_list_add(labels, read->names.items[i] ? tc_text_copy(read->names.items[i]) : NULL);
    tc_arena_free(read->arena);
    return tc_from_library(status);
}

static void warn(void *user, tercel_log_level level, const char *message) {
    (void)user, (void)level;
    tc_note("warning: %s", message);
}

tc_exit tc_labels_read(const char *path, tc_list *labels) {
    const tercel_options options = {TERCEL_INIT(tercel_options), .log = warn};
    tc_class_names read = {.arena = &(tc_arena){0}};
    TC_NEED(tc_claim_input(path));
    return take_names(tc_class_names_read(path, &options, &read), &read, labels);
}

tc_exit tc_labels_parse(const char *text, tc_list *labels) {
    tc_class_names read = {.arena = &(tc_arena){0}};
    return take_names(tc_class_names_parse(text, &read), &read, labels);
}

static const char *skip_separators(const char *text) {
    static const char no_break_space[] = "\xc2\xa0";
    while (strncmp(text += strspn(text, " _-"), no_break_space, strlen(no_break_space)) == 0)
        text += strlen(no_break_space);
    return text;
}

bool tc_are_one_label(const char *a, const char *b) {
    for (;; a++, b++) {
        a = skip_separators(a);
        b = skip_separators(b);
        if (tolower((unsigned char)*a) != tolower((unsigned char)*b)) return false;
        if (!*a) return true;
    }
}
