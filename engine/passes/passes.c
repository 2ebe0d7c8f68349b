/* Runs the lists of passes. */
#include "engine/passes/passes.h"

#include "engine/graph/order.h"
#include "engine/passes/needs.h"

#include <string.h>

typedef struct pass {
    const char *name;
    tc_pass *run;
    enum { ALWAYS, TUNED } when;
} pass;

#define PASS(name, function, when) {name, function, when},
static const pass load_passes[] = {
#include "engine/passes/load.def"
};
static const pass plan_passes[] = {
#include "engine/passes/plan.def"
};
#undef PASS

static bool is_wanted(const pass *p, const tc_graph *graph, const tc_traits *traits) {
    return (p->when == ALWAYS || traits->tuned) && !tc_is_disabled(graph->settings, p->name);
}

static tc_status run_checked(const pass *p, tc_graph *graph, const tc_traits *traits) {
    tc_status status = p->run(graph, traits);
#ifndef NDEBUG
    if (status == TERCEL_OK) status = tc_graph_check(graph);
#endif
    if (status == TERCEL_ERROR_INTERNAL) tc_message_prefix("pass '%s'", p->name);
    return status;
}

static tc_status run_with_subgraphs(const pass *p, tc_graph *graph, const tc_traits *traits) {
    TC_TRY(run_checked(p, graph, traits));
    TC_FOR_NODES (node, graph)
        for (size_t i = 0; i < node->attribute_count; i++)
            if (node->attributes[i].graph)
                TC_TRY(
                    tc_node_blame(node, run_with_subgraphs(p, node->attributes[i].graph, traits)));
    return TERCEL_OK;
}

tc_status tc_run_load_passes(tc_graph *graph, const tc_traits *traits) {
    for (const pass *p = load_passes; p < load_passes + TC_COUNT(load_passes); p++)
        if (is_wanted(p, graph, traits)) TC_TRY(run_with_subgraphs(p, graph, traits));
    return traits->tuned ? tc_find_needs(graph) : TERCEL_OK;
}

tc_status tc_run_plan_passes(tc_graph *graph, const tc_traits *traits) {
    TC_TRY(tc_remove_dead_nodes(graph, traits));
    for (const pass *p = plan_passes; p < plan_passes + TC_COUNT(plan_passes); p++) {
        if (!is_wanted(p, graph, traits)) continue;
        TC_TRY(run_checked(p, graph, traits));
        TC_TRY(tc_remove_dead_nodes(graph, traits));
    }
    return TERCEL_OK;
}

static const char *const optimizations[] = {
#define PASS(name, function, when) name,
#include "engine/passes/load.def"
#include "engine/passes/plan.def"
#undef PASS
    "winograd", "vnni", "views", "cuda-graphs", "compiled-fusions", "all"};

const char *tc_optimization_name(size_t index) {
    return index + 1 < TC_COUNT(optimizations) ? optimizations[index] : NULL; /* but for "all" */
}

static bool is_optimization(const char *name, size_t length) {
    for (size_t i = 0; i < TC_COUNT(optimizations); i++)
        if (strlen(optimizations[i]) == length && memcmp(optimizations[i], name, length) == 0)
            return true;
    return false;
}

tc_status tc_check_disabled(const tc_settings *settings) {
    for (const char *name = settings->disable; *(name += strspn(name, ", "));) {
        const size_t length = strcspn(name, ", ");
        if (!is_optimization(name, length)) {
            tc_message_set("cannot disable '%.*s'; the optimizations are", (int)length, name);
            for (size_t i = 0; i < TC_COUNT(optimizations); i++)
                tc_message_append("%s %s", i ? "," : "", optimizations[i]);
            return TERCEL_ERROR_ARGUMENT;
        }
        name += length;
    }
    return TERCEL_OK;
}
