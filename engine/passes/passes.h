/* The passes. Each is a file of its own and a line in load.def or plan.def, which give their order.
 * Builds with assertions check the graph after each, and blame the pass by name. */
#ifndef TERCEL_ENGINE_PASSES_PASSES_H
#define TERCEL_ENGINE_PASSES_PASSES_H

#include "engine/backend/backend.h"

typedef tc_status tc_pass(tc_graph *graph, const tc_traits *traits);

#define PASS(name, function, when) tc_pass function;
#include "engine/passes/load.def"
#include "engine/passes/plan.def"
#undef PASS

/* Gives every node that matters, in subgraphs too, its operator; or lists all that have none. */
tc_status tc_bind_graph(tc_graph *graph);
/* Only ONNX's own operators, to learn whether their attributes are understood. */
tc_status tc_bind_standard_nodes(tc_graph *graph);

/* On a bound graph and its subgraphs, where only constants have types and shapes. */
tc_status tc_run_load_passes(tc_graph *graph, const tc_traits *traits);

/* On one shaped segment. */
tc_status tc_run_plan_passes(tc_graph *graph, const tc_traits *traits);

/* What `disable` can name, in the order in which they act. NULL past the end. */
const char *tc_optimization_name(size_t index);

/* Refuses names in the `disable` option that mean nothing. */
tc_status tc_check_disabled(const tc_settings *settings);

#endif
