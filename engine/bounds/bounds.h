/* Bounded axes: how a plan takes in the nodes whose shapes depend on data.
 *
 * The planner copies each node of a merged segment through tc_carry_node(). A value gets the shape
 * that it has at most, and beside it the sizes that it really has. Its live elements lie at the
 * start of each axis. The rest is padding and may hold anything, so whatever mixes rows, or could
 * fail on one, first has TC_PRIM_Bound put a harmless number there.
 *
 * What comes out is an ordinary shaped graph. Where a node cannot carry a bound, the result is
 * TERCEL_ERROR_UNSUPPORTED, and the segments run one by one instead. */
#pragma once

#include "engine/bounds/sizes.h"

typedef struct tc_bounded {
    tc_value *value;
    tc_size **extents;  /* by axis; NULL if they are all fixed */
    tc_size **elements; /* of a few integers that follow from such sizes; otherwise NULL */
} tc_bounded;

/* The lengths of a Concat's inputs, and where their live rows lie when they are joined whole. */
typedef struct tc_joining {
    tc_size **lengths;
    size_t count;
    tc_value *places;
} tc_joining;

typedef struct tc_bounds {
    tc_builder b; /* set up for the node at hand */
    tc_sizes sizes;
    size_t most_bytes;       /* that one padded tensor may take of the memory limit */
    size_t largest_ordinary; /* bytes of the largest computed tensor that has no padding */
    /* In a branch that is computed whether it is taken or not: 1 if it is taken, and 0 if not. */
    tc_size *guard;
    TC_LIST(tc_joining) joinings;
    /* Copies the nodes of a subgraph that has no inputs of its own, and gives its first outputs. */
    tc_status (*copy_branch)(struct tc_bounds *bounds, const tc_graph *branch,
                             tc_bounded *const *captured, tc_bounded *outputs, size_t output_count);
} tc_bounds;

/* `inputs` has NULL where the node has. */
tc_status tc_carry_node(tc_bounds *bounds, const tc_node *source, tc_bounded *const *inputs,
                        tc_bounded *outputs);

/* Gives a value of the same shape, at whose start the live elements lie densely. */
tc_value *tc_emit_dense(tc_bounds *bounds, const tc_bounded *x);
