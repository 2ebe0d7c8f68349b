/* What the two ways of laying out an arena share: for steps in a chain, and for branches. */
#pragma once

#include "engine/plan/planner.h"

static inline size_t tc_block_bytes(size_t bytes) {
    enum { BLOCK_ALIGNMENT = 256 };
    return (bytes + BLOCK_ALIGNMENT - 1) / BLOCK_ALIGNMENT * BLOCK_ALIGNMENT;
}

/* The value that owns this one's memory, and how far into it this one lies. */
const tc_value *tc_find_owner(const tc_planner *p, const tc_value *value, size_t *offset);

/* A step's operands are its inputs, its outputs, and the count of its live rows. */
static inline size_t tc_operand_count(const tc_node *node) {
    return node->input_count + node->output_count + (node->live.factor != 0);
}

/* The owner of an operand; NULL unless it belongs in an arena. */
const tc_value *tc_operand_in_arena(const tc_planner *p, const tc_node *node, size_t index);

/* Given the layout for a chain, lays out the device's arena anew for steps that run side by side,
 * and divides its launch groups into strands. Leaves the chain if branches take too much memory. */
tc_status tc_find_branches(tc_planner *p);
