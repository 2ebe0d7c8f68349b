/* Computes at load whatever depends on constants alone, so that every plan shares the result. */
#include "engine/passes/fold_constants.h"

#include "engine/graph/builder.h"
#include "engine/graph/evaluate.h"
#include "engine/graph/weight.h"
#include "engine/passes/passes.h"

static bool are_allowed_constants(const tc_graph *graph, tc_value *const *values, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (!values[i]->constant ||
            (size_t)values[i]->tensor.shape.rank > graph->settings->limits->rank)
            return false;
    return true;
}

tc_status tc_replace_by_constants(tc_graph *graph, tc_node *node, const tc_tensor *const *results) {
    for (size_t i = 0; i < node->input_count; i++)
        if (node->inputs[i] && tc_is_weight_like(&node->inputs[i]->tensor))
            TC_PUSH(graph->pool, &graph->folded_inputs, node->inputs[i]);
    for (size_t i = 0; i < node->output_count; i++) {
        tc_value *output = node->outputs[i];
        output->tensor = *results[i];
        output->constant = output->model_owned = true;
        output->producer = NULL;
    }
    tc_node_remove(graph, node);
    return TERCEL_OK;
}

/* A node that fails stays: it may be in a branch that is never taken, and is reported if it is. */
static tc_status fold(tc_graph *graph, tc_node *node) {
    tc_value **results;
    TC_NEW(results, graph->pool, node->output_count);
    tc_builder b = tc_builder_at(graph, node);
    b.has_shapes = true;
    tc_emit_outputs(&b, node->op, node->params, node->inputs, node->input_count, results,
                    node->output_count);
    if (b.status == TERCEL_ERROR_MEMORY) return b.status;
    if (b.status != TERCEL_OK || !are_allowed_constants(graph, results, node->output_count))
        return TERCEL_OK;
    const tc_tensor **tensors;
    TC_NEW(tensors, graph->pool, node->output_count);
    for (size_t i = 0; i < node->output_count; i++) tensors[i] = &results[i]->tensor;
    return tc_replace_by_constants(graph, node, tensors);
}

/* Lets subgraphs see the constants that they capture as constants of their own. */
static tc_status share_captured_constants(const tc_node *node) {
    tc_value *const *outer = node->inputs + node->input_count - node->capture_count;
    for (size_t a = 0; a < node->attribute_count; a++) {
        tc_graph *inner = node->attributes[a].graph;
        if (!inner) continue;
        for (size_t i = inner->inputs.count - inner->capture_count; i < inner->inputs.count; i++) {
            const tc_value *captured = *outer++;
            if (!captured->constant || inner->inputs.items[i]->use_count == 0) continue;
            tc_value *constant = tc_constant_create(inner, &captured->tensor);
            TC_TRY_MEMORY(constant);
            constant->name = captured->name;
            constant->declared = inner->inputs.items[i]->declared;
            tc_value_replace(inner->inputs.items[i], constant);
        }
    }
    return TERCEL_OK;
}

tc_status tc_fold_node(tc_graph *graph, tc_node *node) {
    if (tc_is_raised(graph->settings->cancel))
        return TC_FAIL(TERCEL_ERROR_CANCELLED, "loading was cancelled");
    if (node->capture_count) return share_captured_constants(node);
    return tc_is_constant_node(node) ? fold(graph, node) : TERCEL_OK;
}

TC_PASS(tc_fold_constants, graph, traits) {
    TC_FOR_NODES (node, graph) TC_TRY(tc_fold_node(graph, node));
    return tc_remove_dead_nodes(graph, traits); /* what attempts that did not fold left behind */
}
