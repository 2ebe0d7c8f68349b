/* Counts a model's nodes by operator. */
#include "engine/graph/census.h"

#include <stdlib.h>
#include <string.h>

typedef struct counting {
    tc_pool *pool;
    tc_census *census;
    tc_names domains; /* each a tc_names of tercel_operator_use, by type */
} counting;

static tc_status count_node(counting *c, const tc_node *node) {
    tc_names *types = tc_names_find(&c->domains, node->domain);
    if (!types) {
        TC_NEW(types, c->pool, 1);
        TC_TRY(tc_names_set(&c->domains, c->pool, node->domain, types));
    }
    tercel_operator_use *use = tc_names_find(types, node->op_type);
    if (!use) {
        TC_NEW(use, c->pool, 1);
        const bool supported = node->op != NULL;
        *use = (tercel_operator_use){.domain = node->domain,
                                     .name = node->op_type,
                                     .opset = node->opset,
                                     .supported = supported};
        TC_TRY(tc_names_set(types, c->pool, node->op_type, use));
        TC_PUSH(c->pool, &c->census->operators, use);
    }
    use->count++;
    c->census->node_count++;
    return TERCEL_OK;
}

static tc_status count_graph(counting *c, const tc_graph *graph) {
    TC_FOR_NODES (node, graph) {
        TC_TRY(count_node(c, node));
        for (size_t i = 0; i < node->input_count; i++) {
            const tc_value *input = node->inputs[i];
            if (input && input->constant && input->uses == &node->input_uses[i])
                c->census->weight_bytes += tc_bytes(&input->tensor);
        }
        for (size_t i = 0; i < node->attribute_count; i++)
            if (node->attributes[i].graph) TC_TRY(count_graph(c, node->attributes[i].graph));
    }
    return TERCEL_OK;
}

static int most_used_first(const void *left, const void *right) {
    const tercel_operator_use *a = *(tercel_operator_use *const *)left;
    const tercel_operator_use *b = *(tercel_operator_use *const *)right;
    if (a->count != b->count) return a->count > b->count ? -1 : 1;
    const int by_name = strcmp(a->name, b->name);
    return by_name ? by_name : strcmp(a->domain, b->domain);
}

tc_status tc_take_census(const tc_graph *graph, tc_pool *pool, tc_census *census) {
    *census = (tc_census){0};
    TC_TRY(count_graph(&(counting){.pool = pool, .census = census}, graph));
    if (census->operators.count)
        qsort(census->operators.items, census->operators.count, sizeof(void *), most_used_first);
    return TERCEL_OK;
}
