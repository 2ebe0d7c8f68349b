/* A few nodes of a shaped graph, seen as a graph of their own. */
#pragma once

#include "engine/graph/graph.h"

typedef TC_LIST(tc_value *) tc_values;

typedef struct tc_excerpt {
    TC_LIST(tc_node *) nodes; /* in an order in which they can run */
    tc_values inputs;         /* all that they read from outside, but for constants */
    tc_values outputs;
} tc_excerpt;

tc_status tc_excerpt_of_node(tc_pool *pool, tc_node *node, tc_excerpt *excerpt);

/* Fills in the nodes that lead from the excerpt's inputs to its outputs. `closed` says whether
 * those inputs are all that they need, and whether they are few enough to be tried out. */
tc_status tc_excerpt_find_nodes(tc_pool *pool, tc_excerpt *excerpt, bool *closed);

/* Adds the nodes whose ids are `first_id` or more and that lead to the excerpt's outputs, and takes
 * whatever else they read as its inputs. */
tc_status tc_excerpt_find_new_nodes(tc_pool *pool, tc_excerpt *excerpt, size_t first_id);

/* Fills an empty shaped graph. The copy shares the nodes' parameters and the constants' data. */
tc_status tc_excerpt_copy(const tc_excerpt *excerpt, tc_graph *graph);
