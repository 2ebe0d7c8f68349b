/* The types and shapes that a subgraph would give, for a Loop or Scan that makes no trip. */
#pragma once

#include "engine/graph/op.h"

/* `body` is the call's only subgraph, and `inputs` need no data. An axis whose size depends on an
 * empty axis or on data gets 0, and an output that cannot be told gets TERCEL_UNDEFINED. */
tc_status tc_dry_run(const tc_call *call, const tc_graph *body, const tc_tensor *inputs,
                     tc_tensor *outputs);
