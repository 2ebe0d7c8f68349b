/* What a preset learns from a model's nodes, where its ports and metadata do not say. */
#include <string.h>

#include "engine/api/handles.h"
#include "internal/core.h"
#include "plugins/nms/nms.h"
#include "tools/edit/inference.h"

/* The tensor [batch,rows,classes] that the scores were picked from, or NULL. */
static const tc_value *find_table(const tc_value *scores) {
    while (scores->producer && TC_NODE_IS_ANY(scores->producer, TC_ONNX_Cast, TC_ONNX_Identity))
        scores = scores->producer->inputs[0];
    const tc_node *node = scores->producer;
    if (!node) return NULL;
    if (TC_NODE_IS_ANY(node, TC_TRT_EfficientNMS_TRT, TC_TRT_EfficientIdxNMS_TRT,
                       TC_TRT_EfficientRotatedNMS_TRT, TC_MM_TRTBatchedNMS,
                       TC_MM_TRTBatchedRotatedNMS, TC_TRT_BatchedNMS_TRT,
                       TC_TRT_BatchedNMSDynamic_TRT))
        return tc_node_input(node, TC_NMS_SCORES);
    const tc_value *pairs = tc_node_is(node, TC_ONNX_TopK) ? tc_node_input(node, 0) : NULL;
    if (!pairs || !TC_NODE_IS_ANY(pairs->producer, TC_ONNX_Flatten, TC_ONNX_Reshape)) return NULL;
    return tc_node_input(pairs->producer, 0);
}

size_t tc_graph_class_count(tercel_graph *graph, size_t output) {
    const tc_graph *network = graph->document.graph;
    const tc_value *table = find_table(network->sink->inputs[output]);
    tc_pool scratch = {.allocator = network->settings->allocator};
    tc_inference inference;
    const tc_tensor *known = NULL;
    if (table && tc_infer_graph(&inference, &scratch, network, TC_SMALL_STAND_INS) == TERCEL_OK)
        known = tc_inferred(&inference, table);
    const size_t count = known && known->shape.rank >= 3 ? (size_t)known->shape.dims[2] : 0;
    tc_pool_free(&scratch);
    return count;
}

bool tc_graph_has_attribute(const tercel_graph *graph, const char *op_type, const char *name,
                            const int64_t *numbers, size_t count) {
    TC_FOR_NODES (node, graph->document.graph) {
        const tc_attribute *found =
            strcmp(node->op_type, op_type) == 0 ? tc_node_attribute(node, name) : NULL;
        if (found && found->ints && found->count == count &&
            memcmp(found->ints, numbers, count * sizeof *numbers) == 0)
            return true;
    }
    return false;
}
