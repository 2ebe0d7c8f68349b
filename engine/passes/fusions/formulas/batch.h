/* The formulas that share a launch, and the node that they become. */
#pragma once

#include "engine/passes/fusions/formulas/translate.h"

/* Start one as {0}. */
typedef struct tc_formula_batch {
    TC_LIST(tc_formula) formulas;
    TC_LIST(tc_value *) inputs, outputs;
    /* Of the nodes that it computes: */
    const tc_node *step; /* one that would be a step */
    bool has_more_steps, is_typed, float32;
    unsigned needs;
} tc_formula_batch;

bool tc_batch_has_room(const tc_formula_batch *batch, const tc_translation *t);

/* Adds the translation of `node`. */
tc_status tc_add_to_batch(tc_pool *scratch, tc_formula_batch *batch, const tc_translation *t,
                          const tc_node *node);

/* Whether it saves a launch. Nodes that are all plain are left to `fuse-rows`, which measures. */
bool tc_batch_pays(const tc_formula_batch *batch);

/* Adds its node, before the maker of its last output, and gives that node's outputs. The graph must
 * be sorted afterwards. */
tc_status tc_emit_batch(tc_graph *graph, const tc_formula_batch *batch, tc_value **outputs);
