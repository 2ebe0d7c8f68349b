/* Chooses tensors by the patterns that users give. */
#include "engine/graph/patterns.h"
#include "tools/accuracy/watch.h"

typedef struct selection {
    const tc_graph *graph;
    const tercel_watch *wish;
    tc_pool *pool;
    tc_named_items values, nodes, operators;
    bool *listed, *chosen; /* by value */
    bool *refused;         /* by node */
} selection;

static tc_status list_values(selection *s, tc_value *const *values, size_t count, bool exact_only) {
    for (size_t i = 0; i < count; i++) {
        tc_value *value = values[i];
        if (!value || !*value->name || s->listed[value->id]) continue;
        s->listed[value->id] = true;
        TC_PUSH(s->pool, &s->values,
                ((tc_named_item){value->name, value, exact_only || value->constant}));
    }
    return TERCEL_OK;
}

/* A model loads in spite of an unknown operator whose results nothing needs. */
static bool is_unknown_and_unused(const tc_node *node) {
    for (size_t i = 0; i < node->output_count; i++)
        if (node->outputs[i]->use_count) return false;
    return !node->op;
}

static tc_status list_candidates(selection *s) {
    const tc_graph *graph = s->graph;
    TC_TRY(list_values(s, graph->inputs.items, graph->inputs.count, false));
    TC_FOR_NODES (node, graph) {
        TC_TRY(list_values(s, node->inputs, node->input_count, false));
        TC_TRY(list_values(s, node->outputs, node->output_count, is_unknown_and_unused(node)));
        TC_PUSH(s->pool, &s->nodes, ((tc_named_item){tc_node_label(node), node}));
        TC_PUSH(s->pool, &s->operators, ((tc_named_item){node->op_type, node}));
    }
    return list_values(s, graph->sink->inputs, graph->sink->input_count, false);
}

/* Refuses the nodes that match, or else those that do not. */
static tc_status filter(const selection *s, tercel_patterns patterns, const char *kind,
                        const tc_named_items *all, bool matching) {
    if (patterns.count == 0) return TERCEL_OK;
    TC_TRY(tc_mark_matches(patterns, kind, all));
    for (size_t i = 0; i < all->count; i++)
        if (all->items[i].matched == matching)
            s->refused[((const tc_node *)all->items[i].item)->id] = true;
    return TERCEL_OK;
}

static bool is_chosen(const selection *s, const tc_named_item *c) {
    const tercel_watch *wish = s->wish;
    const tc_node *node = ((const tc_value *)c->item)->producer;
    if (wish->tensors.count ? !c->matched : !node || c->exact_only) return false;
    return node ? !s->refused[node->id] : !wish->operators.count && !wish->nodes.count;
}

static void choose_weights(const selection *s, const tc_node *node) {
    for (size_t i = 0; node && i < node->input_count; i++)
        if (node->inputs[i] && node->inputs[i]->constant) s->chosen[node->inputs[i]->id] = true;
}

static tc_status choose(selection *s) {
    const tercel_watch *wish = s->wish;
    TC_NEW(s->listed, s->pool, s->graph->value_count);
    TC_NEW(s->chosen, s->pool, s->graph->value_count);
    TC_NEW(s->refused, s->pool, s->graph->node_count);
    TC_TRY(list_candidates(s));
    TC_TRY(tc_mark_matches(wish->tensors, "tensor", &s->values));
    TC_TRY(filter(s, wish->operators, "operator", &s->operators, false));
    TC_TRY(filter(s, wish->nodes, "node", &s->nodes, false));
    TC_TRY(filter(s, wish->excluded_nodes, "node", &s->nodes, true));
    for (size_t i = 0; i < s->values.count; i++) {
        const tc_value *value = s->values.items[i].item;
        if (!is_chosen(s, &s->values.items[i])) continue;
        s->chosen[value->id] = true;
        if (wish->weights) choose_weights(s, value->producer);
    }
    return TERCEL_OK;
}

tc_status tc_choose_tensors(const tc_graph *graph, const tercel_watch *wish, tc_watch *watch) {
    selection s = {graph, wish, graph->pool};
    TC_TRY(choose(&s));
    *watch = (tc_watch){wish->show, wish->user};
    for (size_t i = 0; i < s.values.count; i++) {
        tc_value *value = s.values.items[i].item;
        const tc_node *node = value->producer;
        if (!s.chosen[value->id]) continue;
        const tercel_origin origin = {.name = value->name,
                                      .node = node ? tc_node_label(node) : "",
                                      .op = node ? node->op_type : "",
                                      .index = watch->tensors.count,
                                      .is_weight = value->constant};
        TC_PUSH(graph->pool, &watch->tensors, ((tc_watched){origin, value}));
    }
    const bool filtered = wish->operators.count || wish->nodes.count || wish->excluded_nodes.count;
    if (filtered && watch->tensors.count == 0)
        return TC_FAIL(TERCEL_ERROR_ARGUMENT, "the filters on operators and nodes leave no tensor");
    return TERCEL_OK;
}
