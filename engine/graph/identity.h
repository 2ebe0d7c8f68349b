/* What a shaped node with constant inputs computes, as a key for the model's cache. Nodes that give
 * the same digest with both functions have the same results. */
#pragma once

#include "engine/graph/graph.h"

/* False for parameters of an unknown form. */
bool tc_digest_params(const tc_node *node, tc_digest *digest);

/* Its operator, its inputs, and the types and shapes of its outputs. */
void tc_digest_operands(const tc_node *node, tc_digest *digest);
