/* Copies graphs. */
#include "engine/graph/copy.h"

#include "engine/graph/catalog.h"

static void adopt(const tc_copying *c, const tc_value *value, tc_value *copy) {
    copy->name = value->name;
    copy->tensor = value->tensor;
    copy->weight = value->weight;
    copy->constant = value->constant;
    copy->model_owned = value->model_owned;
    copy->declared = value->declared;
    copy->notes = value->notes;
    c->copies[value->id] = copy;
}

tc_status tc_find_copy(const tc_copying *c, const tc_value *value, tc_value **copy) {
    *copy = value ? c->copies[value->id] : NULL;
    if (!value || *copy) return TERCEL_OK;
    TC_TRY_MEMORY(*copy = tc_value_create(c->graph, ""));
    adopt(c, value, *copy);
    return TERCEL_OK;
}

static tc_status copy_inputs(const tc_copying *c, const tc_node *source, tc_node *node) {
    tc_value **inputs;
    TC_NEW(inputs, c->graph->pool, source->input_count);
    for (size_t i = 0; i < source->input_count; i++)
        TC_TRY(tc_find_copy(c, source->inputs[i], &inputs[i]));
    return tc_node_set_inputs(c->graph, node, inputs, source->input_count);
}

static tc_status copy_graph_inputs(const tc_copying *c, const tc_graph *graph) {
    for (size_t i = 0; i < graph->inputs.count; i++) {
        tc_value *input;
        TC_TRY(tc_find_copy(c, graph->inputs.items[i], &input));
        TC_PUSH(c->graph->pool, &c->graph->inputs, input);
    }
    return TERCEL_OK;
}

/* ---- As written ------------------------------------------------------------------------------ */

static tc_status copy_node(const tc_copying *c, const tc_node *source) {
    tc_node *node = tc_node_create(c->graph, NULL, 0, source->output_count);
    TC_TRY_MEMORY(node);
    node->name = source->name;
    node->op_type = source->op_type;
    node->domain = source->domain;
    node->op = tc_find_op(c->graph->settings, node->domain, node->op_type); /* users' may differ */
    node->opset = source->opset;
    node->float32 = source->float32;
    node->notes = source->notes;
    node->capture_count = source->capture_count;
    node->attribute_count = source->attribute_count;
    tc_attribute *attributes;
    TC_NEW(attributes, c->graph->pool, source->attribute_count);
    node->attributes = attributes;
    for (size_t i = 0; i < source->attribute_count; i++) {
        attributes[i] = source->attributes[i];
        if (attributes[i].graph)
            TC_TRY(tc_graph_copy_to(c->graph->pool, c->graph->settings, attributes[i].graph,
                                    &attributes[i].graph));
    }
    for (size_t i = 0; i < node->output_count; i++) adopt(c, source->outputs[i], node->outputs[i]);
    tc_node_insert(c->graph, node, NULL);
    return copy_inputs(c, source, node);
}

tc_status tc_graph_copy_to(tc_pool *pool, const tc_settings *settings, const tc_graph *graph,
                           tc_graph **copy) {
    tc_copying c = {tc_graph_create(pool, settings, TC_AS_WRITTEN)};
    TC_TRY_MEMORY(c.graph);
    TC_NEW(c.copies, pool, graph->value_count);
    c.graph->name = graph->name;
    c.graph->notes = graph->notes;
    c.graph->capture_count = graph->capture_count;
    TC_TRY(copy_graph_inputs(&c, graph));
    TC_FOR_NODES (node, graph) TC_TRY(copy_node(&c, node));
    *copy = c.graph;
    return copy_inputs(&c, graph->sink, c.graph->sink);
}

tc_status tc_graph_copy(const tc_graph *graph, tc_graph **copy) {
    return tc_graph_copy_to(graph->pool, graph->settings, graph, copy);
}

static tc_status take_as_inputs(const tc_copying *c, const tc_node *node) {
    for (size_t i = 0; i < node->input_count; i++) {
        const tc_value *value = node->inputs[i];
        if (!value || value->constant || c->copies[value->id]) continue;
        tc_value *input;
        TC_TRY(tc_find_copy(c, value, &input));
        TC_PUSH(c->graph->pool, &c->graph->inputs, input);
    }
    return TERCEL_OK;
}

tc_status tc_graph_copy_part(tc_pool *pool, const tc_graph *graph, const tc_node *const *nodes,
                             size_t node_count, tc_value *const *outputs, size_t output_count,
                             tc_graph **copy) {
    tc_copying c = {tc_graph_create(pool, graph->settings, TC_AS_WRITTEN)};
    TC_TRY_MEMORY(c.graph);
    TC_NEW(c.copies, pool, graph->value_count);
    c.graph->name = graph->name;
    for (size_t i = 0; i < node_count; i++) {
        TC_TRY(take_as_inputs(&c, nodes[i]));
        TC_TRY(copy_node(&c, nodes[i]));
    }
    *copy = c.graph;
    const tc_node sink = {.inputs = (tc_value **)outputs, .input_count = output_count};
    return copy_inputs(&c, &sink, c.graph->sink);
}

/* ---- Shaped ---------------------------------------------------------------------------------- */

/* Every field but the links is the source's, so whatever a pass has noted on a node stays. */
static tc_status copy_shaped_node(const tc_copying *c, const tc_node *source) {
    tc_node *node = tc_node_create(c->graph, NULL, 0, source->output_count);
    TC_TRY_MEMORY(node);
    const tc_node place = *node;
    *node = *source;
    node->id = place.id;
    node->inputs = place.inputs;
    node->input_count = 0;
    node->input_uses = place.input_uses;
    node->outputs = place.outputs;
    for (size_t i = 0; i < node->output_count; i++) adopt(c, source->outputs[i], node->outputs[i]);
    tc_node_insert(c->graph, node, NULL);
    return copy_inputs(c, source, node);
}

tc_status tc_copy_shaped(tc_copying *c, tc_pool *scratch, const tc_graph *source) {
    TC_NEW(c->copies, scratch, source->value_count);
    TC_TRY(copy_graph_inputs(c, source));
    TC_FOR_NODES (node, source) TC_TRY(copy_shaped_node(c, node));
    return copy_inputs(c, source->sink, c->graph->sink);
}
