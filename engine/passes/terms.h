/* Elementwise programs that a kernel can run in one register: ((a * b) + c) / d and the like. */
#pragma once

#include "engine/graph/graph.h"
#include "engine/graph/primitives/primitives.h"

/* The first term has TC_COPY, and each other one combines the result so far with its value. */
typedef struct tc_term {
    tc_opcode code; /* TC_ADD, TC_SUBTRACT, TC_MULTIPLY or TC_DIVIDE */
    tc_value *value;
} tc_term;

typedef struct tc_terms {
    int count;
    tc_term items[TC_PROGRAM_LENGTH + 1];
} tc_terms;

/* Whether such a program makes `value` from floats. If the first two terms may change places, the
 * larger comes first. */
bool tc_match_terms(const tc_value *value, tc_terms *terms);
