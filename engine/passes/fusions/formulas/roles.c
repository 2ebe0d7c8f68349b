/* A walk backwards finds what other nodes need in memory. A walk forwards then lets each node take
 * in its inputs, and has the costliest of them stored until its program is short enough. */
#include "engine/passes/fusions/formulas/roles.h"

#include "engine/passes/fusions/formulas/translatable.h"
#include "engine/passes/fusions/steps.h"
#include "engine/passes/match.h"

/* What a launch is taken to cost, in interpreted instructions: those of one thread in a row, and
 * those of all threads together. These are estimates: 60 ns for an instruction, half a million of
 * them in a microsecond on a large card, and 2 us for a small kernel. */
enum { LENGTH_OF_A_LAUNCH = 32, WORK_OF_A_LAUNCH = 1 << 20 };

enum { MOST_ELEMENTS = 1 << 18, MOST_PLAIN_ELEMENTS = 1 << 15 };

typedef struct node_notes {
    bool is_computed_whole; /* so that any fault in it is found */
    bool is_shared;         /* so many read it that they should not each compute it */
    int64_t length;
} node_notes;

typedef struct survey {
    tc_translation *translation;
    tc_node_role *roles;
    node_notes *notes;
} survey;

static const tc_node *maker_of(const tc_node *node, size_t input) {
    return node->inputs[input] ? tc_before_reshapes(node->inputs[input])->producer : NULL;
}

void tc_store_inputs(tc_node_role *roles, const tc_node *node) {
    for (size_t i = 0; i < node->input_count; i++)
        if (maker_of(node, i)) roles[maker_of(node, i)->id].is_stored = true;
}

bool tc_is_small(const tc_node *node) {
    return tc_count(&node->outputs[0]->tensor) <=
           (tc_is_plain(node) ? MOST_PLAIN_ELEMENTS : MOST_ELEMENTS);
}

/* ---- Costs ----------------------------------------------------------------------------------- */

/* All branches count, since a warp may take them all. */
static int64_t length_of(const tc_translation *t) {
    return t->program.length + t->repeats;
}

static int64_t work_of(const tc_translation *t, int64_t elements) {
    return length_of(t) * elements * (t->has_teams ? TC_FORMULA_TEAM : 1);
}

/* Beyond once each, if every reader computes those that it takes. */
static int64_t elements_recomputed(const tc_node *node) {
    const int64_t whole = tc_count(&node->outputs[0]->tensor);
    int64_t taken = 0;
    TC_FOR_USES (use, node->outputs[0])
        taken += use->node->output_count ? TC_MIN(tc_count(&use->node->outputs[0]->tensor), whole)
                                         : whole;
    return taken - whole;
}

bool tc_translate_with_gain(tc_translation *t, const tc_node *node) {
    if (!tc_translate(t, node)) return false;
    int64_t steps = 0;
    for (size_t i = 0; i < t->node_count; i++) steps += tc_is_step(t->nodes[i]);
    steps = TC_MAX(steps, 1);
    const int64_t work = work_of(t, tc_count(&node->outputs[0]->tensor));
    return length_of(t) <= (steps + 1) * LENGTH_OF_A_LAUNCH &&
           (!tc_is_small(node) || work <= steps * WORK_OF_A_LAUNCH);
}

/* ---- Backwards ------------------------------------------------------------------------------- */

static void find_needs(const survey *s, const tc_node *node) {
    tc_node_role *role = &s->roles[node->id];
    bool *is_whole = &s->notes[node->id].is_computed_whole;
    role->is_light = tc_is_translatable(node);
    if (role->is_light && !*is_whole && tc_may_fault(node)) role->is_stored = true;
    if (role->is_light && role->is_stored) role->is_light = tc_is_small(node);
    if (!role->is_light) {
        tc_store_inputs(s->roles, node);
        return;
    }
    *is_whole |= role->is_stored;
    for (size_t i = 0; *is_whole && i < node->input_count; i++)
        if (maker_of(node, i) && tc_reads_all_of(node, i))
            s->notes[maker_of(node, i)->id].is_computed_whole = true;
}

/* ---- Forwards -------------------------------------------------------------------------------- */

static size_t earliest_stage(const survey *s, const tc_node *node) {
    size_t stage = 0;
    for (size_t i = 0; i < node->input_count; i++) {
        const tc_node *maker = maker_of(node, i);
        if (!maker) continue;
        const tc_node_role *role = &s->roles[maker->id];
        const bool waits = !role->is_light || s->notes[maker->id].is_shared;
        stage = TC_MAX(stage, role->stage + waits);
    }
    return stage;
}

/* Stores the other inputs of that one's stage too, as they share its launch. False if the node
 * loads all of its inputs already. */
static bool store_costliest_input(const survey *s, const tc_node *node) {
    size_t *stage = &s->roles[node->id].stage;
    const tc_node *costliest = NULL;
    for (size_t i = 0; i < node->input_count; i++) {
        const tc_node *maker = maker_of(node, i);
        if (maker && !tc_is_loaded(&s->roles[maker->id], *stage) &&
            (!costliest || s->notes[maker->id].length > s->notes[costliest->id].length))
            costliest = maker;
    }
    if (!costliest) return false;
    const size_t cut = s->roles[costliest->id].stage;
    for (size_t i = 0; i < node->input_count; i++) {
        const tc_node *maker = maker_of(node, i);
        if (maker == costliest || (maker && s->roles[maker->id].is_light &&
                                   s->roles[maker->id].stage == cut && tc_is_small(maker)))
            s->roles[maker->id].is_stored = true;
    }
    *stage = TC_MAX(*stage, cut + 1);
    return true;
}

static void settle(const survey *s, const tc_node *node) {
    tc_node_role *role = &s->roles[node->id];
    role->stage = earliest_stage(s, node);
    while (role->is_light && !tc_translate_with_gain(s->translation, node))
        role->is_light = store_costliest_input(s, node);
    if (!role->is_light) return;
    node_notes *notes = &s->notes[node->id];
    notes->length = length_of(s->translation);
    notes->is_shared = tc_is_small(node) && tc_is_step(node) &&
                       work_of(s->translation, elements_recomputed(node)) > WORK_OF_A_LAUNCH;
    role->is_stored |= notes->is_shared;
}

tc_status tc_assign_roles(tc_pool *scratch, const tc_graph *graph, tc_translation *t,
                          tc_node_role *roles) {
    survey s = {.translation = t, .roles = roles};
    TC_NEW(s.notes, scratch, graph->node_count);
    tc_store_inputs(roles, graph->sink);
    for (const tc_node *node = graph->last; node; node = node->previous)
        if (!tc_is_reshape(node)) find_needs(&s, node);
    TC_FOR_NODES (node, graph)
        if (!tc_is_reshape(node)) settle(&s, node);
    return TERCEL_OK;
}
