/* How a control-flow operator runs its subgraphs. Such an operator is TC_OP_DYNAMIC and
 * TC_OP_NO_FOLD, and keeps the graphs from tc_attribute_graph() in its parameters. Its call holds
 * only the node's own inputs: what the subgraphs read from outside is passed for it. */
#pragma once

#include "engine/graph/op.h"

static inline size_t tc_subgraph_input_count(const tc_graph *graph) {
    return graph->inputs.count - graph->capture_count;
}

static inline size_t tc_subgraph_output_count(const tc_graph *graph) {
    return graph->sink->input_count;
}

/* What tc_call.subgraphs points to. */
typedef struct tc_subgraph_runner {
    /* Runs `graph` on host tensors, with plans cached by their shapes, and honours cancellation.
     * The outputs' data lasts until this graph runs again and may be an input's own, so copy what
     * is to be fed back in. */
    tc_status (*run)(const tc_call *call, const tc_graph *graph, const tc_tensor *inputs,
                     tc_tensor *outputs);
    /* What a node's only subgraph reads from outside as its capture `index`. It has data only if
     * that happens to be on the host. */
    tc_tensor (*captured)(const tc_call *call, size_t index);
} tc_subgraph_runner;
