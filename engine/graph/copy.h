/* Copies of a graph as written. */
#pragma once

#include "engine/graph/graph.h"

/* With its subgraphs, in the same pool. Data and attribute values are shared. */
tc_status tc_graph_copy(const tc_graph *graph, tc_graph **copy);
tc_status tc_graph_copy_to(tc_pool *pool, const tc_settings *settings, const tc_graph *graph,
                           tc_graph **copy);

/* Only these nodes, given in order. What they read from others becomes the inputs, and `outputs`
 * must be among what they compute. */
tc_status tc_graph_copy_part(tc_pool *pool, const tc_graph *graph, const tc_node *const *nodes,
                             size_t node_count, tc_value *const *outputs, size_t output_count,
                             tc_graph **copy);
