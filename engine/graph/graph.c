/* Making and relinking nodes and values. */
#include "engine/graph/graph.h"

#include "engine/graph/op.h"
#include "engine/graph/weight.h"

#include <string.h>

tc_graph *tc_graph_create(tc_pool *pool, const tc_settings *settings, tc_graph_form form) {
    tc_graph *graph = tc_pool_zeroed(pool, 1, sizeof *graph);
    if (!graph) return NULL;
    *graph = (tc_graph){.name = "", .form = form, .pool = pool, .settings = settings};
    graph->sink = tc_node_create(graph, NULL, 0, 0);
    return graph->sink ? graph : NULL;
}

tc_value *tc_value_create(tc_graph *graph, const char *name) {
    tc_value *value = tc_pool_uninitialized(graph->pool, 1, sizeof *value);
    if (value) *value = (tc_value){.name = name, .id = graph->value_count++};
    return value;
}

tc_value *tc_constant_create(tc_graph *graph, const tc_tensor *tensor) {
    tc_value *value = tc_value_create(graph, "");
    if (!value) return NULL;
    value->tensor = *tensor;
    value->constant = true;
    return value;
}

tc_node *tc_node_create(tc_graph *graph, tc_value *const *inputs, size_t input_count,
                        size_t output_count) {
    tc_node *node = tc_pool_uninitialized(graph->pool, 1, sizeof *node);
    if (!node) return NULL;
    *node = (tc_node){.name = "", .op_type = "", .domain = "", .id = graph->node_count++};
    node->output_count = output_count;
    node->outputs = tc_pool_zeroed(graph->pool, output_count, sizeof *node->outputs);
    if (!node->outputs) return NULL;
    for (size_t i = 0; i < output_count; i++) {
        node->outputs[i] = tc_value_create(graph, "");
        if (!node->outputs[i]) return NULL;
        node->outputs[i]->producer = node;
    }
    return tc_node_set_inputs(graph, node, inputs, input_count) == TERCEL_OK ? node : NULL;
}

tc_node *tc_node_clone(tc_graph *graph, const tc_node *source, tc_value *const *inputs) {
    tc_node *node = tc_node_create(graph, inputs, source->input_count, source->output_count);
    if (!node) return NULL;
    node->name = tc_node_label(source);
    node->op_type = source->op_type;
    node->op = source->op;
    node->params = source->params;
    node->float32 = source->float32;
    return node;
}

void tc_node_insert(tc_graph *graph, tc_node *node, tc_node *before) {
    node->removed = false;
    node->next = before;
    node->previous = before ? before->previous : graph->last;
    *(node->previous ? &node->previous->next : &graph->first) = node;
    *(before ? &before->previous : &graph->last) = node;
}

void tc_node_remove(tc_graph *graph, tc_node *node) {
    for (size_t i = 0; i < node->input_count; i++) tc_node_set_input(node, i, NULL);
    *(node->previous ? &node->previous->next : &graph->first) = node->next;
    *(node->next ? &node->next->previous : &graph->last) = node->previous;
    node->removed = true;
}

void tc_node_set_input(tc_node *node, size_t index, tc_value *value) {
    tc_use *use = &node->input_uses[index];
    if (node->inputs[index]) {
        *use->previous = use->next;
        if (use->next) use->next->previous = use->previous;
        node->inputs[index]->use_count--;
    }
    node->inputs[index] = value;
    if (!value) return;
    *use = (tc_use){.node = node, .index = index, .next = value->uses, .previous = &value->uses};
    if (value->uses) value->uses->previous = &use->next;
    value->uses = use;
    value->use_count++;
}

tc_status tc_node_set_inputs(tc_graph *graph, tc_node *node, tc_value *const *inputs,
                             size_t count) {
    tc_node old = *node, fresh = {0};
    TC_NEW(fresh.inputs, graph->pool, count);
    TC_NEW(fresh.input_uses, graph->pool, count);
    node->inputs = fresh.inputs;
    node->input_uses = fresh.input_uses;
    node->input_count = count;
    /* In this order, because `inputs` may be the node's old array. */
    for (size_t i = 0; i < count; i++) tc_node_set_input(node, i, inputs[i]);
    for (size_t i = 0; i < old.input_count; i++) tc_node_set_input(&old, i, NULL);
    return TERCEL_OK;
}

void tc_value_replace(tc_value *old, tc_value *replacement) {
    while (old != replacement && old->uses)
        tc_node_set_input(old->uses->node, old->uses->index, replacement);
}

tc_node *tc_sole_consumer(const tc_value *value) {
    return value->use_count == 1 && value->uses->node->output_count ? value->uses->node : NULL;
}

bool tc_is_output(const tc_graph *graph, const tc_value *value) {
    TC_FOR_USES (use, value)
        if (use->node == graph->sink) return true;
    return false;
}

tc_op_id tc_op_of(const tc_node *node) {
    return node && node->op ? node->op->id : TC_OP_UNLISTED;
}

bool tc_node_has_trait(const tc_node *node, unsigned traits) {
    return node && node->op && (node->op->traits & traits);
}

bool tc_node_is_any(const tc_node *node, const tc_op_id *ops) {
    while (*ops != TC_OP_UNLISTED && !tc_node_is(node, *ops)) ops++;
    return *ops != TC_OP_UNLISTED;
}

const tc_attribute *tc_node_attribute(const tc_node *node, const char *name) {
    for (size_t i = 0; i < node->attribute_count; i++)
        if (strcmp(node->attributes[i].name, name) == 0) return &node->attributes[i];
    return NULL;
}

const char *tc_node_label(const tc_node *node) {
    return *node->name || !node->output_count ? node->name : node->outputs[0]->name;
}

void tc_digest_add_constant(tc_digest *digest, const tc_value *constant) {
    if (!constant) {
        TC_DIGEST_INTEGERS(digest, 0);
        return;
    }
    const tc_tensor *tensor = &constant->tensor;
    TC_DIGEST_INTEGERS(digest, tensor->type, constant->weight != NULL, constant->model_owned);
    tc_digest_add(digest, tensor->shape.dims, (size_t)tensor->shape.rank * sizeof(int64_t));
    if (constant->weight)
        tc_digest_add(digest, &constant->weight->identity, sizeof(tc_digest));
    else if (constant->model_owned)
        TC_DIGEST_INTEGERS(digest, (intptr_t)tensor->data);
    else
        tc_digest_add(digest, tensor->data, tc_bytes(tensor));
}
