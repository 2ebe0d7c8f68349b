/* A plan pass. NMS takes over a Sigmoid of its scores, and a Slice that drops classes from them, so
 * that it filters the raw logits where they lie and activates only those that may pass. */
#include "engine/graph/primitives/primitives.h"
#include "engine/passes/match.h"
#include "engine/passes/passes.h"
#include "plugins/nms/problem.h"

static bool is_nms(const tc_node *node) {
    static const tc_kernel tuned[] = {TC_NMS_KERNELS(NULL)};
    for (size_t i = 0; i < TC_COUNT(tuned); i++)
        if (tc_node_is(node, tuned[i].op)) return true;
    return false;
}

/* The Sigmoid that nothing but these scores comes from, by way of any reshaping and copying. */
static tc_node *find_sigmoid(const tc_value *scores) {
    while (scores->use_count == 1 &&
           (tc_made_by(scores, TC_PRIM_Copy) || tc_made_by(scores, TC_PRIM_Reshape)))
        scores = scores->producer->inputs[0];
    tc_node *node = tc_made_by(scores, TC_PRIM_Elementwise);
    if (!node || scores->use_count != 1 || node->input_count != 1) return NULL;
    const tc_program *program = node->params;
    const bool single =
        scores->tensor.type == TERCEL_FLOAT32 && node->inputs[0]->tensor.type == TERCEL_FLOAT32;
    return single && program->length == 1 && program->code[0].code == TC_SIGMOID ? node : NULL;
}

static void fold_sigmoid(tc_graph *graph, const tc_node *node, tc_nms_params *nms) {
    tc_node *sigmoid = find_sigmoid(node->inputs[TC_NMS_SCORES]);
    if (!sigmoid || nms->activation != TC_SCORES_PLAIN) return;
    nms->activation = TC_SCORES_SIGMOID_BEFORE;
    tc_value_replace(sigmoid->outputs[0], sigmoid->inputs[0]);
    tc_prune(graph, sigmoid);
}

static bool slices_classes(const tc_node *node) {
    const tc_copy_params *copy = node->params;
    const tc_tensor *source = &node->inputs[0]->tensor;
    if (copy->shape.rank != 3 || source->shape.rank != 3 || tc_count(source) > 1 << 30)
        return false;
    for (int k = 0; k < 3; k++) {
        const bool whole = copy->shape.dims[k] == source->shape.dims[k];
        if (copy->source[k] != k || copy->step[k] != 1 || (k < 2 && !whole)) return false;
    }
    return copy->shape.dims[2] > 0;
}

static void fold_slice(tc_node *node, tc_nms_params *nms) {
    const tc_node *slice = tc_made_by(node->inputs[TC_NMS_SCORES], TC_PRIM_Copy);
    if (!slice || nms->class_major || !slices_classes(slice)) return;
    const tc_copy_params *copy = slice->params;
    nms->first_column = (int32_t)copy->start[2];
    nms->sliced_classes = (int32_t)copy->shape.dims[2];
    tc_node_set_input(node, TC_NMS_SCORES, slice->inputs[0]);
}

TC_PASS(tc_fold_nms_scores, graph, traits) {
    TC_FOR_NODES (node, graph) {
        if (!is_nms(node)) continue;
        tc_nms_params *nms = tc_pool_copy(graph->pool, node->params, 1, sizeof *nms);
        TC_TRY_MEMORY(nms);
        node->params = nms;
        fold_sigmoid(graph, node, nms);
        fold_slice(node, nms);
    }
    return TERCEL_OK;
}
