/* Runs the lists of passes. */
#include "engine/passes/passes.h"

#include "engine/graph/order.h"
#include "engine/passes/needs.h"

#include <string.h>

static bool is_wanted(const tc_pass *p, const tc_graph *graph, const tc_device_traits *traits) {
    return (!p->only_if_tuned || traits->tuned) && !tc_is_disabled(graph->settings, p->name);
}

static tc_status run_checked(const tc_pass *p, tc_graph *graph, const tc_device_traits *traits) {
    tc_status status = p->run(graph, traits);
#ifndef NDEBUG
    if (status == TERCEL_OK) status = tc_graph_check(graph);
#endif
    if (status == TERCEL_ERROR_INTERNAL) tc_message_prefix("pass '%s'", p->name);
    return status;
}

static tc_status run_with_subgraphs(const tc_pass *p, tc_graph *graph,
                                    const tc_device_traits *traits) {
    TC_TRY(run_checked(p, graph, traits));
    TC_FOR_NODES (node, graph)
        for (size_t i = 0; i < node->attribute_count; i++)
            if (node->attributes[i].graph)
                TC_TRY(
                    tc_node_blame(node, run_with_subgraphs(p, node->attributes[i].graph, traits)));
    return TERCEL_OK;
}

tc_status tc_run_load_passes(tc_graph *graph, const tc_device_traits *traits) {
    for (const tc_pass *p = tc_catalog_of(graph->settings)->load_passes; p->name; p++)
        if (is_wanted(p, graph, traits)) TC_TRY(run_with_subgraphs(p, graph, traits));
    return traits->tuned ? tc_find_needs(graph) : TERCEL_OK;
}

tc_status tc_run_plan_passes(tc_graph *graph, const tc_device_traits *traits) {
    TC_TRY(tc_remove_dead_nodes(graph, traits));
    for (const tc_pass *p = tc_catalog_of(graph->settings)->plan_passes; p->name; p++) {
        if (!is_wanted(p, graph, traits)) continue;
        TC_TRY(run_checked(p, graph, traits));
        TC_TRY(tc_remove_dead_nodes(graph, traits));
    }
    return TERCEL_OK;
}

const char *tc_optimization_name(const tc_settings *settings, size_t index) {
    static const char *const besides_passes[] = {
        "bounded-axes", "untouched-padding", "winograd",
        "vnni",         "dotprod",           "i8mm",
        "views",        "cuda-graphs",       "branches",
        "early-starts", "zero-copy",         "tuning",
        "tuning-cache", "library-kernels",   "compiled-fusions"};
    const tc_catalog *catalog = tc_catalog_of(settings);
    const tc_pass *const lists[] = {catalog->load_passes, catalog->plan_passes};
    for (size_t i = 0; i < TC_COUNT(lists); i++)
        for (const tc_pass *p = lists[i]; p->name; p++)
            if (index-- == 0) return p->name;
    return index < TC_COUNT(besides_passes) ? besides_passes[index] : NULL;
}

static bool is_word(const char *word, const char *text, size_t length) {
    return strlen(word) == length && memcmp(word, text, length) == 0;
}

static bool is_optimization(const tc_settings *settings, const char *text, size_t length) {
    const char *name;
    for (size_t i = 0; (name = tc_optimization_name(settings, i)); i++)
        if (is_word(name, text, length)) return true;
    return is_word("all", text, length);
}

tc_status tc_check_disabled(const tc_settings *settings) {
    for (const char *name = settings->disable; *(name += strspn(name, ", "));) {
        const size_t length = strcspn(name, ", ");
        if (!is_optimization(settings, name, length)) {
            tc_message_set("cannot disable '%.*s'; the optimizations are", (int)length, name);
            for (size_t i = 0; tc_optimization_name(settings, i); i++)
                tc_message_append(" %s,", tc_optimization_name(settings, i));
            tc_message_append(" all");
            return TERCEL_ERROR_ARGUMENT;
        }
        name += length;
    }
    return TERCEL_OK;
}
