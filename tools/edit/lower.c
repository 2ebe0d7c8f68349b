/* Replaces each plugin node by the standard operators that its `lower` gives. */

#include "engine/graph/lowering.h"
#include "engine/passes/passes.h"
#include "tools/edit/inference.h"

#include <inttypes.h>
#include <string.h>

enum { FIRST_OPSET = 11 }; /* with Range, ScatterND and a TopK that orders ties */

typedef struct plugin {
    tc_node *node;
    const void *params;
    tc_tensor inputs[TC_MOST_PLUGIN_PORTS]; /* types and shapes */
} plugin;

static bool is_plugin_domain(const char *domain) {
    return strcmp(domain, "TRT") == 0 || strcmp(domain, "trt.plugins") == 0;
}

static bool is_plugin(const tc_node *node) {
    if (node->op && node->op->domain != TC_DOMAIN_CUSTOM) return node->op->domain == TC_DOMAIN_TRT;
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
    p->params = bound->params;
    for (size_t i = 0; i < node->input_count; i++) {
        const tc_tensor *tensor = tc_inferred(inference, node->inputs[i]);
        if (!tensor) return tc_observe(edit, node->inputs, node->input_count, p->inputs);
        p->inputs[i] = *tensor;
    }
    return TERCEL_OK;
}

static tc_status replace(tc_graph *graph, int64_t opset, const plugin *p) {
    tc_node *node = p->node;
    if (opset < FIRST_OPSET)
        return TC_UNSUPPORTED("its standard form needs opset %d, but the file has %" PRId64,
                              FIRST_OPSET, opset);
    tc_builder b = {.graph = graph, .before = node, .name = tc_node_label(node), .opset = opset};
    tc_lowering l = {p->params, p->inputs[0].type, p->inputs[0].shape};
    for (size_t i = 0; i < node->input_count; i++)
        l.inputs[i] =
            tc_type_is(p->inputs[i].type, TC_FLOATS)
                ? tc_emit_onnx_convert(&b, node->inputs[i], p->inputs[i].type, TERCEL_FLOAT32)
                : node->inputs[i];
    TC_TRY(node->op->lower(&b, &l));
    TC_TRY(b.status);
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
