/* What later nodes need of a node's results, beyond their being close to the reference's.
 *
 * A fast path may round differently, since the error stays small. It does not stay small where a
 * step function such as Floor or Greater reads it, or where a flushed subnormal number reaches a
 * logarithm or a divisor. So the whole model is walked backwards once, at load, and each node is
 * marked. The builder hands the marks on to whatever replaces or absorbs the node. */
#pragma once

#include "engine/graph/graph.h"

/* The bits of tc_node.needs. */
enum {
    /* A step function reads the result, perhaps after more arithmetic. */
    TC_NEED_ROUNDING = 1 << 0,
    /* And the result may well lie right on the step, so it is computed as the model writes it. */
    TC_NEED_EXACT = 1 << 1,
    /* The result may be seen before any layer blurs it, as an output of the model is. */
    TC_NEED_VISIBLE = 1 << 2,
    /* This node or a later one can turn a subnormal number or a zero's sign into a large
     * error. */
    TC_NEED_SUBNORMALS = 1 << 3,
    /* A later divisor, root or logarithm can tell 0 from a rounding error, even beside an
     * epsilon. */
    TC_NEED_ZEROS = 1 << 4
};

/* Marks the nodes of a bound graph and of its subgraphs. */
tc_status tc_find_needs(tc_graph *graph);

/* Whether each element of the node's first output is one of its inputs' elements, or a constant. */
bool tc_only_selects(const tc_node *node);

/* Whether the CPU kernel of a planned node may flush subnormal numbers to zero. */
bool tc_may_flush(const tc_node *node);
