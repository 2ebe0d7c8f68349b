/* A bound graph, cut into stages at load.
 *
 * A segment is a stage in which every shape follows from the shapes of its inputs, and from the
 * values of a few small ones, its keys. So it can be planned whole, and the plan reused. A new
 * segment begins wherever a shape depends on data computed in the run. The other kind of stage is
 * one node that finds its own shapes as it runs: control flow, for instance. */
#pragma once

#include "engine/graph/graph.h"

typedef struct tc_schedule tc_schedule;

typedef struct tc_stage_input {
    const tc_value *value;
    bool is_key;
} tc_stage_input;

typedef struct tc_stage {
    const tc_schedule *schedule;
    /* A segment: */
    TC_LIST(const tc_node *) nodes;
    TC_LIST(tc_stage_input) inputs;
    TC_LIST(const tc_value *) outputs;
    /* Or a dynamic node, with a schedule for each of its subgraphs in attribute order: */
    const tc_node *dynamic;
    TC_LIST(const tc_schedule *) subgraphs;
    /* Of either: the slots that no later stage reads, and that are not outputs of the graph. */
    TC_LIST(size_t) dead_slots;
} tc_stage;

struct tc_schedule {
    const tc_graph *graph;
    TC_LIST(tc_stage *) stages;
    bool *must_fold; /* by node: a shape in its segment depends on its result */
    /* Values that pass between stages, or in or out of the graph, each have a slot at run time. */
    TC_LIST(const tc_value *) slots;
    size_t *slot_of; /* by value, plus one; 0 for those with none */
};

/* In the graph's pool. */
tc_status tc_make_schedule(const tc_graph *graph, const tc_schedule **schedule);

static inline size_t tc_slot_index(const tc_schedule *schedule, const tc_value *value) {
    return schedule->slot_of[value->id] - 1;
}
