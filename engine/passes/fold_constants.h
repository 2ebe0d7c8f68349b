/* The parts of the pass `fold-constants`, for folding by other kernels than the reference. */
#pragma once

#include "engine/graph/graph.h"

/* Removes the node if the reference kernel can fold it. What a failed attempt leaves is unused. */
tc_status tc_fold_node(tc_graph *graph, tc_node *node);

/* Removes the node, and gives its outputs these tensors, whose data the graph's pool holds. */
tc_status tc_replace_by_constants(tc_graph *graph, tc_node *node, const tc_tensor *const *results);
