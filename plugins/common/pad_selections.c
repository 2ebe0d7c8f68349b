/* A load pass. NonMaxSuppression and NonZero find their own shapes, which only the host can do.
 * Each becomes a static operator with a padded result and a count, and a Slice by that count. The
 * work then joins the segment before it, on the device, and only the count travels to the host. */
#include "engine/graph/onnx_shorthand.h"
#include "engine/passes/passes.h"

static tc_status pad(tc_graph *graph, tc_node *node, tc_op_id padded_op, int axis) {
    tc_builder b = tc_builder_at(graph, node);
    tc_value *outputs[2];
    tc_emit_outputs(&b, tc_get_op(graph->settings, padded_op), node->params, node->inputs,
                    node->input_count, outputs, 2);
    return tc_replace_unshaped_node(&b, node,
                                    tc_emit_onnx_prefix(&b, outputs[0], axis, outputs[1]));
}

TC_PASS(tc_pad_selections, graph, traits) {
    TC_FOR_NODES (node, graph) {
        if (tc_node_is(node, TC_ONNX_NonMaxSuppression))
            TC_TRY(pad(graph, node, TC_PRIM_PaddedNMS, 0));
        else if (tc_node_is(node, TC_ONNX_NonZero))
            TC_TRY(pad(graph, node, TC_PRIM_PaddedNonZero, 1));
    }
    return TERCEL_OK;
}
