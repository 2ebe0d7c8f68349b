/* Lets independent steps of a discrete device run side by side. One walk over the nodes settles
 * both what each step waits for and where its tensors lie, because each depends on the other.
 *
 * A step waits for the steps that make its inputs, and for those that used its memory before. Every
 * byte of a tensor is written by one step only, also where a Concat's inputs are made in place, so
 * views add no other waits. Kernels may share the words in which they report faults and overflows,
 * since any of their reports will do. */
#include "engine/plan/arena.h"
#include "engine/plan/strands.h"
#include "engine/plan/vacancies.h"

#include <string.h>

typedef struct value_state {
    tc_moment ready;
    /* For a value that owns memory in the device's arena: */
    tc_vacancy block;
    tc_moment used; /* by the steps so far */
    size_t uses_left;
    bool has_block;
} value_state;

typedef struct walk {
    tc_planner *planner;
    value_state *values;
    size_t *workspace_offsets; /* by step */
    tc_precedence order;
    tc_vacancies arena;
    tc_moment group_start;  /* the end of the last step that is no kernel on the device */
    tc_moment shared_state; /* the end of the last one with TC_SHARES_STATE */
} walk;

static const tc_value *owner_on_device(const walk *w, const tc_node *node, size_t index) {
    const tc_value *owner = tc_operand_in_arena(w->planner, node, index);
    return owner && w->planner->values[owner->id].side == TC_DEVICE ? owner : NULL;
}

/* ---- Data ------------------------------------------------------------------------------------ */

static tc_moment inputs_ready(const walk *w, const tc_node *node) {
    const tc_value *count = tc_live_count(w->planner->graph, node);
    tc_moment ready = count ? w->values[count->id].ready : (tc_moment){0};
    for (size_t i = 0; i < node->input_count; i++)
        if (node->inputs[i]) tc_moment_join(&ready, &w->values[node->inputs[i]->id].ready);
    return ready;
}

/* A Concat's kernel does not touch the inputs that are made in place. */
static tc_moment copied_parts_ready(const walk *w, const tc_node *concat) {
    tc_moment ready = {0};
    size_t place, offset;
    const tc_value *whole = tc_find_owner(w->planner, concat->outputs[0], &place);
    for (size_t i = 0; i < concat->input_count; i++) {
        const tc_value *part = concat->inputs[i];
        if (tc_find_owner(w->planner, part, &offset) != whole || offset != place)
            tc_moment_join(&ready, &w->values[part->id].ready);
        place += tc_concat_advance(concat, &part->tensor);
    }
    return ready;
}

static bool shares_state(const tc_step *step) {
    return tc_is_device_kernel(step) && (step->kernel->flags & TC_SHARES_STATE);
}

/* Copies and the host's steps lie between the groups that are recorded, and so wait for all. */
static tc_moment earliest_start(const walk *w, const tc_step *step) {
    if (!tc_is_device_kernel(step)) return tc_precedence_end(&w->order);
    const tc_node *node = step->node;
    tc_moment start =
        tc_node_is(node, TC_ONNX_Concat) ? copied_parts_ready(w, node) : inputs_ready(w, node);
    tc_moment_join(&start, &w->group_start);
    if (shares_state(step)) tc_moment_join(&start, &w->shared_state);
    return start;
}

/* ---- Memory ---------------------------------------------------------------------------------- */

/* Several steps may write parts of one block, and each must wait until it is vacant. */
static void take_operands(walk *w, const tc_node *node, tc_moment *start) {
    for (size_t i = 0; i < tc_operand_count(node); i++) {
        const tc_value *owner = owner_on_device(w, node, i);
        if (!owner) continue;
        value_state *v = &w->values[owner->id];
        if (!v->has_block)
            v->block =
                tc_vacancies_take(&w->arena, tc_block_bytes(tc_bytes(&owner->tensor)), start);
        v->has_block = true;
        tc_moment_join(start, &v->block.since);
    }
}

static void give_back_operands(walk *w, const tc_node *node, const tc_moment *end) {
    for (size_t i = 0; i < tc_operand_count(node); i++) {
        const tc_value *owner = owner_on_device(w, node, i);
        if (!owner) continue;
        value_state *v = &w->values[owner->id];
        tc_moment_join(&v->used, end);
        if (--v->uses_left > 0) continue;
        v->block.since = v->used;
        tc_vacancies_give_back(&w->arena, &v->block);
    }
}

/* ---- The walk -------------------------------------------------------------------------------- */

/* Returns the step's end. */
static tc_moment add_step(walk *w, const tc_step *step) {
    tc_moment start = earliest_start(w, step);
    take_operands(w, step->node, &start);
    const size_t bytes = step->side == TC_DEVICE ? tc_block_bytes(step->workspace_bytes) : 0;
    tc_vacancy workspace = tc_vacancies_take(&w->arena, bytes, &start);
    tc_moment_join(&start, &workspace.since);
    w->workspace_offsets[w->order.count] = workspace.offset;

    const tc_moment end = tc_precedence_add(&w->order, start);
    if (!tc_is_device_kernel(step)) w->group_start = end;
    if (shares_state(step)) w->shared_state = end;
    workspace.since = end;
    tc_vacancies_give_back(&w->arena, &workspace);
    give_back_operands(w, step->node, &end);
    return end;
}

static void start_afresh(walk *w, size_t growth_limit) {
    const tc_plan *plan = w->planner->plan;
    memset(w->values, 0, w->planner->graph->value_count * sizeof *w->values);
    w->order = (tc_precedence){.starts = w->order.starts};
    w->arena = (tc_vacancies){.growth_limit = growth_limit};
    w->group_start = w->shared_state = (tc_moment){0};
    for (const tc_step *s = plan->steps.items; s < plan->steps.items + plan->steps.count; s++)
        for (size_t i = 0; i < tc_operand_count(s->node); i++) {
            const tc_value *owner = owner_on_device(w, s->node, i);
            if (owner) w->values[owner->id].uses_left++;
        }
}

/* Returns the arena's size. */
static size_t lay_out(walk *w, size_t growth_limit) {
    const tc_plan *plan = w->planner->plan;
    start_afresh(w, growth_limit);
    TC_FOR_NODES (node, w->planner->graph) {
        tc_moment ready = inputs_ready(w, node);
        const size_t next = w->order.count;
        if (next < plan->steps.count && plan->steps.items[next].node == node) {
            const tc_moment end = add_step(w, &plan->steps.items[next]);
            tc_moment_join(&ready, &end);
        }
        for (size_t i = 0; i < node->output_count; i++)
            w->values[node->outputs[i]->id].ready = ready;
    }
    return w->arena.arena_bytes;
}

static tc_status adopt_layout(const walk *w) {
    tc_planner *p = w->planner;
    for (size_t id = 0; id < p->graph->value_count; id++)
        if (w->values[id].has_block) p->values[id].offset = w->values[id].block.offset;
    for (size_t i = 0; i < p->plan->steps.count; i++) {
        const tc_step *step = &p->plan->steps.items[i];
        if (step->side == TC_DEVICE)
            p->nodes[step->node->id].workspace_offset = w->workspace_offsets[i];
    }
    p->plan->arena_bytes[TC_DEVICE] = w->arena.arena_bytes;
    return tc_make_strands(p->plan, &w->order, &p->scratch);
}

/* A plan with a large arena has kernels that fill the card by themselves, and gains little. */
static size_t most_extra_bytes(const tc_planner *p) {
    enum { MOST_BYTES = 128 << 20, SHARES_OF_A_LIMIT = 16 };
    const size_t share = p->graph->settings->limits->device_bytes / SHARES_OF_A_LIMIT;
    return TC_MIN(p->plan->arena_bytes[TC_DEVICE], TC_MIN(share, MOST_BYTES));
}

/* Trials are timed as chains. */
static bool wants_branches(const tc_planner *p) {
    const tc_settings *settings = p->graph->settings;
    return p->segment && p->plan->recorder && p->plan->steps.count < UINT32_MAX &&
           !tc_is_disabled(settings, "branches") && !tc_is_disabled(settings, "cuda-graphs");
}

/* An arena that has reached its growth limit still grows when no vacancy is large enough. If that
 * takes it too far, the next attempt starts to economize sooner. */
tc_status tc_find_branches(tc_planner *p) {
    enum { ATTEMPTS = 4 };
    if (!wants_branches(p)) return TERCEL_OK;
    walk *w;
    TC_NEW(w, &p->scratch, 1);
    w->planner = p;
    TC_NEW(w->values, &p->scratch, p->graph->value_count);
    TC_NEW(w->workspace_offsets, &p->scratch, p->plan->steps.count);
    TC_NEW(w->order.starts, &p->scratch, p->plan->steps.count);
    const size_t for_chain = p->plan->arena_bytes[TC_DEVICE], extra = most_extra_bytes(p);
    for (size_t left = ATTEMPTS; left-- > 0;)
        if (lay_out(w, for_chain + extra * left / (ATTEMPTS - 1)) <= for_chain + extra)
            return adopt_layout(w);
    return TERCEL_OK;
}
