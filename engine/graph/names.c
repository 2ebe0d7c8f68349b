/* Wildcards, and the likeness of names. */
#include "engine/graph/names.h"

#include <ctype.h>
#include <string.h>

enum { LONGEST_COMPARED = 255 };
/* A name is suggested if it is this alike, and no further than this behind the nearest. */
static const double LEAST_LIKENESS = 0.3, MOST_LAG = 0.15;

static const char *after_character(const char *text) {
    do text++;
    while ((*text & 0xC0) == 0x80); /* UTF-8's further bytes */
    return text;
}

bool tc_name_matches(const char *pattern, const char *name) {
    const char *after_star = NULL, *retry = NULL;
    while (*name) {
        if (*pattern == '*') {
            after_star = ++pattern;
            retry = name;
        } else if (*pattern == '?' || *pattern == *name) {
            name = *pattern++ == '?' ? after_character(name) : name + 1;
        } else if (after_star) {
            pattern = after_star;
            name = retry = after_character(retry);
        } else {
            return false;
        }
    }
    return pattern[strspn(pattern, "*")] == '\0';
}

/* Long names differ mostly at their ends. */
static const char *compared_part(const char *name) {
    const size_t size = strlen(name);
    return name + size - TC_MIN(size, LONGEST_COMPARED);
}

/* From 0 to 1, by the edit distance with letter case ignored. */
static double likeness(const char *a, const char *b) {
    const size_t a_size = strlen(a), b_size = strlen(b);
    size_t row[LONGEST_COMPARED + 1];
    for (size_t k = 0; k <= b_size; k++) row[k] = k;
    for (size_t i = 0; i < a_size; i++) {
        size_t diagonal = row[0]++;
        for (size_t k = 0; k < b_size; k++) {
            const size_t replaced = diagonal + (tolower((uint8_t)a[i]) != tolower((uint8_t)b[k]));
            diagonal = row[k + 1];
            row[k + 1] = TC_MIN(replaced, TC_MIN(row[k], diagonal) + 1);
        }
    }
    const double alike = 1 - (double)row[b_size] / (double)TC_MAX(a_size, b_size);
    /* People often type just a part of a long name. */
    return *a && strcasestr(b, a) ? (1 + alike) / 2 : alike;
}

void tc_suggest(tc_suggestions *s, const char *name) {
    if (!*name) return;
    for (size_t i = 0; i < TC_MOST_SUGGESTIONS; i++)
        if (s->best[i].name && strcmp(s->best[i].name, name) == 0) return;
    struct tc_suggestion next = {name, likeness(compared_part(s->wanted), compared_part(name))};
    for (size_t i = 0; i < TC_MOST_SUGGESTIONS; i++) {
        if (next.likeness <= TC_MAX(s->best[i].likeness, LEAST_LIKENESS)) continue;
        const struct tc_suggestion displaced = s->best[i];
        s->best[i] = next;
        next = displaced;
    }
}

tc_status tc_no_such_name(const tc_suggestions *s, const char *kind) {
    tc_message_set("the model has no %s '%s'", kind, s->wanted);
    size_t count = 0;
    while (count < TC_MOST_SUGGESTIONS && s->best[count].name &&
           s->best[count].likeness >= s->best[0].likeness - MOST_LAG)
        count++;
    for (size_t i = 0; i < count; i++) {
        const bool is_last = i + 1 == count;
        const char *before = is_last ? " or " : ", ";
        tc_message_append("%s'%s'%s", i ? before : "; did you mean ", s->best[i].name,
                          is_last ? "?" : "");
    }
    return TERCEL_ERROR_ARGUMENT;
}
