/* Translates a node, with the nodes before it that are not loaded, into the program for one element
 * of its output. */
#pragma once

#include "engine/graph/graph.h"
#include "engine/passes/fusions/formulas/places.h"

enum { TC_TRANSLATED_ELEMENTS = 256 };

/* What the pass has decided of a node. */
typedef struct tc_node_role {
    bool is_light;  /* formulas compute it */
    bool is_stored; /* its output goes to memory, for formulas of later stages to load */
    size_t stage;   /* nodes of one stage never wait for each other */
} tc_node_role;

/* Whether a formula of that stage loads the node's output, rather than compute it. */
static inline bool tc_is_loaded(const tc_node_role *role, size_t stage) {
    return !role->is_light || (role->is_stored && role->stage < stage);
}

typedef struct tc_translation {
    const tc_node_role *roles; /* by node; the caller sets it */

    tc_program_draft program; /* its loads number `inputs`, and its store has no operand yet */
    tc_value *inputs[TC_FORMULA_LENGTH];
    const tc_node *nodes[TC_TRANSLATED_ELEMENTS]; /* those that it computes, each once */
    size_t input_count, node_count;
    bool has_teams;
    int64_t repeats; /* instructions that loops run after their first trip */

    /* The rest is the translator's own. */
    size_t stage;
    int nesting;
    bool is_in_loop;
    struct tc_translated_element {
        const tc_value *value;
        tc_place place;
        tc_register result;
    } known[TC_TRANSLATED_ELEMENTS];
    int known_count;
} tc_translation;

/* False if the program would outgrow a limit. */
bool tc_translate(tc_translation *t, const tc_node *node);
