/* A bound graph, cut into stages at load.
 *
 * A segment is a stage in which every shape follows from the shapes of its inputs, and from the
 * values of a few small ones, its keys. So it can be planned whole, and the plan reused. A new
 * segment begins wherever a shape depends on data computed in the run. The other kind of stage is
 * one node that finds its own shapes as it runs: control flow, for instance.
 *
 * Where the stages are cut by counts, as of detections, a merged segment stands for several of
 * them. It is planned with bounded axes (engine/bounds), and they run only if that fails. */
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
    TC_LIST(tc_schedule *) subgraphs;
    /* Of either: the slots that no later stage reads, and that are not outputs of the graph. */
    TC_LIST(size_t) dead_slots;

    size_t index;                      /* in the schedule */
    size_t parts;                      /* the stages that it stands for: 1, unless it is merged */
    const struct tc_stage *first_part; /* of those */
    const struct tc_stage *wider;      /* a merged segment that begins here too, to be tried first */
} tc_stage;

struct tc_schedule {
    const tc_graph *graph;
    TC_LIST(tc_stage *) stages; /* in the order in which they run, and then the merged segments */
    size_t length;              /* without those */
    bool *must_fold;   /* by node: a shape in its segment depends on its result */
    bool *from_shapes; /* by node: computed from shapes and constants, so known while planning */
    /* Values that pass between stages, or in or out of the graph, each have a slot at run time. */
    TC_LIST(const tc_value *) slots;
    size_t *slot_of; /* by value, plus one; 0 for those with none */
};

/* In the graph's pool. */
tc_status tc_make_schedule(const tc_graph *graph, tc_schedule **schedule);

/* Adds the merged segments, for a tuned device. */
tc_status tc_merge_stages(tc_schedule *schedule);

static inline bool tc_is_merged(const tc_stage *stage) {
    return stage && stage->parts > 1;
}

/* Whether a run of the graph begins with it. */
static inline bool tc_is_first(const tc_stage *stage) {
    return stage->first_part->index == 0;
}

static inline size_t tc_slot_index(const tc_schedule *schedule, const tc_value *value) {
    return schedule->slot_of[value->id] - 1;
}
