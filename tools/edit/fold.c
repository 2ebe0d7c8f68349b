/* Folds constants and drops nodes that do nothing, leaving the rest of the graph as written. */
#include "engine/passes/passes.h"
#include "tools/edit/inference.h"

/* Quantization nodes stay, since runtimes choose integer kernels by them. */
static bool may_fold(const tc_inference *inference, const tc_node *node) {
    if (TC_NODE_IS_ANY(node, TC_ONNX_DequantizeLinear, TC_ONNX_QuantizeLinear)) return false;
    for (size_t i = 0; i < node->output_count; i++) {
        const tc_fact *fact = &inference->facts[node->outputs[i]->id];
        if (!fact->shaped || !fact->shaped->constant || fact->varies ||
            !tc_type_is(fact->shaped->tensor.type, TC_ELEMENTS))
            return false;
    }
    if (tc_node_has_trait(node, TC_OP_SHAPE_ONLY)) return true;
    for (size_t i = 0; i < node->input_count; i++)
        if (node->inputs[i] && !node->inputs[i]->constant) return false;
    return true;
}

static tc_status become_constants(const tc_inference *inference, tc_graph *graph, tc_node *node) {
    for (size_t i = 0; i < node->output_count; i++) {
        tc_value *output = node->outputs[i];
        TC_TRY(tc_tensor_clone(graph->pool, tc_inferred(inference, output), &output->tensor));
        output->constant = output->model_owned = true;
        output->producer = NULL;
    }
    tc_node_remove(graph, node);
    return TERCEL_OK;
}

static bool does_nothing(const tc_inference *inference, const tc_node *node) {
    if (node->output_count != 1 || !tc_node_input(node, 0)) return false;
    if (tc_node_is(node, TC_ONNX_Identity)) return true;
    const tc_tensor *input = tc_inferred(inference, node->inputs[0]);
    const tc_tensor *output = tc_inferred(inference, node->outputs[0]);
    if (!input || !output) return false;
    if (tc_node_is(node, TC_ONNX_Cast)) return input->type == output->type;
    if (tc_node_is(node, TC_ONNX_Dropout)) return !tc_node_input(node, 2) && node->opset >= 7;
    return (TC_NODE_IS_ANY(node, TC_ONNX_Reshape, TC_ONNX_Expand)) &&
           !tc_depends_on_stand_in(inference, node->outputs[0]) &&
           tc_shape_equal(&input->shape, &output->shape);
}

/* An output keeps its name, so the node goes only if the value before it can take that name. */
static void bypass(tc_graph *graph, tc_node *node) {
    tc_value *input = node->inputs[0], *output = node->outputs[0];
    if (tc_is_output(graph, output)) {
        if (!input->producer || tc_is_output(graph, input)) return;
        tc_take_identity(input, output);
    }
    tc_value_replace(output, input);
    tc_node_remove(graph, node);
}

static tc_status fold_graph(tc_pool *scratch, tc_graph *graph, tc_stand_ins stand_ins) {
    tc_inference inference;
    TC_TRY(tc_inference_start(&inference, scratch, graph, stand_ins));
    TC_FOR_NODES (node, graph) {
        for (size_t i = 0; i < node->attribute_count; i++)
            if (node->attributes[i].graph)
                TC_TRY(fold_graph(scratch, node->attributes[i].graph, TC_NO_INPUTS));
        TC_TRY(tc_infer_node(&inference, node));
        if (may_fold(&inference, node))
            TC_TRY(become_constants(&inference, graph, node));
        else if (does_nothing(&inference, node))
            bypass(graph, node);
    }
    return tc_remove_dead_nodes(graph, NULL);
}

/* Folding computes and drops nodes, which is safe only where their attributes are understood. */
static tc_status check_attributes(tc_pool *scratch, const tc_graph *graph) {
    tc_graph *copy;
    TC_TRY(tc_graph_copy_to(scratch, graph->settings, graph, &copy));
    return tc_bind_standard_nodes(copy);
}

tc_status tc_edit_fold(tc_edit *edit) {
    TC_TRY(check_attributes(&edit->scratch, edit->document.graph));
    return fold_graph(&edit->scratch, edit->document.graph, TC_SMALL_STAND_INS);
}
