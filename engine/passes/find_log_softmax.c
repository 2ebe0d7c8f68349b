/* Recognises LogSoftmax where it is decomposed into s - log(sum(exp(s))), with s = x - max(x). As
 * one operator it makes fewer passes over the data, and keeps log-probabilities close to 0 that the
 * decomposed sum rounds away. It works at load, so that it serves every float type. */
#include "engine/graph/attributes.h"
#include "engine/graph/catalog.h"
#include "engine/passes/match.h"
#include "engine/passes/passes.h"

/* The operand of the node that makes `value`, if that is `op` and nothing else reads the value. */
static tc_value *operand_of(const tc_value *value, tc_op_id op) {
    const tc_node *node = tc_made_by(value, op);
    return node && value->use_count == 1 ? node->inputs[0] : NULL;
}

/* Whether a reduction runs along one known axis, and keeps it. */
static bool find_axis(const tc_node *reduction, int64_t *axis) {
    const tc_attribute *keeps = tc_node_attribute(reduction, "keepdims");
    const tc_value *axes = tc_node_input(reduction, 1);
    if ((keeps && !keeps->ints[0]) || !axes || !axes->constant ||
        axes->tensor.type != TERCEL_INT64 || axes->tensor.shape.rank != 1 ||
        tc_count(&axes->tensor) != 1)
        return false;
    *axis = tc_integer_at(&axes->tensor, 0);
    return true;
}

/* The x of which the node computes LogSoftmax, or NULL. */
static tc_value *match_log_softmax(const tc_node *node, int64_t *axis) {
    if (!tc_node_is(node, TC_ONNX_Sub)) return NULL;
    const tc_value *shifted = node->inputs[0], *sum = operand_of(node->inputs[1], TC_ONNX_Log);
    const tc_node *shift = tc_made_by(shifted, TC_ONNX_Sub);
    if (!shift || operand_of(operand_of(sum, TC_ONNX_ReduceSum), TC_ONNX_Exp) != shifted)
        return NULL;
    tc_value *x = shift->inputs[0], *peak = shift->inputs[1];
    int64_t peak_axis;
    const bool matches = operand_of(peak, TC_ONNX_ReduceMax) == x &&
                         find_axis(sum->producer, axis) && find_axis(peak->producer, &peak_axis) &&
                         peak_axis == *axis;
    return matches ? x : NULL;
}

static tc_status become_log_softmax(tc_graph *graph, tc_node *node, tc_value *x, int64_t axis) {
    tc_node *logarithm = node->inputs[1]->producer;
    for (const tc_node *part = logarithm; part != x->producer; part = part->inputs[0]->producer)
        node->float32 |= part->float32;
    node->opset = TC_NEWEST_OPSET;
    TC_TRY(tc_node_set_attributes(graph->pool, node, TC_ATTRIBUTES(TC_INT("axis", axis))));
    TC_TRY(tc_node_set_inputs(graph, node, &x, 1));
    tc_prune(graph, logarithm);
    return tc_bind_node(graph, node, tc_get_op(graph->settings, TC_ONNX_LogSoftmax));
}

TC_PASS(tc_find_log_softmax, graph, traits) {
    TC_FOR_NODES (node, graph) {
        int64_t axis;
        tc_value *x = match_log_softmax(node, &axis);
        if (x) TC_TRY(become_log_softmax(graph, node, x, axis));
    }
    return TERCEL_OK;
}
