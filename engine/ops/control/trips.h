/* What operators with subgraphs share, above all what Loop and Scan keep from trip to trip. */
#pragma once

#include "engine/graph/attributes.h"

enum { TC_OP_CONTROL = TC_OP_DYNAMIC | TC_OP_NO_FOLD };

/* Reads a required subgraph, and checks that it takes `inputs` and gives at least `outputs`. */
tc_status tc_parse_subgraph(tc_parse *p, const char *name, size_t inputs, size_t outputs,
                            const tc_graph **graph);

/* Checks that the node's own inputs from `first` on are all there, and counts them. */
tc_status tc_count_given_inputs(const tc_node *node, size_t first, size_t *count);

tc_status tc_read_condition(const tc_tensor *tensor, bool *condition);

/* Fails if a node would make more trips than the limit. */
tc_status tc_check_trips(const tc_call *call, int64_t trips);

/* A body that is run repeatedly. Its `carried_count` outputs from `first_carried_output` on feed
 * its inputs from `first_carried_input` on; the outputs after them are stacked. */
typedef struct tc_body {
    const tc_graph *graph;
    size_t first_carried_input, first_carried_output, carried_count, stacked_count;
    const struct tc_declared_item *declared_items; /* of each stacked output */
} tc_body;

/* Fills in the last two fields from the others. */
tc_status tc_describe_stacked_outputs(tc_parse *p, tc_body *body);

/* One execution of a node. Everything is in the call's scratch, and only the stacks grow. */
typedef struct tc_trips {
    const tc_call *call;
    const tc_body *body;
    /* The body's. The caller sets the inputs before the first trip, and later those not carried. */
    tc_tensor *inputs, *outputs;
    tercel_allocator scratch;
    struct tc_carried *carried;
    struct tc_stack *stacks;
    bool has_dry_run; /* `outputs` hold its results, as there was no trip */
} tc_trips;

/* `trips` must stay where it is afterwards. */
tc_status tc_trips_start(tc_trips *trips, const tc_call *call, const tc_body *body);

/* Runs the body, carries its outputs over to its inputs, and stacks the rest at `position`.
 * Positions only rise, and those passed over hold zeros. */
tc_status tc_trips_step(tc_trips *trips, int64_t position);

/* Makes the node's output for stack `index`, with its first `count` items along a new axis. */
tc_status tc_trips_unstack(tc_trips *trips, size_t index, int64_t count, int64_t axis,
                           bool reversed);
