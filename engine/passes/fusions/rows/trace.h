/* Follows one element of each row backwards through an island, and writes down its program. */
#pragma once

#include "engine/graph/graph.h"
#include "engine/passes/fusions/rows/access.h"

enum { TC_MOST_SCALARS = 3072, TC_MEMO_BUCKETS = 1024 };

typedef struct tc_memo {
    const tc_value *value;
    tc_access access;
    int scalar, next; /* `next` and the buckets count from 1, and 0 ends a list */
} tc_memo;

typedef struct tc_tracer {
    const bool *absorbed; /* by node: those that are not have their outputs loaded */
    int64_t work;         /* counts the elements that have been followed */

    tc_shape rows;
    int scalar_count;
    tc_scalar scalars[TC_MOST_SCALARS];
    tc_value *sources[TC_MOST_SCALARS]; /* of loads, whose `input` is left for the caller to set */

    /* The first obstacle sticks, and makes the program worthless. */
    tc_obstacle obstacle;
    const tc_node *culprit;

    int depth, memo_count;
    int buckets[TC_MEMO_BUCKETS];
    tc_memo memos[TC_MOST_SCALARS];
} tc_tracer;

/* Starts an empty program for these rows. */
void tc_begin_trace(tc_tracer *t, const tc_shape *rows);

/* Gives the scalar that holds the value's element. */
int tc_trace(tc_tracer *t, tc_value *value, tc_access access);
