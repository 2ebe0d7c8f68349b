/* Divides an island's outputs into sections whose rows pass through all of its nodes. */
#pragma once

#include "engine/passes/fusions/rows/trace.h"

typedef struct tc_rows_input {
    tc_value *value;
    bool must_be_dense;
} tc_rows_input;

/* A TC_PRIM_Rows in the making. Start one with its pool and its tracer. */
typedef struct tc_rows_draft {
    tc_pool *pool;
    tc_tracer *tracer;
    tc_rows_params params;
    TC_LIST(tc_rows_input) inputs;
    const tc_node *culprit; /* a node that no division gets past, which spoils the draft */
} tc_rows_draft;

tc_status tc_draft_output(tc_rows_draft *draft, int output, tc_value *value);

/* Gives the value's place among the inputs, and adds it if it is new. */
tc_status tc_draft_input(tc_rows_draft *draft, tc_value *value, int *input);
