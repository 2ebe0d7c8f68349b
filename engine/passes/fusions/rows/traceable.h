/* Which nodes are light enough for an island, and known to trace.c. */
#pragma once

#include "engine/graph/graph.h"

/* The most elements that one result of a reduction, a softmax or a norm may depend on. */
enum { TC_LONGEST_LINE = 128 };

bool tc_is_traceable(const tc_node *node);
