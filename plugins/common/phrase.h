/* Pieces of a pattern's text, and how to take them apart. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <string.h>

/* It has no space at either end, and is not terminated. */
typedef struct tc_phrase {
    const char *text;
    size_t length;
} tc_phrase;

static inline tc_phrase tc_phrase_between(const char *begin, const char *end) {
    while (begin < end && *begin == ' ') begin++;
    while (begin < end && end[-1] == ' ') end--;
    return (tc_phrase){begin, (size_t)(end - begin)};
}

static inline tc_phrase tc_phrase_of(const char *text) {
    return tc_phrase_between(text, text + strlen(text));
}

static inline bool tc_phrases_equal(tc_phrase a, tc_phrase b) {
    return a.length == b.length && memcmp(a.text, b.text, a.length) == 0;
}

static inline bool tc_phrase_is(tc_phrase phrase, const char *text) {
    return tc_phrases_equal(phrase, tc_phrase_of(text));
}

/* Gives what comes before the first separator outside brackets, and leaves what comes after. */
static inline tc_phrase tc_take_until(tc_phrase *rest, char separator) {
    const char *const begin = rest->text, *const end = begin + rest->length;
    const char *at = begin;
    for (int depth = 0; at < end && (depth > 0 || *at != separator); at++)
        depth += (*at == '(' || *at == '[') - (*at == ')' || *at == ']');
    *rest = tc_phrase_between(at < end ? at + 1 : end, end);
    return tc_phrase_between(begin, at);
}

/* Of "name(a, b)", gives "name" and leaves "a, b". Of a bare name, it leaves nothing. */
static inline tc_phrase tc_take_name(tc_phrase *call) {
    const tc_phrase name = tc_take_until(call, '(');
    if (call->length) call->length--;
    return name;
}
