/* Class names in a table whose headings say which column holds what. */
#include "vision/text/label_formats.h"

#include <ctype.h>
#include <string.h>

enum { MOST_TITLE_LINES = 8 };

/* In lower case and without spaces or marks, the likeliest first. */
static const char *const name_headings[] = {
    "displayname", "classname",  "categoryname", "name",   "labelname", "label",      "class",
    "category",    "classnames", "names",        "labels", "classes",   "categories", NULL};
static const char *const number_headings[] = {"classid",    "classindex", "classidx", "labelid",
                                              "categoryid", "id",         "index",    "idx",
                                              "number",     "no",         "nr",       NULL};

typedef struct layout {
    char separator;
    size_t name_column, number_column; /* the second may be past `columns`: rows count from 0 */
    size_t columns;
} layout;

static bool matches_heading(const char *text, const char *heading) {
    for (; *text; text++)
        if (!strchr(" _-.", *text) && (!*heading || tolower((unsigned char)*text) != *heading++))
            return false;
    return !*heading;
}

static bool is_among(const char *text, const char *const *headings) {
    for (; *headings; headings++)
        if (matches_heading(text, *headings)) return true;
    return false;
}

bool tc_is_name_heading(const char *text) {
    return is_among(text, name_headings);
}

bool tc_is_number_heading(const char *text) {
    return is_among(text, number_headings);
}

/* `cells->count` if there is none. */
static size_t find_column(const tc_items *cells, const char *const *headings) {
    for (; *headings; headings++)
        for (size_t column = 0; column < cells->count; column++)
            if (matches_heading(cells->items[column], *headings)) return column;
    return cells->count;
}

static bool has_number_in(const tc_items *cells, size_t column) {
    return column < cells->count && tc_is_class_number(cells->items[column], &(int64_t){0});
}

/* A column under another heading, as in "class,name", holds the numbers if it is the first that has
 * any. */
static size_t first_number_column(const tc_items *cells) {
    size_t column = 0;
    while (column < cells->count && !has_number_in(cells, column)) column++;
    return column;
}

static bool find_columns(const tc_items *headings, const tc_items *first_row, layout *found) {
    found->columns = headings->count;
    found->name_column = find_column(headings, name_headings);
    found->number_column = find_column(headings, number_headings);
    if (found->number_column == found->columns && first_row->count <= found->columns) {
        const size_t column = first_number_column(first_row);
        const char *heading = column < first_row->count ? headings->items[column] : NULL;
        if (heading && (!*heading || tc_is_name_heading(heading))) found->number_column = column;
    }
    return found->columns > 1 && first_row->count > 1 && found->name_column < found->columns &&
           found->name_column != found->number_column &&
           first_number_column(headings) == headings->count;
}

static bool is_header(tc_arena *arena, const tc_line *line, const tc_line *next, layout *found) {
    bool header = false;
    for (const char *separator = ",;\t"; *separator && !header; separator++) {
        tc_items headings = {0}, cells = {0};
        found->separator = *separator;
        header = tc_split_cells(arena, line->text, *separator, &headings) &&
                 tc_split_cells(arena, next->text, *separator, &cells) &&
                 find_columns(&headings, &cells, found);
    }
    return header;
}

static tercel_status read_row(const layout *table, const tc_line *line, tc_class_names *labels) {
    tc_items cells = {0};
    int64_t number = (int64_t)labels->names.count;
    if (!tc_split_cells(labels->arena, line->text, table->separator, &cells))
        return TC_REFUSE_LINE(line, "has a quote that does not end its cell");
    if (cells.count > table->columns)
        return TC_REFUSE_LINE(line, "has more cells than there are headings");
    const bool numbered = table->number_column < table->columns;
    if (numbered && (table->number_column >= cells.count ||
                     !tc_is_class_number(cells.items[table->number_column], &number)))
        return TC_REFUSE_LINE(line, "has no class number");
    const char *name = table->name_column < cells.count ? cells.items[table->name_column] : "";
    if (*name) return tc_set_label(labels, number, name);
    return numbered ? TERCEL_OK : TC_REFUSE_LINE(line, "has no class name");
}

tercel_status tc_parse_label_table(const tc_items *lines, tc_class_names *labels, bool *is_table) {
    layout table = {0};
    size_t next = 0;
    for (*is_table = false; !*is_table && next + 1 < lines->count && next <= MOST_TITLE_LINES;
         next++)
        *is_table = is_header(labels->arena, lines->items[next], lines->items[next + 1], &table);
    for (; *is_table && next < lines->count; next++) {
        if (table.number_column < table.columns && tc_is_comment(lines->items[next])) continue;
        TC_VISION_TRY(read_row(&table, lines->items[next], labels));
    }
    return TERCEL_OK;
}
