/* For load passes that replace a Loop over regions by one operator. */
#pragma once

#include "engine/graph/builder.h"
#include "plugins/common/pattern.h"

/* A value that the Loop carries, as three patterns. */
typedef struct tc_carried_pattern {
    const char *first; /* before any trip */
    const char *given; /* a variable, for what a trip is given */
    const char *next;  /* what it makes of that */
} tc_carried_pattern;

/* Whether the node is a Loop that makes `trips` trips without stopping early, and whose outputs
 * are just these carried values. The variable `trip` is the number of the trip. */
bool tc_matches_loop(tc_matcher *m, const tc_node *node, const char *trips,
                     const tc_carried_pattern *carried, size_t count);

/* Whether the variable is known to have that type, and to be the same on every trip. */
bool tc_is_invariant(const tc_matcher *m, const char *variable, tercel_type type);

/* Such a value, for use outside the Loop: a constant may belong to the body. */
tc_value *tc_hoist(tc_builder *b, tc_value *value);

/* Ends the rewrite. `values` take over from the Loop's outputs, with their names. */
tc_status tc_replace_loop(tc_builder *b, tc_node *loop, tc_value *const *values);
