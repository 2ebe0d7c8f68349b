/* The order of a graph's nodes. */
#pragma once

#include "engine/graph/graph.h"

/* Puts each node after its producers, moving as few as it can, or names a cycle. */
tc_status tc_graph_sort(tc_graph *graph, tc_pool *scratch);

/* Checks the order and every link between nodes and values. A failure is a fault of ours. */
tc_status tc_graph_check(const tc_graph *graph);
