/* Class names a line each. Without numbers, one stray line shifts every class after it, so whatever
 * might be something other than a name is refused. */
#include "vision/text/label_formats.h"

#include <ctype.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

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

static void split_lines(tc_arena *arena, const char *text, tc_items *lines) {
    for (size_t number = 1; *text; number++) {
        const size_t length = strcspn(text, "\r\n");
        const char *content = tc_trimmed(arena, text, length);
        tc_line *line = *content ? tc_arena_take(arena, 1, sizeof *line) : NULL;
        if (line) {
            *line = (tc_line){.number = number, .text = content};
            tc_items_add(arena, lines, line);
        }
        text += length;
        text += strncmp(text, "\r\n", 2) == 0 ? 2 : *text != '\0';
    }
}

static bool is_one_character(const char *text) {
    return utf8proc_iterate((const uint8_t *)text, -1, &(utf8proc_int32_t){0}) ==
           (utf8proc_ssize_t)strlen(text);
}

/* A text recogniser's classes are characters, among them every mark that means something here. */
static bool is_alphabet(const tc_items *lines) {
    size_t single = 0;
    for (size_t i = 0; i < lines->count; i++)
        single += is_one_character(((const tc_line *)lines->items[i])->text);
    return 10 * single >= 9 * lines->count;
}

/* A spreadsheet saves an empty row as separators alone. */
static void drop_empty_rows(tc_items *lines) {
    size_t kept = 0;
    for (size_t i = 0; i < lines->count; i++) {
        const tc_line *line = lines->items[i];
        if (line->text[strspn(line->text, ",;\t\" ")]) lines->items[kept++] = line;
    }
    lines->count = kept;
}

/* Without its quotes, or the separators after it. NULL if more follows the quotes. */
static const char *bare_name(tc_arena *arena, const char *text) {
    size_t length = strlen(text);
    while (length > 1 && strchr(",;\t ", text[length - 1])) length--;
    const char *whole = tc_trimmed(arena, text, length), *rest = whole;
    const char *name = tc_scan_quoted(arena, &rest);
    if (!name || (*whole != '"' && *rest && !strchr(separators, *rest)))
        return whole; /* 'Tis a name' too */
    if (!*rest) return name;
    tc_items cells = {0};
    const bool one_cell =
        *whole == '"' && tc_split_cells(arena, whole, ',', &cells) && cells.count == 1;
    return one_cell ? cells.items[0] : NULL;
}

static tercel_status add_name(const tc_line *line, const char *text, int64_t number,
                              tc_class_names *labels) {
    static const char *const escaped[] = {"*\\\\u[0-9a-f][0-9a-f][0-9a-f][0-9a-f]*",
                                          "*\\\\x[0-9a-f][0-9a-f]*", NULL};
    if (*text != '"' && *text != '\'' && matches_any(text, escaped))
        return TC_REFUSE_LINE(line, "has an escape outside quotes; write the character itself");
    const char *name = bare_name(labels->arena, text);
    if (!name || strchr(name, '\t'))
        return TC_REFUSE_LINE(line,
                              "holds more than a name; give the columns headings, such as id,name");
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
    const char *name; /* as written; empty for a number alone */
} entry;

static bool scan_class_number(tc_arena *arena, const char **text, int64_t *number) {
    const size_t quoted = **text == '"' || **text == '\'';
    size_t length = strspn(*text + quoted, "0123456789");
    if (strncmp(*text + quoted + length, ".0", 2) == 0)
        length += 1 + strspn(*text + quoted + length + 1, "0");
    const char *digits = tc_arena_copy(arena, *text + quoted, length);
    const bool found =
        tc_is_class_number(digits, number) && (!quoted || (*text)[1 + length] == **text);
    if (found) *text += length + 2 * quoted;
    return found;
}

static entry read_leading(tc_arena *arena, const tc_line *line) {
    entry e = {.line = line};
    const char *rest = line->text;
    if (!scan_class_number(arena, &rest, &e.number)) return e;
    const char *after = tc_trimmed(arena, rest, strlen(rest));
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
    if (e.kind) e.name = tc_trimmed(arena, name, comment ? (size_t)(comment - name) : strlen(name));
    return e;
}

static entry read_trailing(tc_arena *arena, const tc_line *line) {
    entry e = {.line = line};
    const char *text = line->text, *start = text + strlen(text);
    while (start > text && strchr(separators, start[-1])) start--;
    while (start > text && (isdigit((unsigned char)start[-1]) || start[-1] == '"')) start--;
    const char *end = start;
    while (end > text && strchr(" \t,;:=", end[-1])) end--;
    const bool spaced = strspn(end, " ") == (size_t)(start - end);
    if (end == text || end == start || !scan_class_number(arena, &start, &e.number)) return e;
    e.kind = spaced ? TRAILING_SPACED : TRAILING;
    e.name = tc_trimmed(arena, text, (size_t)(end - text));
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

/* `sorted` is room for as many entries, and at least one. */
static census take_census(const entry *entries, size_t count, entry *sorted) {
    census c = {.lines = count};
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

static tercel_status check_numbering(const census *c, const entry *first) {
    const bool counts_on = c->trailing ? c->least == 0 : c->least <= 1 || c->has_neighbours;
    if (c->spaced == c->numbered && !counts_on)
        return TC_REFUSE_LINE(first->line,
                              "has a number that may be its class or part of its name; "
                              "write '3: name', or the names as a JSON list");
    if (c->ordinals && c->least > 0)
        return TC_REFUSE_LINE(first->line,
                              "may be class 0 or have its class in front; write '0: name'");
    return TERCEL_OK;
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
static tercel_status read_numbered(const entry *entries, size_t count, const census *c,
                                   tc_class_names *labels) {
    const entry *first = entries;
    while (!first->kind) first++;
    TC_VISION_TRY(check_numbering(c, first));
    if (all_have_columns(entries, count))
        return TC_REFUSE_LINE(first->line,
                              "holds more than a name; give the columns headings, such as id,name");
    for (const entry *e = first; e < entries + count; e++) {
        if (!e->kind) return TC_REFUSE_LINE(e->line, "has no class number, though most lines do");
        if (e->name[strspn(e->name, separators)])
            TC_VISION_TRY(add_name(e->line, e->name, e->number, labels));
    }
    return TERCEL_OK;
}

static tercel_status try_numbered(const tc_items *lines, entry (*read)(tc_arena *, const tc_line *),
                                  tc_class_names *labels, bool *numbered) {
    entry *entries = tc_arena_take(labels->arena, lines->count, sizeof *entries);
    entry *sorted = tc_arena_take(labels->arena, lines->count + 1, sizeof *sorted);
    if (!entries || !sorted) return TC_VISION_NO_MEMORY();
    size_t count = 0;
    for (size_t i = 0; i < lines->count; i++)
        if (!tc_is_comment(lines->items[i]))
            entries[count++] = read(labels->arena, lines->items[i]);
    const census c = take_census(entries, count, sorted);
    *numbered = has_class_numbers(&c);
    return *numbered ? read_numbered(entries, count, &c, labels) : TERCEL_OK;
}

/* ---- Names alone ---- */

static tercel_status check_name(tc_arena *arena, const tc_line *line, bool first) {
    static const char *const syntax[] = {"```*",   "\"\"\"*",   "---*",    "===*",  "|*",
                                         "<\\?*",  "*</*",      "*[[({:]", "[]})]", "{\"*",
                                         "\\[\"*", "*=*[[({]*", "* # *",   "sep=*", NULL};
    static const char *const titles[] = {"* classes", "* labels", "* names", "* categories", NULL};
    const char *name = first ? bare_name(arena, line->text) : NULL;
    const bool heading = name && (tc_is_name_heading(name) || matches_any(name, titles));
    if (!heading && !tc_is_comment(line) && !matches_any(line->text, syntax)) return TERCEL_OK;
    return TC_REFUSE_LINE(line, "does not look like a class name" REMEDY);
}

static size_t count_matching(const tc_items *lines, const char *pattern) {
    size_t count = 0;
    for (size_t i = 0; i < lines->count; i++)
        count += fnmatch(pattern, ((const tc_line *)lines->items[i])->text, 0) == 0;
    return count;
}

/* "no" may be a class, but not above a column of numbers. */
static bool is_table_without_names(tc_arena *arena, const tc_items *lines) {
    const char *first = ((const tc_line *)lines->items[0])->text;
    const char *heading = tc_trimmed(arena, first, strcspn(first, separators));
    return tc_is_number_heading(heading) && count_matching(lines, "[0-9]*") + 1 == lines->count;
}

static tercel_status read_names(const tc_items *lines, tc_class_names *labels) {
    const tc_line *first = lines->items[0];
    for (size_t i = 0; i < lines->count; i++)
        TC_VISION_TRY(check_name(labels->arena, lines->items[i], i == 0));
    if (is_table_without_names(labels->arena, lines))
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
        TC_VISION_TRY(add_name(line, text, (int64_t)i, labels));
    }
    return TERCEL_OK;
}

static tercel_status read_alphabet(const tc_items *lines, tc_class_names *labels) {
    for (size_t i = 0; i < lines->count; i++) {
        const tc_line *line = lines->items[i];
        if (!is_one_character(line->text)) TC_VISION_TRY(check_name(labels->arena, line, i == 0));
        TC_VISION_TRY(tc_set_label(labels, (int64_t)i, line->text));
    }
    return TERCEL_OK;
}

static tercel_status read_lines(tc_items *lines, tc_class_names *labels) {
    if (is_alphabet(lines)) return read_alphabet(lines, labels);
    bool done = false;
    drop_empty_rows(lines);
    TC_VISION_TRY(tc_parse_label_table(lines, labels, &done));
    if (!done) TC_VISION_TRY(try_numbered(lines, read_leading, labels, &done));
    if (!done) TC_VISION_TRY(try_numbered(lines, read_trailing, labels, &done));
    return done || !lines->count ? TERCEL_OK : read_names(lines, labels);
}

tercel_status tc_parse_label_lines(const char *text, tc_class_names *labels) {
    tc_items lines = {0};
    split_lines(labels->arena, text, &lines);
    return read_lines(&lines, labels);
}
