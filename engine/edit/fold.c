/* Folds constants and drops nodes that do nothing, leaving the rest of the graph as written. */
#include "engine/edit/survey.h"
#include "engine/ops/registry.h"
#include "engine/passes/passes.h"

/* Quantization nodes stay, since runtimes choose integer kernels by them. */
static bool may_fold(const tc_survey *survey, const tc_node *node) {
    if (tc_node_spells(node, "DequantizeLinear") || tc_node_spells(node, "QuantizeLinear"))
        return false;
    for (size_t i = 0; i < node->output_count; i++) {
        const tc_fact *fact = &survey->facts[node->outputs[i]->id];
        if (!fact->shaped || !fact->shaped->constant || fact->varies ||
            !tc_type_is(fact->shaped->tensor.type, TC_ELEMENTS))
            return false;
    }
    const tc_op *op = tc_find_onnx_op(node->domain, node->op_type);
    if (op && (op->flags & TC_OP_SHAPE_ONLY)) return true;
    for (size_t i = 0; i < node->input_count; i++)
        if (node->inputs[i] && !node->inputs[i]->constant) return false;
    return true;
}

static tc_status become_constants(const tc_survey *survey, tc_graph *graph, tc_node *node) {
    for (size_t i = 0; i < node->output_count; i++) {
        tc_value *output = node->outputs[i];
        TC_TRY(tc_tensor_clone(graph->pool, tc_surveyed(survey, output), &output->tensor));
        output->constant = output->lasting = true;
        output->producer = NULL;
    }
    tc_node_remove(graph, node);
    return TERCEL_OK;
}

static bool does_nothing(const tc_survey *survey, const tc_node *node) {
    if (node->output_count != 1 || !tc_node_input(node, 0)) return false;
    if (tc_node_spells(node, "Identity")) return true;
    const tc_tensor *input = tc_surveyed(survey, node->inputs[0]);
    const tc_tensor *output = tc_surveyed(survey, node->outputs[0]);
    if (!input || !output) return false;
    if (tc_node_spells(node, "Cast")) return input->type == output->type;
    if (tc_node_spells(node, "Dropout")) return !tc_node_input(node, 2) && node->opset >= 7;
    return (tc_node_spells(node, "Reshape") || tc_node_spells(node, "Expand")) &&
           !tc_survey_varies(survey, node->outputs[0]) &&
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
    tc_survey survey;
    TC_TRY(tc_survey_start(&survey, scratch, graph, stand_ins));
    TC_FOR_NODES (node, graph) {
        for (size_t i = 0; i < node->attribute_count; i++)
            if (node->attributes[i].graph)
                TC_TRY(fold_graph(scratch, node->attributes[i].graph, TC_NO_INPUTS));
        TC_TRY(tc_survey_step(&survey, node));
        if (may_fold(&survey, node))
            TC_TRY(become_constants(&survey, graph, node));
        else if (does_nothing(&survey, node))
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
