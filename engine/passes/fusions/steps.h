/* Which nodes will be steps rather than views. The planner decides that later, so these are
 * forecasts. */
#pragma once

#include "engine/graph/graph.h"

bool tc_is_step(const tc_node *node);

/* Of the parts of a Concat that their makers would write straight into place. `is_left_out` may be
 * NULL. */
size_t tc_bytes_in_place(const tc_node *concat, bool (*is_left_out)(const tc_node *maker));
