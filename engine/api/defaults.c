/* Inputs that have a default value. Many exporters list all their weights so, and those must be
 * constants to be packed. So only the ones that the caller names become inputs. */
#include "engine/api/handles.h"

#include <string.h>

static tc_value *find_among_inputs(const tc_node *node, const char *name) {
    for (size_t i = 0; i < node->input_count; i++)
        if (node->inputs[i] && strcmp(node->inputs[i]->name, name) == 0) return node->inputs[i];
    return NULL;
}

/* NULL if nothing reads it. */
static tc_value *find_value(const tc_graph *graph, const char *name) {
    TC_FOR_NODES (node, graph) {
        tc_value *value = find_among_inputs(node, name);
        if (value) return value;
    }
    return find_among_inputs(graph->sink, name);
}

static bool is_input(const tc_graph *graph, const char *name) {
    for (size_t i = 0; i < graph->inputs.count; i++)
        if (strcmp(graph->inputs.items[i]->name, name) == 0) return true;
    return false;
}

static tc_status feed(tc_graph *graph, const tercel_port *port) {
    if (is_input(graph, port->name)) return TERCEL_OK;
    tc_value *input = tc_value_create(graph, port->name), *constant = find_value(graph, port->name);
    TC_TRY_MEMORY(input);
    input->declared = port;
    if (constant) tc_value_replace(constant, input);
    TC_PUSH(graph->pool, &graph->inputs, input);
    return TERCEL_OK;
}

tc_status tc_feed_defaults(const tc_document *document) {
    const tc_settings *settings = document->graph->settings;
    for (size_t i = 0; i < settings->fed_default_count; i++)
        for (size_t d = 0; d < document->defaults.count; d++)
            if (strcmp(document->defaults.items[d]->name, settings->fed_defaults[i]) == 0)
                TC_TRY(feed(document->graph, document->defaults.items[d]));
    return TERCEL_OK;
}

tc_status tc_refuse_default(const tc_document *document, const char *name) {
    for (size_t i = 0; i < document->defaults.count; i++)
        TC_REQUIRE_ARGUMENT(strcmp(document->defaults.items[i]->name, name) != 0,
                            "input '%s' has a default value, and is a constant unless the model is "
                            "loaded with its name in fed_defaults",
                            name);
    return TERCEL_OK;
}

const tercel_port *tercel_model_default(const tercel_model *model, size_t index) {
    if (!model || index >= model->document.defaults.count) return NULL;
    return model->document.defaults.items[index];
}
