/* A load pass. NonMaxSuppression, NonZero and Compress find their own shapes, which only the host
 * can do. Each becomes a static operator with a padded result and a count, and a Slice by that
 * count. That Slice makes a bounded axis, or else begins a new segment. */
#include "engine/graph/onnx_shorthand.h"
#include "engine/graph/primitives/primitives.h"
#include "engine/passes/passes.h"

static tc_value *emit_selection(tc_builder *b, tc_op_id padded_op, const void *params,
                                tc_value *const *inputs, size_t input_count, int axis) {
    tc_value *outputs[2];
    tc_emit_outputs(b, tc_get_op(b->graph->settings, padded_op), params, inputs, input_count,
                    outputs, 2);
    return tc_emit_onnx_prefix(b, outputs[0], axis, outputs[1]);
}

static tc_status pad(tc_graph *graph, tc_node *node, tc_op_id padded_op, int axis) {
    tc_builder b = tc_builder_at(graph, node);
    const void *params = node->op->params_size ? node->params : NULL;
    return tc_replace_unshaped_node(
        &b, node, emit_selection(&b, padded_op, params, node->inputs, node->input_count, axis));
}

/* As a Gather at the positions that NonZero finds. */
static tc_status rewrite_compress(tc_graph *graph, tc_node *node) {
    tc_builder b = tc_builder_at(graph, node);
    const tc_attribute *axis = tc_node_attribute(node, "axis");
    tc_value *x = axis ? node->inputs[0] : tc_emit_onnx_reshape(&b, node->inputs[0], TC_SHAPE(-1));
    tc_value *found = emit_selection(&b, TC_PRIM_PaddedNonZero, NULL, node->inputs + 1, 1, 1);
    tc_value *kept = TC_OP(&b, TC_ONNX_Squeeze, found, TC_EMIT_LIST(&b, 0));
    return tc_replace_unshaped_node(
        &b, node,
        TC_EMIT(&b, TC_ONNX_Gather, &(tc_axis_params){axis ? axis->ints[0] : 0}, x, kept));
}

TC_PASS(tc_pad_selections, graph, traits) {
    TC_FOR_NODES (node, graph) {
        if (TC_NODE_IS_ANY(node, TC_ONNX_NonMaxSuppression, TC_MM_NMSRotated))
            TC_TRY(pad(graph, node, TC_PRIM_PaddedNMS, 0));
        else if (tc_node_is(node, TC_ONNX_NonZero))
            TC_TRY(pad(graph, node, TC_PRIM_PaddedNonZero, 1));
        else if (tc_node_is(node, TC_ONNX_Compress))
            TC_TRY(rewrite_compress(graph, node));
    }
    return TERCEL_OK;
}
