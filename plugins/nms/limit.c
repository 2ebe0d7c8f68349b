/* A load pass. PyTorch's exporter writes `nms(...)[:k]` as a NonMaxSuppression with no limit, and a
 * Slice. The first k rows are the same if each class stops at k, which spares the rest of the walk
 * and gives what follows a small bound. */
#include "engine/graph/onnx_shorthand.h"
#include "engine/passes/match.h"
#include "engine/passes/passes.h"
#include "plugins/nms/nms.h"

static bool is_one_integer(const tc_value *value) {
    return value && value->constant && value->tensor.type == TERCEL_INT64 &&
           tc_count(&value->tensor) == 1;
}

/* Whether each row of its output comes from the same row of its first input. */
static bool keeps_rows(const tc_node *node) {
    if (tc_node_is(node, TC_ONNX_Gather)) return ((const tc_axis_params *)node->params)->axis == 1;
    if (tc_node_is(node, TC_ONNX_Squeeze)) return TC_CONSTANT_IS(tc_node_input(node, 1), 1);
    if (tc_node_is(node, TC_ONNX_Slice)) return TC_CONSTANT_IS(tc_node_input(node, 3), 1);
    return TC_NODE_IS_ANY(node, TC_ONNX_Identity, TC_ONNX_Cast);
}

/* `value` has one reader, which takes no more than so many rows. */
static tc_status limit_source(tc_graph *graph, const tc_value *value, int64_t rows) {
    while (value->use_count == 1 && keeps_rows(value->producer)) value = value->producer->inputs[0];
    tc_node *node = value->producer;
    if (!node || value->use_count != 1) return TERCEL_OK;
    for (size_t i = 0; tc_node_is(node, TC_ONNX_If) && i < node->attribute_count; i++) {
        tc_graph *branch = node->attributes[i].graph;
        for (size_t output = 0; branch && output < node->output_count; output++)
            if (node->outputs[output] == value)
                TC_TRY(limit_source(branch, branch->sink->inputs[output], rows));
    }
    if (!tc_node_is(node, TC_ONNX_NonMaxSuppression)) return TERCEL_OK;
    const tc_value *limit = tc_node_input(node, TC_NMS_LIMIT);
    if (!is_one_integer(limit) || tc_integer_at(&limit->tensor, 0) <= rows) return TERCEL_OK;
    tc_builder b = tc_builder_at(graph, node);
    tc_value *lower = TC_EMIT_LIST(&b, rows);
    TC_TRY(b.status);
    tc_node_set_input(node, TC_NMS_LIMIT, lower);
    return TERCEL_OK;
}

static bool takes_first_rows(const tc_node *slice) {
    const tc_value *axes = tc_node_input(slice, 3), *steps = tc_node_input(slice, 4);
    return TC_CONSTANT_IS(slice->inputs[1], 0) && is_one_integer(slice->inputs[2]) &&
           tc_integer_at(&slice->inputs[2]->tensor, 0) > 0 && (!axes || TC_CONSTANT_IS(axes, 0)) &&
           (!steps || TC_CONSTANT_IS(steps, 1));
}

TC_PASS(tc_limit_nms, graph, traits) {
    TC_FOR_NODES (node, graph)
        if (tc_node_is(node, TC_ONNX_Slice) && takes_first_rows(node))
            TC_TRY(
                limit_source(graph, node->inputs[0], tc_integer_at(&node->inputs[2]->tensor, 0)));
    return TERCEL_OK;
}
