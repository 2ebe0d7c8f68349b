/* Excerpts are small, so their lists are searched from end to end. */
#include "engine/graph/excerpt.h"

enum { MOST_NODES = 256 };

static size_t index_of(const tc_values *values, const tc_value *value) {
    size_t i = 0;
    while (i < values->count && values->items[i] != value) i++;
    return i;
}

static bool has_value(const tc_values *values, const tc_value *value) {
    return index_of(values, value) < values->count;
}

static bool has_node(const tc_excerpt *excerpt, const tc_node *node) {
    for (size_t i = 0; i < excerpt->nodes.count; i++)
        if (excerpt->nodes.items[i] == node) return true;
    return false;
}

typedef struct search {
    tc_pool *pool;
    tc_excerpt *excerpt;
    size_t first_id; /* a value that no such node makes is an input */
    size_t visited;
} search;

static tc_status visit(search *s, tc_value *value) {
    tc_excerpt *excerpt = s->excerpt;
    if (!value || value->constant || has_value(&excerpt->inputs, value)) return TERCEL_OK;
    tc_node *node = value->producer;
    if (has_node(excerpt, node)) return TERCEL_OK;
    if (!node || node->id < s->first_id || s->visited++ >= MOST_NODES) {
        TC_PUSH(s->pool, &excerpt->inputs, value);
        return TERCEL_OK;
    }
    for (size_t i = 0; i < node->input_count; i++) TC_TRY(visit(s, node->inputs[i]));
    TC_PUSH(s->pool, &excerpt->nodes, node);
    return TERCEL_OK;
}

tc_status tc_excerpt_find_new_nodes(tc_pool *pool, tc_excerpt *excerpt, size_t first_id) {
    search s = {.pool = pool, .excerpt = excerpt, .first_id = first_id};
    for (size_t i = 0; i < excerpt->outputs.count; i++)
        TC_TRY(visit(&s, excerpt->outputs.items[i]));
    return TERCEL_OK;
}

tc_status tc_excerpt_find_nodes(tc_pool *pool, tc_excerpt *excerpt, bool *closed) {
    const size_t given = excerpt->inputs.count;
    TC_TRY(tc_excerpt_find_new_nodes(pool, excerpt, 0));
    *closed = excerpt->inputs.count == given;
    return TERCEL_OK;
}

tc_status tc_excerpt_of_node(tc_pool *pool, tc_node *node, tc_excerpt *excerpt) {
    *excerpt = (tc_excerpt){0};
    TC_PUSH(pool, &excerpt->nodes, node);
    for (size_t i = 0; i < node->input_count; i++) {
        tc_value *input = node->inputs[i];
        if (input && !input->constant && !has_value(&excerpt->inputs, input))
            TC_PUSH(pool, &excerpt->inputs, input);
    }
    for (size_t i = 0; i < node->output_count; i++)
        TC_PUSH(pool, &excerpt->outputs, node->outputs[i]);
    return TERCEL_OK;
}

typedef struct copying {
    tc_graph *graph;
    tc_values originals, copies;
} copying;

static tc_status pair(copying *c, tc_value *original, tc_value *copy) {
    TC_TRY_MEMORY(copy);
    copy->name = original->name;
    copy->tensor = original->tensor;
    copy->weight = original->weight;
    copy->constant = original->constant;
    copy->model_owned = original->model_owned;
    TC_PUSH(c->graph->pool, &c->originals, original);
    TC_PUSH(c->graph->pool, &c->copies, copy);
    return TERCEL_OK;
}

/* A value that has no copy yet is an input or a constant. */
static tc_status find_copies(copying *c, tc_value *const *values, size_t count,
                             tc_value ***copies) {
    TC_NEW(*copies, c->graph->pool, count);
    for (size_t i = 0; i < count; i++) {
        if (!values[i]) continue;
        const size_t index = index_of(&c->originals, values[i]);
        if (index == c->originals.count) TC_TRY(pair(c, values[i], tc_value_create(c->graph, "")));
        (*copies)[i] = c->copies.items[index];
    }
    return TERCEL_OK;
}

static tc_status copy_node(copying *c, const tc_node *source) {
    tc_value **inputs;
    TC_TRY(find_copies(c, source->inputs, source->input_count, &inputs));
    tc_node *node = tc_node_clone(c->graph, source, inputs);
    TC_TRY_MEMORY(node);
    node->kernel = source->kernel;
    node->variant = source->variant;
    tc_node_insert(c->graph, node, NULL);
    for (size_t i = 0; i < node->output_count; i++)
        TC_TRY(pair(c, source->outputs[i], node->outputs[i]));
    return TERCEL_OK;
}

tc_status tc_excerpt_copy(const tc_excerpt *excerpt, tc_graph *graph) {
    copying c = {.graph = graph};
    tc_value **outputs;
    TC_TRY(find_copies(&c, excerpt->inputs.items, excerpt->inputs.count, &graph->inputs.items));
    graph->inputs.count = graph->inputs.capacity = excerpt->inputs.count;
    for (size_t i = 0; i < excerpt->nodes.count; i++)
        TC_TRY(copy_node(&c, excerpt->nodes.items[i]));
    TC_TRY(find_copies(&c, excerpt->outputs.items, excerpt->outputs.count, &outputs));
    return tc_node_set_inputs(graph, graph->sink, outputs, excerpt->outputs.count);
}
