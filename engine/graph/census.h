/* Counts a model's nodes by operator. */
#pragma once

#include "engine/graph/graph.h"

typedef struct tc_census {
    TC_LIST(tercel_operator_use *) operators; /* the most used first */
    size_t node_count, weight_bytes;
} tc_census;

/* Of the graph and its subgraphs. */
tc_status tc_take_census(const tc_graph *graph, tc_pool *pool, tc_census *census);
