/* Replaces each plugin node by the standard operators that its `lower` gives. */

#include "engine/graph/lowering.h"
#include "engine/passes/passes.h"
#include "tools/edit/inference.h"

#include <inttypes.h>
#include <string.h>

enum { FIRST_OPSET = 11 }; /* with Range, ScatterND and a TopK that orders ties */

typedef struct plugin {
    tc_node *node;
    tc_lowering lowering;
} plugin;

static bool is_plugin_domain(const char *domain) {
    static const char *const domains[] = {"TRT", "trt.plugins", "mmdeploy", "mmcv"};
    for (size_t i = 0; i < TC_COUNT(domains); i++)
        if (strcmp(domain, domains[i]) == 0) return true;
    return false;
}

static bool is_plugin(const tc_node *node) {
    if (node->op && node->op->domain != TC_DOMAIN_CUSTOM) return tc_is_plugin(node->op);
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

static tc_status study(tc_edit *edit, const tc_inference *inference, plugin *p) {
    const tc_node *node = p->node;
    if (!node->op || !node->op->lower) return TC_UNSUPPORTED("it has no standard form");
    tc_node *bound;
    tc_value **blanks;
    TC_NEW(blanks, &edit->scratch, node->input_count);
    for (size_t i = 0; i < node->input_count; i++)
        if (node->inputs[i]) TC_TRY_MEMORY(blanks[i] = tc_value_create(inference->copy, ""));
    TC_TRY(tc_bind_copy(inference->copy, node, blanks, &bound));
    tc_lowering *l = &p->lowering;
    *l = (tc_lowering){.params = bound->params, .input_count = node->input_count};
    for (size_t i = 0; i < node->input_count; i++) {
        if (!node->inputs[i]) continue;
        const tc_tensor *tensor = tc_inferred(inference, node->inputs[i]);
        if (!tensor) return tc_observe(edit, node->inputs, node->input_count, l->given);
        l->given[i] = *tensor;
    }
    return TERCEL_OK;
}

static tc_status replace(tc_graph *graph, int64_t opset, const plugin *p) {
    tc_node *node = p->node;
    if (opset < FIRST_OPSET)
        return TC_UNSUPPORTED("its standard form needs opset %d, but the file has %" PRId64,
                              FIRST_OPSET, opset);
    tc_builder b = {.graph = graph, .before = node, .name = tc_node_label(node), .opset = opset};
    tc_lowering l = p->lowering;
    for (size_t i = 0; i < node->input_count; i++) l.inputs[i] = node->inputs[i];
    TC_TRY(tc_lower(&b, node->op, &l));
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

static tc_status raise_opset_as_needed(tc_edit *edit) {
    int64_t needed = 0;
    TC_FOR_NODES (node, edit->document.graph)
        if (tc_is_plugin(node->op)) needed = TC_MAX(needed, node->op->lowered_opset);
    return needed ? tc_raise_opset(edit, needed, "the plugins' standard forms") : TERCEL_OK;
}

tc_status tc_edit_lower(tc_edit *edit) {
    TC_TRY(raise_opset_as_needed(edit));
    tc_graph *graph = edit->document.graph;
    tc_inference inference;
    TC_LIST(plugin) plugins = {0};
    TC_TRY(tc_infer_graph(&inference, &edit->scratch, graph, TC_SMALL_STAND_INS));
    if (inference.culprit && is_plugin(inference.culprit) && !tc_inference_is_guessing(&inference))
        return tc_inference_fail(&inference);
    TC_FOR_NODES (node, graph) {
        TC_TRY(refuse_in_subgraphs(node));
        if (!is_plugin(node)) continue;
        plugin p = {node};
        TC_TRY(tc_node_blame(node, study(edit, &inference, &p)));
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
