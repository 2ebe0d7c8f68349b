/* What happens once for a model between binding its graph and its first plan. */
#pragma once

#include "engine/backend/devices.h"
#include "engine/graph/weight.h"
#include "engine/plan/schedule.h"

/* Runs the load passes, cuts the graph into stages, and takes over its weights. */
tc_status tc_optimize_model(tc_graph *graph, const tc_devices *devices,
                            const tc_schedule **schedule);

/* Folds, with the host's tuned kernels, what was too much work for the reference ones. */
tc_status tc_precompute(tc_graph *graph, tc_device *host);

/* Makes the constant matrices of a schedule weights, and releases those that nothing reads.
 * `sole_segment`, which may be NULL, is a segment that can have only one plan. */
tc_status tc_adopt_originals(const tc_schedule *schedule, const tc_stage *sole_segment,
                             tc_cache *cache);
