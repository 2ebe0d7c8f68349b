/* Results on standard output: lines, tables and JSON. Names from files stay plain text in each. */
#pragma once

#include <jansson.h>

#include "cli/base/error.h"
#include "cli/base/memory.h"

void tc_print_line(const char *format, ...) TC_PRINTF(1);

/* Give it one letter a column, 'l' or 'r', and add the cells row by row. */
typedef struct tc_table {
    const char *alignments;
    tc_list cells;
} tc_table;

/* A table whose first row is `headings`, separated by '|'. */
tc_table tc_table_start(const char *alignments, const char *headings);
void tc_table_cell(tc_table *table, const char *format, ...) TC_PRINTF(2);

/* Prints the table and frees it. */
void tc_table_finish(tc_table *table);

/* Values that are always valid JSON: stray bytes are escaped, NaN and infinities become null. */
json_t *tc_json_text(const char *text);
json_t *tc_json_number(double value);
json_t *tc_json_count(size_t count);
json_t *tc_json_shape(size_t rank, const int64_t *shape);

/* Prints the document and frees it. */
void tc_json_finish(json_t *document);

/* The same on one line. */
void tc_json_finish_line(json_t *document);
