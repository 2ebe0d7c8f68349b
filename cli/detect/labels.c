/* Reads class names in the encodings and layouts that people keep them in. */
#include "cli/detect/labels.h"

#include <iconv.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "cli/base/file.h"
#include "cli/base/text.h"
#include "cli/detect/label_formats.h"
#include "cli/suite/yaml.h"

enum { MAX_CLASSES = 1 << 20 };

const char *tc_label_of(const tc_list *labels, int64_t class_index) {
    return class_index >= 0 && (size_t)class_index < labels->count ? labels->items[class_index]
                                                                   : NULL;
}

tc_exit tc_set_label(tc_list *labels, int64_t index, char *name) {
    const char *earlier = tc_label_of(labels, index);
    if (index >= MAX_CLASSES || earlier) {
        if (earlier)
            tc_set_problem("class %" PRId64 " is both '%.40s' and '%.40s'", index, earlier, name);
        if (!earlier) tc_set_problem("a class number is above the limit of %d", MAX_CLASSES);
        free(name);
        return TC_EXIT_BAD_INPUT;
    }
    while (labels->count <= (size_t)index) tc_list_add(labels, NULL);
    labels->items[index] = name;
    return TC_EXIT_OK;
}

/* ---- A data set's YAML file, as YOLO trainers use ---- */

static bool is_data_set(const char *text) {
    return strncmp(text, "names:", strlen("names:")) == 0 || strstr(text, "\nnames:");
}

static tc_exit read_yaml_names(const tc_yaml *names, tc_list *labels) {
    const size_t step = names->kind == TC_YAML_MAP ? 2 : 1;
    if (names->kind == TC_YAML_TEXT)
        return TC_REFUSE_AT(names, "'names' must hold a list or a mapping");
    for (size_t i = 0; i < names->items.count; i += step) {
        const tc_yaml *key = names->items.items[i], *name = names->items.items[i + step - 1];
        int64_t index = (int64_t)i;
        if (!name->text || (step == 2 && !tc_is_class_number(key->text, &index)))
            return TC_REFUSE_AT(key, "expected a name, or a class number and a name");
        TC_NEED(tc_set_label(labels, index, tc_text_copy(name->text)));
    }
    return TC_EXIT_OK;
}

static tc_exit parse_data_set(const char *text, tc_list *labels) {
    tc_list nodes = {0};
    tc_exit status = tc_yaml_parse((tc_bytes){(unsigned char *)text, strlen(text)}, &nodes);
    const tc_yaml *root = status == TC_EXIT_OK ? nodes.items[0] : NULL;
    for (size_t i = 0; root && root->kind == TC_YAML_MAP && i < root->items.count; i += 2)
        if (strcmp(((const tc_yaml *)root->items.items[i])->text, "names") == 0)
            status = read_yaml_names(root->items.items[i + 1], labels);
    tc_list_clear(&nodes, tc_yaml_free);
    return status;
}

/* ---- Any format ---- */

tc_exit tc_labels_parse(const char *text, tc_list *labels) {
    TC_NEED(tc_is_label_literal(text) ? tc_parse_label_literal(text, labels)
            : tc_is_label_map(text)   ? tc_parse_label_map(text, labels)
            : is_data_set(text)       ? parse_data_set(text, labels)
                                      : tc_parse_label_lines(text, labels));
    return labels->count ? TC_EXIT_OK : TC_REFUSE("it holds no class names");
}

/* NULL if the bytes are not text in that encoding. */
static char *to_utf8(tc_bytes bytes, const char *encoding) {
    iconv_t converter = iconv_open("UTF-8", encoding);
    if ((intptr_t)converter == -1) return NULL;
    size_t room = 3 * bytes.size;
    char *text = tc_zeroed(room + 1, 1), *in = (char *)bytes.data, *out = text;
    const bool valid = iconv(converter, &in, &bytes.size, &out, &room) != (size_t)-1;
    iconv_close(converter);
    if (valid && strlen(text) == (size_t)(out - text)) return text;
    free(text);
    return NULL;
}

static char *decode_text(const char *path, tc_bytes bytes) {
    static const char utf8_mark[] = "\xef\xbb\xbf";
    if (tc_bytes_start_with(bytes, "\xff\xfe") || tc_bytes_start_with(bytes, "\xfe\xff"))
        return to_utf8(bytes, "UTF-16");
    const size_t mark = tc_bytes_start_with(bytes, utf8_mark) ? strlen(utf8_mark) : 0;
    char *text = to_utf8((tc_bytes){bytes.data + mark, bytes.size - mark}, "UTF-8");
    if (text) return text;
    text = to_utf8(bytes, "WINDOWS-1252");
    if (text) tc_note("warning: %s is not UTF-8; reading it as Windows-1252", path);
    return text;
}

tc_exit tc_labels_read(const char *path, tc_list *labels) {
    tc_bytes bytes;
    TC_NEED(tc_read_file(path, &bytes));
    char *text = decode_text(path, bytes);
    free(bytes.data);
    const tc_exit status = text ? tc_labels_parse(text, labels)
                                : TC_REFUSE("it is not a text file; save the class names as UTF-8");
    free(text);
    return tc_about(path, status);
}
