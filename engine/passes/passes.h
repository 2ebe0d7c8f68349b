/* The passes. Each is a file of its own and a line in one of the lists under engine/api/lists,
 * which give their order. Builds with assertions check the graph after each, and blame the pass by
 * name. */
#pragma once

#include "engine/graph/catalog.h"
#include "engine/graph/device_traits.h"

typedef tc_status tc_pass_function(tc_graph *graph, const tc_device_traits *traits);

/* Opens a pass's definition, as in TC_PASS(tc_fold_pads, graph, traits) { ... } */
#define TC_PASS(function, graph, traits)                                                           \
    tc_pass_function function;                                                                     \
    tc_status function(tc_graph *(graph), const tc_device_traits *(traits)TC_UNUSED)

typedef struct tc_pass {
    const char *name;
    tc_pass_function *run;
    bool only_if_tuned; /* `ref` goes without it */
} tc_pass;

/* Others call this pass too. `traits` may be NULL. */
tc_pass_function tc_remove_dead_nodes;

/* Gives every node that matters, in subgraphs too, its operator; or lists all that have none. */
tc_status tc_bind_graph(tc_graph *graph);
/* Only ONNX's own operators, to learn whether their attributes are understood. */
tc_status tc_bind_standard_nodes(tc_graph *graph);

/* On a bound graph and its subgraphs, where only constants have types and shapes. */
tc_status tc_run_load_passes(tc_graph *graph, const tc_device_traits *traits);

/* On one shaped segment. */
tc_status tc_run_plan_passes(tc_graph *graph, const tc_device_traits *traits);

/* What `disable` can name, in the order in which they act. NULL past the end. */
const char *tc_optimization_name(const tc_settings *settings, size_t index);

/* Refuses names in the `disable` option that mean nothing. */
tc_status tc_check_disabled(const tc_settings *settings);
