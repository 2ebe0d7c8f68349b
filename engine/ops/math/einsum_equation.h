/* Einsum's equation, resolved against the shapes of its operands. */
#pragma once

#include "engine/graph/op.h"

/* Labels are numbers: first the axes that an ellipsis can stand for, then A to Z, then a to z. That
 * is also their order in an output that the equation leaves implicit. */
enum { TC_EINSUM_LABELS = TC_MAX_RANK + 2 * 26 };

typedef struct tc_subscripts {
    int count;
    int labels[TC_MAX_RANK];
} tc_subscripts;

typedef struct tc_equation {
    tc_subscripts *inputs, output;
    int64_t sizes[TC_EINSUM_LABELS]; /* an operand's axis has this size, or 1 to broadcast */
} tc_equation;

/* `text` has no spaces. */
tc_status tc_resolve_equation(tc_pool *pool, const char *text, const tc_site *site,
                              tc_equation *equation);
