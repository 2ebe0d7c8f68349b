/* Takes a graph from "as written" to "bound". */
#include "engine/graph/attributes.h"
#include "engine/graph/census.h"
#include "engine/passes/passes.h"

#include <string.h>

/* ONNX Runtime writes these for one processor or provider, when it saves an optimized model. */
static bool is_private_layout(const char *domain) {
    return strcmp(domain, "com.microsoft.nchwc") == 0 ||
           strcmp(domain, "com.ms.internal.nhwc") == 0;
}

static tc_status refuse_unsupported(const tc_graph *graph) {
    tc_census census;
    TC_TRY(tc_take_census(graph, graph->pool, &census));
    size_t listed = 0;
    for (size_t i = 0; i < census.operators.count; i++) {
        const tercel_operator_use *use = census.operators.items[i];
        if (use->supported) continue;
        if (is_private_layout(use->domain))
            return TC_UNSUPPORTED("ONNX Runtime saved this file in a layout of its own (%s): use "
                                  "the original file, or save it again with ORT_ENABLE_EXTENDED or "
                                  "a lower graph_optimization_level",
                                  use->domain);
        if (listed == 0) tc_message_set("unsupported operators:");
        tc_message_append("%s %s%s%s (%zu node%s)", listed++ ? "," : "", use->domain,
                          *use->domain ? "." : "", use->name, use->count,
                          use->count > 1 ? "s" : "");
    }
    return listed ? TERCEL_ERROR_UNSUPPORTED : TERCEL_OK;
}

static bool is_standard(const tc_op *op) {
    return op && op->domain != TC_DOMAIN_CUSTOM && op->domain != TC_DOMAIN_MS && !tc_is_plugin(op);
}

static tc_status bind_nodes(tc_graph *graph, bool only_standard);

static tc_status bind_node(tc_graph *graph, tc_node *node, bool only_standard) {
    const tc_op *op = node->op;
    const bool skips = only_standard && !is_standard(op);
    for (size_t i = 0; i < node->attribute_count; i++) {
        if (!node->attributes[i].graph) continue;
        TC_REQUIRE(skips || op->traits & TC_OP_DYNAMIC || op->expand,
                   "it takes no subgraph, but has '%s'", node->attributes[i].name);
        TC_TRY(bind_nodes(node->attributes[i].graph, only_standard));
    }
    return skips ? TERCEL_OK : tc_bind_written_node(graph, node, op);
}

static tc_status bind_nodes(tc_graph *graph, bool only_standard) {
    graph->form = TC_BOUND;
    TC_FOR_NODES (node, graph) TC_TRY(tc_node_blame(node, bind_node(graph, node, only_standard)));
    return TERCEL_OK;
}

tc_status tc_bind_standard_nodes(tc_graph *graph) {
    return bind_nodes(graph, true);
}

static bool needs_unused_nodes(const tc_graph *graph) {
    TC_FOR_NODES (node, graph)
        if (tc_node_has_trait(node, TC_OP_READS_GRAPH)) return true;
    return false;
}

tc_status tc_bind_graph(tc_graph *graph) {
    if (!needs_unused_nodes(graph)) TC_TRY(tc_remove_dead_nodes(graph, NULL));
    TC_TRY(refuse_unsupported(graph));
    return bind_nodes(graph, false);
}
