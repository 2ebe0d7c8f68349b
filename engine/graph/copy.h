/* Copies of graphs. */
#pragma once

#include "engine/graph/graph.h"

/* Of a graph as written, with its subgraphs, in the same pool. Data and attribute values are
 * shared. */
tc_status tc_graph_copy(const tc_graph *graph, tc_graph **copy);
tc_status tc_graph_copy_to(tc_pool *pool, const tc_settings *settings, const tc_graph *graph,
                           tc_graph **copy);

/* Only these nodes, given in order. What they read from others becomes the inputs, and `outputs`
 * must be among what they compute. */
tc_status tc_graph_copy_part(tc_pool *pool, const tc_graph *graph, const tc_node *const *nodes,
                             size_t node_count, tc_value *const *outputs, size_t output_count,
                             tc_graph **copy);

typedef struct tc_copying {
    tc_graph *graph;
    tc_value **copies; /* by the original's value */
} tc_copying;

/* Fills the empty `c->graph` with the nodes of a shaped graph. `c->copies` lies in `scratch`. */
tc_status tc_copy_shaped(tc_copying *c, tc_pool *scratch, const tc_graph *source);
/* An input or a constant is copied when it is first asked for. NULL gives NULL. */
tc_status tc_find_copy(const tc_copying *c, const tc_value *value, tc_value **copy);
