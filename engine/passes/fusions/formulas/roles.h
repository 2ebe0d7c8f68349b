/* Decides which nodes formulas compute, which of their outputs go to memory, and in what stages.
 *
 * A node's stage is the first in which all that it loads is there. Whatever light nodes lie between
 * those loads and a stored output are computed anew for that output. */
#pragma once

#include "engine/passes/fusions/formulas/translate.h"

/* `roles` is by node, and comes in as zeros. */
tc_status tc_assign_roles(tc_pool *scratch, const tc_graph *graph, tc_translation *t,
                          tc_node_role *roles);

/* For a node that keeps a kernel of its own. */
void tc_store_inputs(tc_node_role *roles, const tc_node *node);

/* Whether a formula may write the node's output. Otherwise it only computes parts of it. */
bool tc_is_small(const tc_node *node);

/* Translates the node, and says whether that is likely to be faster than the steps it replaces. */
bool tc_translate_with_gain(tc_translation *t, const tc_node *node);
