/* Lines, tables and JSON on standard output. */
#include "cli/base/report.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/base/text.h"

__attribute__((format(printf, 1, 0))) static char *format_printable(const char *format,
                                                                    va_list arguments) {
    char *text = NULL;
    char *printable = tc_printable(
        tc_or_exit(vasprintf(&text, format, arguments) < 0 ? NULL : text), TC_KEEP_NONE);
    free(text);
    return printable;
}

void tc_print_line(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *line = format_printable(format, arguments);
    va_end(arguments);
    puts(line);
    free(line);
}

tc_table tc_table_start(const char *alignments, const char *headings) {
    tc_table table = {.alignments = alignments};
    while (*headings) {
        const size_t length = strcspn(headings, "|");
        tc_table_cell(&table, "%.*s", (int)length, headings);
        headings += length + (headings[length] == '|');
    }
    return table;
}

void tc_table_cell(tc_table *table, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    tc_list_add(&table->cells, format_printable(format, arguments));
    va_end(arguments);
}

void tc_table_finish(tc_table *table) {
    const size_t columns = strlen(table->alignments);
    size_t *widths = tc_zeroed(columns, sizeof *widths);
    for (size_t i = 0; i < table->cells.count; i++) {
        const size_t width = tc_text_width(table->cells.items[i]);
        if (width > widths[i % columns]) widths[i % columns] = width;
    }
    int owed = 0; /* spaces are put off until text follows, so that no line ends in them */
    for (size_t i = 0; i < table->cells.count; i++) {
        const char *cell = table->cells.items[i];
        const size_t column = i % columns;
        const int padding = (int)(widths[column] - tc_text_width(cell));
        const bool right = table->alignments[column] == 'r';
        owed += 2 + (right ? padding : 0);
        if (*cell) printf("%*s%s", owed, "", cell);
        owed = (*cell ? 0 : owed) + (right ? 0 : padding);
        if (column + 1 < columns) continue;
        putchar('\n');
        owed = 0;
    }
    free(widths);
    tc_list_clear(&table->cells, free);
}

json_t *tc_json_text(const char *text) {
    char *valid = tc_printable(text, TC_KEEP_ALL);
    json_t *value = json_string(valid);
    free(valid);
    return tc_or_exit(value);
}

json_t *tc_json_number(double value) {
    return isfinite(value) ? json_real(value) : json_null();
}

json_t *tc_json_count(size_t count) {
    return json_integer((json_int_t)count);
}

json_t *tc_json_shape(size_t rank, const int64_t *shape) {
    json_t *dims = json_array();
    for (size_t i = 0; i < rank; i++) json_array_append_new(dims, json_integer(shape[i]));
    return dims;
}

void tc_json_finish(json_t *document) {
    json_dumpf(tc_or_exit(document), stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(9));
    putchar('\n');
    json_decref(document);
}

void tc_json_finish_line(json_t *document) {
    json_dumpf(tc_or_exit(document), stdout, JSON_REAL_PRECISION(9));
    putchar('\n');
    json_decref(document);
}
