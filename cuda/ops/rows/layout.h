/* Turns a node's sections into a launch: their transfers, their tiles and their blocks. */
#pragma once

#include "cuda/ops/rows/schedule.h"
#include "engine/graph/graph.h"

/* Where a transfer's data begins. */
typedef struct tc_rows_origin {
    int operand; /* an input or an output of the node */
    int64_t bytes;
} tc_rows_origin;

typedef struct tc_rows_layout {
    bool fits;                   /* the kernel's limits; if not, the rest means nothing */
    tc_rows_arguments arguments; /* without addresses */
    tc_rows_origin origins[TC_ROWS_TRANSFERS];
    int section_count;
    uint32_t blocks, program_words;
    size_t shared_bytes;
} tc_rows_layout;

typedef struct tc_rows_request {
    const tc_node *node;
    const tc_rows_schedule *schedules;
    int tile_quads;    /* of floats, that a block is to load and store */
    int fewest_blocks; /* tiles are made smaller to get so many */
    /* Pitches are not known until the plan is. What fits with this, fits with any. */
    bool assumes_worst_pitches;
} tc_rows_request;

void tc_lay_out_rows(const tc_rows_request *request, tc_rows_layout *layout);
