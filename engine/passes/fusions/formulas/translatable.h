/* What the pass asks of a single node. */
#pragma once

#include "engine/graph/graph.h"

enum { TC_TRANSLATED_PARTS = 16 }; /* of a Concat */

/* Whether a formula can compute an element of the node's one output. */
bool tc_is_translatable(const tc_node *node);

/* The rest is for translatable nodes. */

/* Whether it only moves floats or computes in them, as the vectorized kernels do. */
bool tc_is_plain(const tc_node *node);

/* Whether some data would make it report a fault. */
bool tc_may_fault(const tc_node *node);

/* Whether computing all of its output takes every element of that input, padding aside. */
bool tc_reads_all_of(const tc_node *node, size_t input);
