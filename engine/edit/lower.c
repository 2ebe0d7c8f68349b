/* Replaces each plugin node by its standard spelling. */
#include "engine/edit/lower.h"

#include "engine/edit/survey.h"
#include "engine/ops/registry.h"
#include "engine/passes/passes.h"

#include <inttypes.h>
#include <string.h>

enum { FIRST_OPSET = 11 }; /* with Range, ScatterND and a TopK that orders ties */

static const struct spelling {
    const char *op_type;
    tc_status (*lower)(tc_speller *s, tc_lowering *l);
    size_t float_inputs;
} spellings[] = {
    {"EfficientNMS_TRT", tc_lower_nms, 3},   {"EfficientNMS_ONNX_TRT", tc_lower_nms, 2},
    {"BatchedNMS_TRT", tc_lower_nms, 2},     {"BatchedNMSDynamic_TRT", tc_lower_nms, 2},
    {"CropAndResize", tc_lower_crop, 2},     {"CropAndResizeDynamic", tc_lower_crop, 2},
    {"ROIAlign_TRT", tc_lower_roi_align, 2},
};

typedef struct plugin {
    tc_node *node;
    const struct spelling *spelling;
    const void *params;
    tc_tensor inputs[TC_MOST_PLUGIN_PORTS]; /* types and shapes of the floats */
} plugin;

static bool is_plugin_domain(const char *domain) {
    return strcmp(domain, "TRT") == 0 || strcmp(domain, "trt.plugins") == 0;
}

static bool is_plugin(const tc_node *node) {
    const tc_op *op = tc_find_onnx_op(node->domain, node->op_type);
    if (op) return strstr(op->name, "trt.plugins.") == op->name;
    return is_plugin_domain(node->domain) || strstr(node->op_type, "_TRT");
}

static tc_status refuse_in_subgraphs(const tc_node *owner) {
    for (size_t i = 0; i < owner->attribute_count; i++) {
        if (!owner->attributes[i].graph) continue;
        TC_FOR_NODES (node, owner->attributes[i].graph) {
            if (is_plugin(node))
                return tc_node_blame(node, TC_UNSUPPORTED("it cannot be lowered in a subgraph"));
            TC_TRY(refuse_in_subgraphs(node));
        }
    }
    return TERCEL_OK;
}

static tc_status study(tc_edit *edit, const tc_survey *survey, plugin *p) {
    const tc_node *node = p->node;
    for (size_t i = 0; i < TC_COUNT(spellings); i++)
        if (strcmp(spellings[i].op_type, node->op_type) == 0) p->spelling = &spellings[i];
    if (!p->spelling) return TC_UNSUPPORTED("it has no standard form");
    tc_node *bound;
    tc_value **blanks;
    TC_NEW(blanks, &edit->scratch, node->input_count);
    for (size_t i = 0; i < node->input_count; i++)
        if (node->inputs[i]) TC_TRY_MEMORY(blanks[i] = tc_value_create(survey->copy, ""));
    TC_TRY(tc_bind_copy(survey->copy, node, blanks, &bound));
    p->params = bound->params;
    const size_t count = TC_MIN(node->input_count, p->spelling->float_inputs);
    for (size_t i = 0; i < count; i++) {
        const tc_tensor *tensor = tc_surveyed(survey, node->inputs[i]);
        if (!tensor) return tc_observe(edit, node->inputs, count, p->inputs);
        p->inputs[i] = *tensor;
    }
    return TERCEL_OK;
}

static tc_status replace(tc_graph *graph, int64_t opset, const plugin *p) {
    tc_node *node = p->node;
    if (opset < FIRST_OPSET)
        return TC_UNSUPPORTED("its standard form needs opset %d, but the file has %" PRId64,
                              FIRST_OPSET, opset);
    tc_speller s = {graph, node, tc_node_label(node), opset};
    tc_lowering l = {p->params, p->inputs[0].type, p->inputs[0].shape};
    for (size_t i = 0; i < node->input_count; i++)
        l.inputs[i] = i < p->spelling->float_inputs
                          ? tc_spell_convert(&s, node->inputs[i], p->inputs[i].type, TERCEL_FLOAT32)
                          : node->inputs[i];
    TC_TRY(p->spelling->lower(&s, &l));
    TC_TRY(s.status);
    for (size_t i = 0; i < node->output_count; i++) {
        tc_take_identity(l.outputs[i], node->outputs[i]);
        if (l.outputs[i]->producer) l.outputs[i]->producer->notes = node->notes;
        tc_value_replace(node->outputs[i], l.outputs[i]);
    }
    tc_node_remove(graph, node);
    return TERCEL_OK;
}

static tc_status drop_plugin_imports(tc_document *document) {
    const tc_document old = *document;
    memset(&document->opsets, 0, sizeof document->opsets);
    for (size_t i = 0; i < old.opsets.count; i++)
        if (!is_plugin_domain(old.opsets.items[i].domain))
            TC_PUSH(old.graph->pool, &document->opsets, old.opsets.items[i]);
    return TERCEL_OK;
}

tc_status tc_edit_lower(tc_edit *edit) {
    tc_graph *graph = edit->document.graph;
    tc_survey survey;
    TC_LIST(plugin) plugins = {0};
    TC_TRY(tc_survey_take(&survey, &edit->scratch, graph, TC_SMALL_STAND_INS));
    if (survey.culprit && is_plugin(survey.culprit) && !tc_survey_is_guessing(&survey))
        return tc_survey_complain(&survey);
    TC_FOR_NODES (node, graph) {
        TC_TRY(refuse_in_subgraphs(node));
        if (!is_plugin(node)) continue;
        plugin p = {node};
        TC_TRY(tc_node_blame(node, study(edit, &survey, &p)));
        TC_PUSH(&edit->scratch, &plugins, p);
    }
    /* Shapes are easier to infer now, while they do not depend on data. */
    TC_TRY(tc_edit_complete_outputs(edit));
    const int64_t opset = tc_opset_version(&edit->document, "");
    for (size_t i = 0; i < plugins.count; i++)
        TC_TRY(tc_node_blame(plugins.items[i].node, replace(graph, opset, &plugins.items[i])));
    TC_TRY(tc_remove_dead_nodes(graph, NULL));
    return drop_plugin_imports(&edit->document);
}
