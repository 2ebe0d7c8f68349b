/* Range checks: nodes that find, while a graph runs in float32, whether the operands of another
 * node would fit float16. If they would not, they add that node's name to a set. */
#pragma once

#include "engine/graph/builder.h"
#include "engine/passes/name_set.h"

/* Half of float16's largest number. So the sum of two that fit does not overflow, and neither does
 * an activation that is somewhat larger in the next run. */
#define TC_COMFORTABLE_HALF 32752.0F

typedef struct tc_range_checks {
    tc_graph *graph;
    tc_name_set *misfits;
    size_t old_values;
    tc_value **magnitudes;       /* by value, for those that were there before */
    TC_LIST(tc_value *) outputs; /* the graph's, and then the checks' */
} tc_range_checks;

tc_status tc_begin_range_checks(tc_graph *graph, tc_name_set *misfits, tc_range_checks *checks);

/* `b` is placed after the node, and has its name. The operands are float32, and are overwritten. */
tc_status tc_add_range_check(tc_range_checks *checks, tc_builder *b, tc_value **operands,
                             size_t count);

/* Gives the graph more outputs, which only keep the checks from being dropped as dead. */
tc_status tc_end_range_checks(const tc_range_checks *checks);

bool tc_is_range_check(const tc_node *node);
