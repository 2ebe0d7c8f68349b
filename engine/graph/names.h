/* Matches names against what users type, and suggests what they may have meant. fnmatch() will not
 * do: brackets are common in the names of tensors, and what it takes for one character depends on
 * the caller's locale. */
#pragma once

#include "engine/base/status.h"

/* In `pattern`, * stands for any text and ? for any one character. */
bool tc_name_matches(const char *pattern, const char *name);

enum { TC_MOST_SUGGESTIONS = 3 };

/* Start one as `(tc_suggestions){wanted}`, and offer it every name. */
typedef struct tc_suggestions {
    const char *wanted;
    struct tc_suggestion {
        const char *name;
        double likeness;
    } best[TC_MOST_SUGGESTIONS];
} tc_suggestions;

void tc_suggest(tc_suggestions *suggestions, const char *name);

/* Fails with "the model has no `kind` 'wanted'; did you mean ...?" */
tc_status tc_no_such_name(const tc_suggestions *suggestions, const char *kind);
