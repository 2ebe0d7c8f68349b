/* Class names a line each. Without numbers, one stray line shifts every class after it, so whatever
 * might be something other than a name is refused. */
#include "cli/detect/label_formats.h"

#include <ctype.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

#include "cli/base/text.h"

#define REMEDY "; if it is one, write the names as a JSON list"

static const char separators[] = ",;\t";

static bool matches_any(const char *text, const char *const *patterns) {
    for (; *patterns; patterns++)
        if (fnmatch(*patterns, text, FNM_CASEFOLD) == 0) return true;
    return false;
}

bool tc_is_comment(const tc_line *line) {
    static const char *const comments[] = {"#*",  "//*",  "/\\**", "; *",
                                           "% *", "-- *", "<!--*", NULL};
    return matches_any(line->text, comments);
}

static void split_lines(const char *text, tc_list *lines) {
    for (size_t number = 1; *text; number++) {
        const size_t length = strcspn(text, "\r\n");
        char *content = tc_trimmed(text, length);
        if (*content) {
            tc_line *line = tc_zeroed(1, sizeof *line + strlen(content) + 1);
            line->number = number;
            memcpy(line->text, content, strlen(content));
            tc_list_add(lines, line);
        }
        free(content);
        text += length;
        text += strncmp(text, "\r\n", 2) == 0 ? 2 : *text != '\0';
    }
}

static bool is_one_character(const char *text) {
    return utf8proc_iterate((const uint8_t *)text, -1, &(utf8proc_int32_t){0}) ==
           (utf8proc_ssize_t)strlen(text);
}

/* A text recogniser's classes are characters, among them every mark that means something here. */
static bool is_alphabet(const tc_list *lines) {
    size_t single = 0;
    for (size_t i = 0; i < lines->count; i++)
        single += is_one_character(((const tc_line *)lines->items[i])->text);
    return 10 * single >= 9 * lines->count;
}

/* A spreadsheet saves an empty row as separators alone. */
static void drop_empty_rows(tc_list *lines) {
    size_t kept = 0;
    for (size_t i = 0; i < lines->count; i++) {
        tc_line *line = lines->items[i];
        if (line->text[strspn(line->text, ",;\t\" ")])
            lines->items[kept++] = line;
        else
            free(line);
    }
    lines->count = kept;
}

/* Without its quotes, or the separators after it. NULL if more follows the quotes. */
static char *bare_name(const char *text) {
    size_t length = strlen(text);
    while (length > 1 && strchr(",;\t ", text[length - 1])) length--;
    char *whole = tc_trimmed(text, length);
    const char *rest = whole;
    char *name = tc_scan_quoted(&rest);
    if (!name || (*whole != '"' && *rest && !strchr(separators, *rest))) { /* 'Tis a name' too */
        free(name);
        return whole;
    }
    if (*rest) {
        tc_list cells = {0};
        free(name);
        name = *whole == '"' && tc_split_cells(whole, ',', &cells) && cells.count == 1
                   ? tc_text_copy(cells.items[0])
                   : NULL;
        tc_list_clear(&cells, free);
    }
    free(whole);
    return name;
}

static tc_exit add_name(const tc_line *line, const char *text, int64_t number, tc_list *labels) {
    static const char *const escaped[] = {"*\\\\u[0-9a-f][0-9a-f][0-9a-f][0-9a-f]*",
                                          "*\\\\x[0-9a-f][0-9a-f]*", NULL};
    if (*text != '"' && *text != '\'' && matches_any(text, escaped))
        return TC_REFUSE_LINE(line, "has an escape outside quotes; write the character itself");
    char *name = bare_name(text);
    if (!name || strchr(name, '\t')) {
        free(name);
        return TC_REFUSE_LINE(line,
                              "holds more than a name; give the columns headings, such as id,name");
    }
    return tc_set_label(labels, number, name);
}

/* ---- Lines with numbers ---- */

typedef enum numbering {
    UNNUMBERED,
    LEADING,        /* 3: star */
    LEADING_SPACED, /* 3 star, or a name such as 30 km/h */
    ORDINAL,        /* 4. star */
    TRAILING,       /* star,3 */
    TRAILING_SPACED /* star 3, or a name such as type 3 */
} numbering;

typedef struct entry {
    const tc_line *line;
    numbering kind;
    int64_t number;
    char *name; /* as written; empty for a number alone */
} entry;

static bool scan_class_number(const char **text, int64_t *number) {
    const size_t quoted = **text == '"' || **text == '\'';
    size_t length = strspn(*text + quoted, "0123456789");
    if (strncmp(*text + quoted + length, ".0", 2) == 0)
        length += 1 + strspn(*text + quoted + length + 1, "0");
    char *digits = tc_or_exit(strndup(*text + quoted, length));
    const bool found =
        tc_is_class_number(digits, number) && (!quoted || (*text)[1 + length] == **text);
    free(digits);
    if (found) *text += length + 2 * quoted;
    return found;
}

static entry read_leading(const tc_line *line) {
    entry e = {.line = line};
    const char *rest = line->text;
    if (!scan_class_number(&rest, &e.number)) return e;
    char *after = tc_trimmed(rest, strlen(rest));
    const bool spaced = *after != *rest;
    const bool marked = *after && (strchr(",;:=", *after) || strncmp(after, "- ", 2) == 0);
    const bool ordinal = (*after == '.' || *after == ')') && after[1] == ' ';
    if (marked || *rest == '\t' || !*rest)
        e.kind = LEADING;
    else if (ordinal)
        e.kind = ORDINAL;
    else if (spaced)
        e.kind = LEADING_SPACED;
    const char *name = after + (marked || ordinal), *comment = strstr(name, " # ");
    if (e.kind) e.name = tc_trimmed(name, comment ? (size_t)(comment - name) : strlen(name));
    free(after);
    return e;
}

static entry read_trailing(const tc_line *line) {
    entry e = {.line = line};
    const char *text = line->text, *start = text + strlen(text);
    while (start > text && strchr(separators, start[-1])) start--;
    while (start > text && (isdigit((unsigned char)start[-1]) || start[-1] == '"')) start--;
    const char *end = start;
    while (end > text && strchr(" \t,;:=", end[-1])) end--;
    const bool spaced = strspn(end, " ") == (size_t)(start - end);
    if (end == text || end == start || !scan_class_number(&start, &e.number)) return e;
    e.kind = spaced ? TRAILING_SPACED : TRAILING;
    e.name = tc_trimmed(text, (size_t)(end - text));
    return e;
}

/* What the entries that have a number show together. */
typedef struct census {
    size_t lines; /* that are not comments */
    size_t numbered, named, distinct_names, spaced, ordinals;
    int64_t least;
    bool trailing;
    bool has_neighbours; /* two numbers differ by 1 */
} census;

static int by_name(const void *a, const void *b) {
    return strcmp(((const entry *)a)->name, ((const entry *)b)->name);
}

static int by_number(const void *a, const void *b) {
    const int64_t first = ((const entry *)a)->number, second = ((const entry *)b)->number;
    return (first > second) - (first < second);
}

static census take_census(const entry *entries, size_t count) {
    census c = {.lines = count};
    entry *sorted = tc_zeroed(count, sizeof *sorted);
    for (const entry *e = entries; e < entries + count; e++) {
        if (!e->kind) continue;
        sorted[c.numbered++] = *e;
        c.named += *e->name != '\0';
        c.spaced += e->kind == LEADING_SPACED || e->kind == TRAILING_SPACED;
        c.trailing = e->kind == TRAILING || e->kind == TRAILING_SPACED;
        c.ordinals += e->kind == ORDINAL;
    }
    qsort(sorted, c.numbered, sizeof *sorted, by_name);
    for (size_t i = 0; i < c.numbered; i++)
        c.distinct_names += !i || by_name(&sorted[i - 1], &sorted[i]);
    qsort(sorted, c.numbered, sizeof *sorted, by_number);
    for (size_t i = 1; i < c.numbered; i++)
        c.has_neighbours |= sorted[i].number - sorted[i - 1].number == 1;
    c.least = sorted[0].number;
    free(sorted);
    return c;
}

/* With only a space between them, the number may belong to the name: "20 km/h" and "30 km/h", or
 * "Boeing 737" and "Airbus 320". */
static bool has_class_numbers(const census *c) {
    if (2 * c->numbered <= c->lines || 2 * c->named <= c->numbered) return false;
    if (c->spaced < c->numbered) return true;
    if (c->trailing && (c->least > 1 || !c->has_neighbours)) return false;
    const bool from_zero =
        !c->trailing && c->least == 0 && c->has_neighbours && c->distinct_names > 1;
    return from_zero || 2 * c->distinct_names > c->numbered;
}

static tc_exit check_numbering(const census *c, const entry *first) {
    const bool counts_on = c->trailing ? c->least == 0 : c->least <= 1 || c->has_neighbours;
    if (c->spaced == c->numbered && !counts_on)
        return TC_REFUSE_LINE(first->line,
                              "has a number that may be its class or part of its name; "
                              "write '3: name', or the names as a JSON list");
    if (c->ordinals && c->least > 0)
        return TC_REFUSE_LINE(first->line,
                              "may be class 0 or have its class in front; write '0: name'");
    return TC_EXIT_OK;
}

/* A comma within a name has a space after it. */
static bool has_columns(const char *text) {
    return !strchr("\"'", *text) && fnmatch("*[,;][!,; \t]*", text, 0) == 0;
}

static bool all_have_columns(const entry *entries, size_t count) {
    for (const entry *e = entries; e < entries + count; e++)
        if (e->kind && !has_columns(e->name)) return false;
    return true;
}

/* Lines above the first number are a title or headings. */
static tc_exit read_numbered(const entry *entries, size_t count, const census *c, tc_list *labels) {
    const entry *first = entries;
    while (!first->kind) first++;
    TC_NEED(check_numbering(c, first));
    if (all_have_columns(entries, count))
        return TC_REFUSE_LINE(first->line,
                              "holds more than a name; give the columns headings, such as id,name");
    for (const entry *e = first; e < entries + count; e++) {
        if (!e->kind) return TC_REFUSE_LINE(e->line, "has no class number, though most lines do");
        if (e->name[strspn(e->name, separators)])
            TC_NEED(add_name(e->line, e->name, e->number, labels));
    }
    return TC_EXIT_OK;
}

static tc_exit try_numbered(const tc_list *lines, entry (*read)(const tc_line *), tc_list *labels,
                            bool *numbered) {
    entry *entries = tc_zeroed(lines->count, sizeof *entries);
    size_t count = 0;
    for (size_t i = 0; i < lines->count; i++)
        if (!tc_is_comment(lines->items[i])) entries[count++] = read(lines->items[i]);
    const census c = take_census(entries, count);
    *numbered = has_class_numbers(&c);
    const tc_exit status = *numbered ? read_numbered(entries, count, &c, labels) : TC_EXIT_OK;
    for (size_t i = 0; i < count; i++) free(entries[i].name);
    free(entries);
    return status;
}

/* ---- Names alone ---- */

static tc_exit check_name(const tc_line *line, bool first) {
    static const char *const syntax[] = {"```*",   "\"\"\"*",   "---*",    "===*",  "|*",
                                         "<\\?*",  "*</*",      "*[[({:]", "[]})]", "{\"*",
                                         "\\[\"*", "*=*[[({]*", "* # *",   "sep=*", NULL};
    static const char *const titles[] = {"* classes", "* labels", "* names", "* categories", NULL};
    char *name = first ? bare_name(line->text) : NULL;
    const bool heading = name && (tc_is_name_heading(name) || matches_any(name, titles));
    free(name);
    if (!heading && !tc_is_comment(line) && !matches_any(line->text, syntax)) return TC_EXIT_OK;
    return TC_REFUSE_LINE(line, "does not look like a class name" REMEDY);
}

static size_t count_matching(const tc_list *lines, const char *pattern) {
    size_t count = 0;
    for (size_t i = 0; i < lines->count; i++)
        count += fnmatch(pattern, ((const tc_line *)lines->items[i])->text, 0) == 0;
    return count;
}

/* "no" may be a class, but not above a column of numbers. */
static bool is_table_without_names(const tc_list *lines) {
    const char *first = ((const tc_line *)lines->items[0])->text;
    char *heading = tc_trimmed(first, strcspn(first, separators));
    const bool headed = tc_is_number_heading(heading);
    free(heading);
    return headed && count_matching(lines, "[0-9]*") + 1 == lines->count;
}

static tc_exit read_names(const tc_list *lines, tc_list *labels) {
    const tc_line *first = lines->items[0];
    for (size_t i = 0; i < lines->count; i++) TC_NEED(check_name(lines->items[i], i == 0));
    if (is_table_without_names(lines))
        return TC_REFUSE_LINE(first, "heads a table that has no names");
    bool columns = true;
    for (size_t i = 0; i < lines->count; i++)
        columns &= has_columns(((const tc_line *)lines->items[i])->text);
    if (columns || (lines->count == 1 && fnmatch("[!\"']*[,;] *", first->text, 0) == 0))
        return TC_REFUSE_LINE(first, "looks like several names or columns" REMEDY);
    const size_t bullets = count_matching(lines, "[-*] *");
    if (bullets < lines->count && 2 * bullets >= lines->count)
        return TC_REFUSE_LINE(first, "starts a list in which only some lines have bullets");
    for (size_t i = 0; i < lines->count; i++) {
        const tc_line *line = lines->items[i];
        const char *text =
            bullets == lines->count ? line->text + 1 + strspn(line->text + 1, " ") : line->text;
        TC_NEED(add_name(line, text, (int64_t)i, labels));
    }
    return TC_EXIT_OK;
}

static tc_exit read_alphabet(const tc_list *lines, tc_list *labels) {
    for (size_t i = 0; i < lines->count; i++) {
        const tc_line *line = lines->items[i];
        if (!is_one_character(line->text)) TC_NEED(check_name(line, i == 0));
        TC_NEED(tc_set_label(labels, (int64_t)i, tc_text_copy(line->text)));
    }
    return TC_EXIT_OK;
}

static tc_exit read_lines(tc_list *lines, tc_list *labels) {
    if (is_alphabet(lines)) return read_alphabet(lines, labels);
    bool done = false;
    drop_empty_rows(lines);
    TC_NEED(tc_parse_label_table(lines, labels, &done));
    if (!done) TC_NEED(try_numbered(lines, read_leading, labels, &done));
    if (!done) TC_NEED(try_numbered(lines, read_trailing, labels, &done));
    return done || !lines->count ? TC_EXIT_OK : read_names(lines, labels);
}

tc_exit tc_parse_label_lines(const char *text, tc_list *labels) {
    tc_list lines = {0};
    split_lines(text, &lines);
    const tc_exit status = read_lines(&lines, labels);
    tc_list_clear(&lines, free);
    return status;
}
