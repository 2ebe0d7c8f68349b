/* Replaces the thresholds of NMS nodes in a graph as written. */
#pragma once

#include "engine/graph/graph.h"

/* One that is NULL stays as it is. */
typedef struct tc_thresholds {
    const float *score, *iou;
} tc_thresholds;

/* Whether the node is NonMaxSuppression or one of the NMS plugins. */
bool tc_is_nms(const tc_node *node);
/* In subgraphs too. */
bool tc_has_nms(const tc_graph *graph);

tc_status tc_set_thresholds(tc_graph *graph, tc_node *nms, tc_thresholds thresholds);

/* Of each NMS node whose result leads to no other, in subgraphs too. So the one that chooses a
 * two-stage detector's proposals keeps its own. A comparison that filters those nodes' scores
 * beforehand gets the score threshold too. */
tc_status tc_set_last_thresholds(tc_graph *graph, tc_thresholds thresholds);

/* The same with those of the graph's settings. */
tc_status tc_apply_threshold_options(tc_graph *graph);
