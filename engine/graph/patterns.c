/* Matches patterns against names, and pins the nodes that match to float32. */
#include "engine/graph/patterns.h"

#include "engine/graph/names.h"

#include <string.h>

static size_t mark_exact(const char *pattern, const tc_named_items *all) {
    size_t count = 0;
    for (tc_named_item *c = all->items; c < all->items + all->count; c++)
        if (strcmp(c->name, pattern) == 0) c->matched = true, count++;
    return count;
}

static size_t mark_alike(const char *pattern, const tc_named_items *all) {
    size_t count = 0;
    for (tc_named_item *c = all->items; c < all->items + all->count; c++)
        if (!c->exact_only && tc_name_matches(pattern, c->name)) c->matched = true, count++;
    return count;
}

tc_status tc_mark_matches(tercel_patterns patterns, const char *kind, const tc_named_items *all) {
    for (size_t i = 0; i < all->count; i++) all->items[i].matched = false;
    for (size_t p = 0; p < patterns.count; p++) {
        const char *pattern = patterns.items ? patterns.items[p] : NULL;
        if (!pattern) return TC_FAIL(TERCEL_ERROR_ARGUMENT, "the name of a %s is NULL", kind);
        if (all->count && (mark_exact(pattern, all) || mark_alike(pattern, all))) continue;
        tc_suggestions nearest = {pattern};
        for (size_t i = 0; i < all->count; i++) tc_suggest(&nearest, all->items[i].name);
        return tc_no_such_name(&nearest, kind);
    }
    return TERCEL_OK;
}

static tc_status list_nodes(const tc_graph *graph, tc_named_items *all) {
    TC_FOR_NODES (node, graph) {
        TC_PUSH(graph->pool, all, ((tc_named_item){tc_node_label(node), node}));
        for (size_t i = 0; i < node->attribute_count; i++)
            if (node->attributes[i].graph) TC_TRY(list_nodes(node->attributes[i].graph, all));
    }
    return TERCEL_OK;
}

tc_status tc_pin_nodes(tc_graph *graph) {
    const tercel_patterns patterns = {graph->settings->float32_nodes,
                                      graph->settings->float32_node_count};
    if (patterns.count == 0) return TERCEL_OK;
    tc_named_items all = {0};
    TC_TRY(list_nodes(graph, &all));
    TC_TRY_IN(tc_mark_matches(patterns, "node", &all), "cannot pin to float32");
    for (size_t i = 0; i < all.count; i++)
        if (all.items[i].matched) ((tc_node *)all.items[i].item)->float32 = true;
    return TERCEL_OK;
}
