/* The pass `integer-layers`. Each TC_PRIM_Dequantize moves on until an integer layer takes its
 * levels, and each TC_PRIM_Quantize moves back until one can give them. What is left over joins the
 * float arithmetic around it. */
#include "engine/graph/catalog.h"
#include "engine/graph/evaluate.h"
#include "engine/passes/integer/integer.h"

static bool is_only_dequantized(const tc_value *levels) {
    TC_FOR_USES (use, levels)
        if (!tc_node_is(use->node, TC_PRIM_Dequantize)) return false;
    return true;
}

static tc_status shift_levels(tc_graph *graph, tc_node *node, tercel_type type) {
    tc_levels *levels = tc_pool_copy(graph->pool, node->params, 1, sizeof *levels);
    TC_TRY_MEMORY(node->params = levels);
    *levels = tc_levels_as(*levels, type);
    return TERCEL_OK;
}

/* Levels that nothing else sees can be of the type that the device prefers. */
static tc_status prefer_type(tc_graph *graph, tercel_type type) {
    TC_FOR_NODES (node, graph) {
        if (!tc_node_is(node, TC_PRIM_Quantize) || !is_only_dequantized(node->outputs[0])) continue;
        node->outputs[0]->tensor.type = type;
        TC_TRY(shift_levels(graph, node, type));
        TC_FOR_USES (use, node->outputs[0]) TC_TRY(shift_levels(graph, use->node, type));
    }
    return TERCEL_OK;
}

/* A range does not depend on the order of the elements. */
static void find_levels_before_transposes(tc_graph *graph) {
    int order[TC_MAX_RANK];
    TC_FOR_NODES (node, graph) {
        if (!tc_node_is(node, TC_PRIM_FindLevels)) continue;
        for (tc_node *move; move = node->inputs[0]->producer,
                            tc_is_reshape(move) || tc_match_transpose(move, order);) {
            tc_node_set_input(node, 0, move->inputs[0]);
            tc_prune(graph, move);
        }
    }
}

static tc_value *make_integer(tc_builder *b, const tc_node *node, const void *traits) {
    tc_operation operation;
    if (TC_NODE_IS_ANY(node, TC_PRIM_Conv, TC_PRIM_MatMul))
        return tc_make_integer_layer(b, node, traits);
    if (tc_node_is(node, TC_PRIM_Quantize))
        return tc_quantize_early(b, node->inputs[0], *(const tc_levels *)node->params);
    if (tc_match_operation(node->outputs[0], &operation))
        return tc_absorb_operation(b, &operation, traits);
    tc_value *fused = tc_node_is(node, TC_ONNX_Cast) ? tc_absorb_cast(b, node) : NULL;
    return fused ? fused : tc_move_levels(b, node);
}

static tc_value *with_number(tc_builder *b, tc_opcode code, tc_value *x, double number) {
    return tc_emit_opcode(b, code, 0, 0, x, tc_emit_scalar(b, TERCEL_FLOAT32, number));
}

/* As arithmetic that can be fused. Levels that are made only to be read here need never exist. */
static tc_value *expand_dequantize(tc_builder *b, const tc_node *node) {
    const tc_levels *levels = node->params;
    tc_value *x = node->inputs[0];
    const tc_node *source = is_only_dequantized(x) ? tc_made_by(x, TC_PRIM_Quantize) : NULL;
    if (!source)
        return with_number(b, TC_MULTIPLY, with_number(b, TC_SUBTRACT, x, levels->zero),
                           levels->scale);
    const tc_levels *made = source->params;
    x = with_number(b, TC_DIVIDE, source->inputs[0], made->scale);
    x = tc_emit_opcode(b, TC_CLAMP, tc_steps_below(*made), tc_steps_above(*made), x, NULL);
    x = tc_emit_opcode(b, TC_AS_INTEGER, (float)(made->nan - made->zero), 0, x, NULL);
    if (made->zero != levels->zero) x = with_number(b, TC_ADD, x, made->zero - levels->zero);
    return with_number(b, TC_MULTIPLY, x, levels->scale);
}

/* Weights of layers that stay float fold after all, and with them whatever only moves them. */
static tc_value *fold_weights(tc_builder *b, const tc_node *node) {
    const bool is_weights = tc_node_is(node, TC_PRIM_Weights);
    if (!is_weights && !tc_node_is_foldable(node)) return NULL;
    tc_value *folded;
    b->must_fold = is_weights;
    tc_emit_outputs(b,
                    is_weights ? tc_get_op(b->graph->settings, TC_ONNX_DequantizeLinear) : node->op,
                    node->params, node->inputs, node->input_count, &folded, 1);
    return folded;
}

static tc_value *make_float(tc_builder *b, const tc_node *node, const void *argument TC_UNUSED) {
    return tc_node_is(node, TC_PRIM_Dequantize) ? expand_dequantize(b, node)
                                                : fold_weights(b, node);
}

static bool is_quantized(const tc_graph *graph) {
    TC_FOR_NODES (node, graph)
        if (TC_NODE_IS_ANY(node, TC_PRIM_Quantize, TC_PRIM_Dequantize, TC_PRIM_Weights,
                           TC_PRIM_IntegerConv, TC_PRIM_FindLevels))
            return true;
    return false;
}

TC_PASS(tc_make_integer_layers, graph, traits) {
    if (!is_quantized(graph)) return TERCEL_OK;
    find_levels_before_transposes(graph);
    TC_TRY(prefer_type(graph, traits->level_type));
    TC_TRY(tc_rewrite_nodes(graph, make_integer, traits));
    return tc_rewrite_nodes(graph, make_float, NULL);
}
