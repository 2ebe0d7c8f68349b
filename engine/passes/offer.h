/* Fusions that must earn their place. A pass builds the fused node beside the nodes that it would
 * replace, and the device's tuner decides between them:
 *
 *     tc_offer offer = tc_begin_offer(graph, last_part, traits);
 *     tc_value *fused = TC_EMIT(&offer.b, TC_PRIM_Attention, &params, q, k, v);
 *     return tc_submit_offer(&offer, last_part->outputs, &fused, 1);
 *
 * Exactly one of the new nodes has kernels that are all on trial. Others, such as reshapes and
 * slices, may lie around it. A device with no tc_device_traits.referee takes every offer, so a pass
 * makes it only those that it has a kernel for. */
#pragma once

#include "engine/graph/builder.h"
#include "engine/graph/device_traits.h"
#include "engine/graph/excerpt.h"

/* The two excerpts have the same inputs. If the fused one wins, its node is given a kernel. */
typedef struct tc_referee {
    tc_status (*judge)(struct tc_referee *referee, const tc_excerpt *parts, const tc_excerpt *fused,
                       bool *wins);
} tc_referee;

typedef struct tc_offer {
    tc_builder b;
    tc_referee *referee;
    size_t first_id; /* of the new nodes */
    bool taken;
} tc_offer;

/* New nodes go before `node`, and take its name. */
tc_offer tc_begin_offer(tc_graph *graph, tc_node *node, const tc_device_traits *traits);

/* Either each of `fused` takes over from its counterpart in `old`, or the new nodes go again. What
 * is left unused goes too. The old values must follow from what the new nodes read. */
tc_status tc_submit_offer(tc_offer *offer, tc_value *const *old, tc_value *const *fused,
                          size_t count);
