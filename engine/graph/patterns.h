/* Chooses nodes and values by the patterns that users give. */
#pragma once

#include "engine/graph/graph.h"
#include "tercel/accuracy.h"

/* A name that patterns are tried on, and what it stands for. */
typedef struct tc_named_item {
    const char *name;
    void *item;
    bool exact_only, matched;
} tc_named_item;

typedef TC_LIST(tc_named_item) tc_named_items;

/* Sets `matched`. A pattern that is some name exactly means only that one. One that matches nothing
 * is an error, which suggests names of that `kind`. */
tc_status tc_mark_matches(tercel_patterns patterns, const char *kind, const tc_named_items *all);

/* Sets `float32` on the nodes that the graph's settings name, in subgraphs too. */
tc_status tc_pin_nodes(tc_graph *graph);
