/* Runs a float16 model in float32, the only type that the primitives start from. Casts remain only
 * where the graph meets its inputs and outputs, or a node that keeps float16, and where a result is
 * on its way to a step function. */
#include "engine/passes/match.h"
#include "engine/passes/needs.h"
#include "engine/passes/passes.h"

/* The float32 value that this pass itself cast down to `value`, if it did. */
static tc_value *wide_original(const tc_value *value, size_t first_own_node) {
    const tc_node *cast = tc_made_by(value, TC_ONNX_Cast);
    return cast && cast->id >= first_own_node && value->tensor.type == TERCEL_FLOAT16
               ? cast->inputs[0]
               : NULL;
}

static bool is_half(const tc_value *value) {
    return value && value->tensor.type == TERCEL_FLOAT16;
}

/* Nodes that compute are widened; those that only move data follow their inputs. */
static bool should_widen(const tc_node *node, size_t first_own_node) {
    if (tc_node_has_trait(node, TC_OP_CONVERTS | TC_OP_NO_FOLD)) return false;
    const bool computes = node->op->expand && !tc_node_is(node, TC_ONNX_Gather);
    for (size_t i = 0; i < node->input_count; i++)
        if (is_half(node->inputs[i]) &&
            (computes || wide_original(node->inputs[i], first_own_node)))
            return true;
    return false;
}

/* A step function can tell a number from its rounded copy, so all readers get the rounded one. */
static tc_value *narrow(tc_builder *b, const tc_node *node, tc_value *wide, tercel_type type) {
    if (type == TERCEL_FLOAT16 && (node->needs & TC_NEED_ROUNDING) && !tc_only_selects(node))
        wide = tc_emit_cast(b, tc_emit_cast(b, wide, type), TERCEL_FLOAT32);
    return tc_emit_cast(b, wide, type);
}

static tc_status widen(tc_graph *graph, tc_node *node, size_t first_own_node) {
    tc_value **inputs, **outputs;
    TC_NEW(inputs, graph->pool, node->input_count);
    TC_NEW(outputs, graph->pool, node->output_count);
    tc_builder b = tc_builder_at(graph, node);
    b.must_fold = true; /* weights must stay constant, however large */
    for (size_t i = 0; i < node->input_count; i++) {
        tc_value *input = node->inputs[i], *original = wide_original(input, first_own_node);
        inputs[i] = original         ? original
                    : is_half(input) ? tc_emit_cast(&b, input, TERCEL_FLOAT32)
                                     : input;
    }
    tc_emit_outputs(&b, node->op, node->params, inputs, node->input_count, outputs,
                    node->output_count);
    for (size_t i = 0; i < node->output_count; i++)
        outputs[i] = narrow(&b, node, outputs[i], node->outputs[i]->tensor.type);
    return tc_replace_node(&b, node, outputs);
}

TC_PASS(tc_widen_half, graph, traits) {
    const size_t first_own_node = graph->node_count;
    TC_FOR_NODES (node, graph)
        if (should_widen(node, first_own_node))
            TC_TRY(tc_node_blame(node, widen(graph, node, first_own_node)));
    return TERCEL_OK;
}
