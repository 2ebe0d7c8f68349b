/* The readers behind labels.h, one for each family of formats. All take UTF-8. */
#pragma once

#include "vision/text/labels.h"

/* `name` must last as long as the arena. A class cannot be named twice. */
tercel_status tc_set_label(tc_class_names *labels, int64_t index, const char *name);

/* ---- label_literals.c ---- */

/* A JSON or Python list, tuple or dictionary. */
bool tc_is_label_literal(const char *text);
tercel_status tc_parse_label_literal(const char *text, tc_class_names *labels);

/* TensorFlow's label map, in protobuf's text format. */
bool tc_is_label_map(const char *text);
tercel_status tc_parse_label_map(const char *text, tc_class_names *labels);

/* Reads a string in JSON's or Python's quotes, and moves `*text` past it. NULL if there is none. */
const char *tc_scan_quoted(tc_arena *arena, const char **text);

/* ---- label_lines.c ---- */

typedef struct tc_line {
    size_t number;    /* in the file, from 1 */
    const char *text; /* not empty, and without spaces around it */
} tc_line;

#define TC_REFUSE_LINE(line, reason)                                                               \
    TC_TEXT_REFUSE("line %zu, '%.40s', %s", (line)->number, (line)->text, reason)

/* A name a line, with or without numbers, or a table. */
tercel_status tc_parse_label_lines(const char *text, tc_class_names *labels);

bool tc_is_comment(const tc_line *line);

/* ---- label_cells.c ---- */

/* A copy without the spaces around it, of any script. */
const char *tc_trimmed(tc_arena *arena, const char *text, size_t length);

/* Adds the cells of a CSV row, trimmed and unquoted. Empty ones at its end
 * are left out. False if a quote is not closed. */
bool tc_split_cells(tc_arena *arena, const char *row, char separator, tc_items *cells);

/* Whether all of `text` is a whole number, as a spreadsheet writes it. */
bool tc_is_class_number(const char *text, int64_t *number);

/* ---- label_table.c ---- */

/* Whether `text` is what such a column is headed with. */
bool tc_is_name_heading(const char *text);
bool tc_is_number_heading(const char *text);

/* Reads `lines` if they have a row of headings, and says whether they do. */
tercel_status tc_parse_label_table(const tc_items *lines, tc_class_names *labels, bool *is_table);
