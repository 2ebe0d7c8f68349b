/* Rewrites ONNX's operators as primitives, wherever they know how. */
#include "engine/graph/builder.h"
#include "engine/passes/passes.h"

/* Primitives need not handle empty tensors, which are rare and cost the reference kernel little. */
static bool touches_empty_data(const tc_node *node) {
    for (size_t i = 0; i < node->input_count; i++) {
        const bool is_data = i >= 32 || !(node->op->shape_inputs & TC_BIT(i));
        if (node->inputs[i] && is_data && tc_count(&node->inputs[i]->tensor) == 0) return true;
    }
    return tc_count(&node->outputs[0]->tensor) == 0;
}

static tc_status expand(tc_graph *graph, tc_node *node) {
    tc_builder b = tc_builder_at(graph, node);
    if ((node->op->traits & TC_OP_RESHAPES) && !tc_node_is(node, TC_PRIM_Reshape)) {
        tc_value *view = tc_emit_reshape(&b, node->inputs[0], node->outputs[0]->tensor.shape);
        return tc_replace_node(&b, node, &view);
    }
    if (!node->op->expand || touches_empty_data(node)) return TERCEL_OK;
    tc_value **outputs;
    TC_NEW(outputs, graph->pool, node->output_count);
    TC_TRY(tc_expand_node(&b, node, outputs));
    return outputs[0] ? tc_replace_node(&b, node, outputs) : TERCEL_OK;
}

/* Backwards, so that what an expansion emits comes next and is expanded in turn. */
TC_PASS(tc_expand_operators, graph, traits) {
    tc_node *done = NULL;
    for (tc_node *node = graph->last; node; node = done ? done->previous : graph->last) {
        const tc_node *before = node->previous;
        TC_TRY(tc_node_blame(node, expand(graph, node)));
        if (node->removed) continue;
        /* It declined; what it emitted before it did is unused. */
        while (node->previous != before) tc_node_remove(graph, node->previous);
        done = node;
    }
    return TERCEL_OK;
}
