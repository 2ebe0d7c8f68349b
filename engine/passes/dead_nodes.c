/* Removes the nodes that no output depends on. */
#include "engine/graph/builder.h"
#include "engine/passes/passes.h"

TC_PASS(tc_remove_dead_nodes, graph, traits) {
    TC_FOR_NODES (node, graph) tc_prune(graph, node);
    return TERCEL_OK;
}
