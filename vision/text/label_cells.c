/* The pieces of a line: spaces, cells and numbers. */
#include "vision/text/label_formats.h"

#include <string.h>
#include <utf8proc.h>

#include "vision/text/scan.h"

static size_t space_bytes(const char *text, size_t length) {
    enum { END_OF_FILE = 0x1a, ZERO_WIDTH_SPACE = 0x200b, BYTE_ORDER_MARK = 0xfeff };
    utf8proc_int32_t code = 0;
    const utf8proc_ssize_t bytes =
        utf8proc_iterate((const utf8proc_uint8_t *)text, (utf8proc_ssize_t)length, &code);
    const bool space =
        bytes > 0 && (code == '\t' || code == END_OF_FILE || code == ZERO_WIDTH_SPACE ||
                      code == BYTE_ORDER_MARK || utf8proc_category(code) == UTF8PROC_CATEGORY_ZS);
    return space ? (size_t)bytes : 0;
}

const char *tc_trimmed(tc_arena *arena, const char *text, size_t length) {
    size_t start = 0, end = 0;
    for (size_t at = 0; at < length;) {
        const size_t space = space_bytes(text + at, length - at);
        if (!space && !end) start = at;
        at += space ? space : 1;
        if (!space) end = at;
    }
    return tc_arena_copy(arena, text + start, end - start);
}

/* From the opening quote to past the closing one. Two quotes stand for one. */
static const char *scan_quoted_cell(tc_arena *arena, const char **text) {
    const char *start = *text + 1, *end = strchr(start, '"');
    while (end && end[1] == '"') end = strchr(end + 2, '"');
    if (!end) return NULL;
    const char *in = tc_trimmed(arena, start, (size_t)(end - start));
    char *cell = tc_arena_take(arena, strlen(in) + 1, 1);
    for (char *out = cell; out && *in; in += *in == '"' ? 2 : 1) *out++ = *in;
    *text = end + 1;
    return cell;
}

bool tc_split_cells(tc_arena *arena, const char *row, char separator, tc_items *cells) {
    const char separators[] = {separator, '\0'};
    do {
        row += strspn(row, " ");
        const bool quoted = *row == '"';
        const char *cell = quoted ? scan_quoted_cell(arena, &row)
                                  : tc_trimmed(arena, row, strcspn(row, separators));
        if (!cell) return false;
        tc_items_add(arena, cells, cell);
        row += quoted ? strspn(row, " ") : strcspn(row, separators);
    } while (*row == separator && row++);
    while (cells->count && !*(const char *)cells->items[cells->count - 1]) cells->count--;
    return !*row;
}

bool tc_is_class_number(const char *text, int64_t *number) {
    if (!tc_scan_whole(&text, number)) return false;
    return !*text || (*text == '.' && text[1] && strspn(text + 1, "0") == strlen(text + 1));
}
