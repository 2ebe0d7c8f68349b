/* Applying a bound node's shape rule and reference kernel to the values of its graph. */
#pragma once

#include "engine/graph/op.h"

/* A call on the tensors of the node's own values. Its arrays, scratch and payload use `pool`. */
tc_status tc_node_call(const tc_graph *graph, const tc_node *node, tc_pool *pool, tc_call *call);

/* The reference kernel, on outputs that already have memory unless the operator is
 * dynamic. */
tc_status tc_call_reference(const tc_call *call);

bool tc_has_reference(const tc_op *op);
bool tc_outputs_are_empty(const tc_call *call);

/* Whether the operator can be folded and the inputs that it reads are constant. */
bool tc_node_is_foldable(const tc_node *node);

/* Whether results of `produced` bytes are too large to be folded. They are held against the largest
 * input: against the inputs' sum, a row of Concat nodes could double without end. */
static inline bool tc_outgrows(size_t produced, size_t largest_input, const tercel_limits *limits) {
    return produced > largest_input && produced - largest_input > limits->folded_bytes;
}

/* Roughly the operations that an inferred call takes. */
double tc_call_work(const tc_call *call);

/* Infers the node's outputs and, if it is foldable, turns them into constants and sets `folded`;
 * the caller then discards the node. Unless `must_fold`, a node is left alone if it grows past the
 * limit, or would take the reference kernel long. Its inputs must all be shaped. */
tc_status tc_node_evaluate(tc_graph *graph, tc_node *node, bool must_fold, bool *folded);

/* Whether it reads only constants, and gives the same result every time. */
bool tc_is_constant_node(const tc_node *node);
