/* The phases of planning, in order, and the notes that they pass on. */
#pragma once

#include "engine/graph/excerpt.h"
#include "engine/passes/match.h"
#include "engine/plan/plan.h"

typedef struct tc_node_notes {
    const tc_kernel *kernel; /* NULL for the reference */
    tc_side side;
    bool needs_no_step;            /* its output is a view, or its inputs are views of its output */
    const tc_value *may_overwrite; /* as in tc_setup */
    size_t workspace_offset;
} tc_node_notes;

typedef struct tc_value_notes {
    tc_side side;
    /* It lies `offset` bytes into its parent if it has one, or else that far from its base. */
    const tc_value *parent;
    size_t offset, base;
    size_t round_bytes; /* if it holds only one round's rows; else 0 */
    bool external;      /* its base is an input's or an output's own */
} tc_value_notes;

typedef struct tc_planner {
    const tc_stage *segment; /* NULL for an excerpt on trial */
    const tc_devices *devices;
    tc_queue *const *queues;
    tc_plan *plan;
    tc_graph *graph;
    tc_pool scratch;
    const tc_node *culprit;
    struct tc_weight_store *weights; /* if the segment reads any */
    tc_node_notes *nodes;
    tc_value_notes *values;
    struct tc_name_set *misfits; /* as for tc_make_plan() */
    bool may_measure;            /* or else only contests that were held before count */
} tc_planner;

/* Gives the plan its input ports. Keys become constants. */
tc_status tc_copy_inputs(tc_planner *p, const tc_tensor *inputs);

/* Copies the segment into a shaped graph, folding all that the shapes and keys decide. */
tc_status tc_specialize(tc_planner *p, const tc_tensor *inputs);

/* The same for an excerpt, from the start: it leaves a plan that is placed, and has its views. The
 * caller sets `devices` and `queues`, and frees `scratch` and `plan`. */
tc_status tc_place_excerpt(tc_planner *p, const tc_excerpt *excerpt);

/* Runs the passes, with a referee for their offers, and then holds each node's contest. */
tc_status tc_optimize(tc_planner *p);

/* Chooses each node's kernel and side, and adds transfers between the sides. */
tc_status tc_place(tc_planner *p);

/* Lets reshapes, slices and concatenations share memory instead of copying. */
void tc_find_views(tc_planner *p);

/* How often the host has to wait for a download between the steps. */
size_t tc_count_waits(const tc_planner *p);

tc_status tc_prepare_steps(tc_planner *p);

tc_status tc_find_rounds(tc_planner *p);

/* Gives tensors and workspaces their places in the arenas, by lifetime, and finds which of
 * a discrete device's steps may run side by side. */
tc_status tc_lay_out_memory(tc_planner *p);

/* Sets the plan's `workload`. Its tensors have addresses, which need not be real. */
tc_status tc_count_workload(tc_plan *plan);

static inline bool tc_is_device_kernel(const tc_step *step) {
    return step->side == TC_DEVICE && step->kind == TC_STEP_KERNEL;
}

/* How many bytes further into a Concat's output its next input begins than this one. */
size_t tc_concat_advance(const tc_node *concat, const tc_tensor *part);

bool tc_is_transfer(const tc_node *node);
