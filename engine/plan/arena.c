/* Lays out each side's arena in one walk over the steps. A tensor takes the smallest gap that fits
 * when it is first touched, and gives it back after its last use; so the memory that a step writes
 * is mostly memory that a recent one has left in the cache. That suits steps in a chain. Threads
 * get berths.h for tensors that fit their caches. On a
 * discrete device, branches.c then spends some more memory to let them run side by side. */
#include "engine/plan/arena.h"

#include "engine/plan/berths.h"
#include "engine/plan/gaps.h"

typedef struct lifetime {
    const tc_step *last;
    bool live;
} lifetime;

typedef struct layout {
    tc_planner *planner;
    tc_gaps arenas[TC_SIDES];
    tc_berths berths;    /* only in a plan that is all on the host */
    lifetime *lifetimes; /* by value, for those that own memory */
} layout;

/* Each view on the way is pointed at its grandparent, so that a long chain of them is not walked
 * again and again. */
const tc_value *tc_find_owner(const tc_planner *p, const tc_value *value, size_t *offset) {
    for (*offset = 0; p->values[value->id].parent; value = p->values[value->id].parent) {
        tc_value_notes *view = &p->values[value->id];
        const tc_value_notes *parent = &p->values[view->parent->id];
        if (parent->parent) {
            view->offset += parent->offset;
            view->parent = parent->parent;
        }
        *offset += view->offset;
    }
    return value;
}

const tc_value *tc_operand_in_arena(const tc_planner *p, const tc_node *node, size_t index) {
    const size_t output = index - node->input_count;
    const tc_value *value = index < node->input_count     ? node->inputs[index]
                            : output < node->output_count ? node->outputs[output]
                                                          : tc_live_count(p->graph, node);
    size_t offset;
    if (value) value = tc_find_owner(p, value, &offset);
    return value && !value->constant && !p->values[value->id].external ? value : NULL;
}

/* The value that owns this one's memory, if the step is the last to use it and only as this. */
static const tc_value *spent_owner(const layout *l, const tc_step *step, const tc_value *value) {
    size_t offset, uses = 0;
    const tc_value *owner = tc_find_owner(l->planner, value, &offset);
    for (size_t i = 0; i < tc_operand_count(step->node); i++)
        uses += tc_operand_in_arena(l->planner, step->node, i) == owner;
    const bool whole = tc_bytes(&owner->tensor) == tc_bytes(&value->tensor);
    return uses == 1 && whole && l->lifetimes[owner->id].last == step ? owner : NULL;
}

/* Writing over what was just read spares the cache a second tensor, and memory a fetch of it. */
static void overwrite_if_allowed(layout *l, const tc_step *step) {
    tc_planner *p = l->planner;
    const tc_value *input = p->nodes[step->node->id].may_overwrite;
    const tc_value *spent = input ? spent_owner(l, step, input) : NULL;
    const tc_value *output = step->node->outputs[0];
    if (!spent || tc_operand_in_arena(p, step->node, step->node->input_count) != output ||
        l->lifetimes[output->id].live)
        return;
    p->values[output->id].base = p->values[spent->id].base;
    p->values[output->id].offset = p->values[spent->id].offset;
    l->lifetimes[output->id].live = true;
    l->lifetimes[spent->id].last = NULL;
}

static tc_status take(layout *l, tc_side side, size_t bytes, size_t *offset) {
    const tc_berth *berth;
    TC_TRY(tc_berths_take(&l->berths, &l->planner->scratch, tc_block_bytes(bytes), &berth));
    *offset = berth ? berth->offset : tc_gaps_take(&l->arenas[side], tc_block_bytes(bytes));
    return TERCEL_OK;
}

static tc_status give_back(layout *l, tc_side side, size_t offset, size_t bytes) {
    if (tc_berths_give_back(&l->berths, offset)) return TERCEL_OK;
    return tc_gaps_give_back(&l->arenas[side], &l->planner->scratch, offset, tc_block_bytes(bytes));
}

/* A network with large tensors has layers that hide the cost of winning lines. */
static tc_berths berths_for(const tc_planner *p) {
    enum { MOST_BYTES = 16 << 20 };
    const tc_device_traits *traits = &p->devices->main->traits;
    if (traits->band_threads < 2) return (tc_berths){0};
    TC_FOR_NODES (node, p->graph)
        if (node->output_count && tc_bytes(&node->outputs[0]->tensor) > MOST_BYTES / 2)
            return (tc_berths){0};
    const size_t caches = (size_t)(traits->band_bytes * traits->band_threads);
    return (tc_berths){.largest = TC_MIN(2 * caches, MOST_BYTES / 8),
                       .budget = TC_MIN(16 * caches, MOST_BYTES)};
}

static void make_room_for_berths(const layout *l) {
    tc_planner *p = l->planner;
    for (size_t id = 0; id < p->graph->value_count; id++)
        if (l->lifetimes[id].live) p->values[id].offset += l->berths.bytes;
    for (size_t s = 0; s < p->plan->steps.count; s++)
        p->nodes[p->plan->steps.items[s].node->id].workspace_offset += l->berths.bytes;
    p->plan->arena_bytes[TC_HOST] += l->berths.bytes;
}

static tc_status lay_out_step(layout *l, const tc_step *step) {
    tc_planner *p = l->planner;
    overwrite_if_allowed(l, step);
    const size_t operands = tc_operand_count(step->node);
    for (size_t i = 0; i < operands; i++) {
        const tc_value *owner = tc_operand_in_arena(p, step->node, i);
        if (!owner || l->lifetimes[owner->id].live) continue;
        tc_value_notes *notes = &p->values[owner->id];
        notes->base = notes->side;
        TC_TRY(take(l, notes->side, tc_bytes(&owner->tensor), &notes->offset));
        l->lifetimes[owner->id].live = true;
    }
    if (step->workspace_bytes) {
        size_t *offset = &p->nodes[step->node->id].workspace_offset;
        TC_TRY(take(l, step->side, step->workspace_bytes, offset));
        TC_TRY(give_back(l, step->side, *offset, step->workspace_bytes));
    }
    for (size_t i = 0; i < operands; i++) {
        const tc_value *owner = tc_operand_in_arena(p, step->node, i);
        if (!owner || l->lifetimes[owner->id].last != step) continue;
        const tc_value_notes *notes = &p->values[owner->id];
        l->lifetimes[owner->id].last = NULL;
        TC_TRY(give_back(l, notes->side, notes->offset, tc_bytes(&owner->tensor)));
    }
    return TERCEL_OK;
}

static tc_status bind_values(tc_planner *p, tc_value *const *values, size_t count) {
    for (size_t i = 0; i < count; i++) {
        size_t offset;
        const tc_value *owner = tc_find_owner(p, values[i], &offset);
        const tc_value_notes *notes = &p->values[owner->id];
        if (owner->constant)
            values[i]->tensor.data = (char *)owner->tensor.data + offset;
        else
            TC_PUSH(&p->plan->pool, &p->plan->bindings,
                    ((tc_binding){&values[i]->tensor.data, notes->base, notes->offset + offset}));
    }
    return TERCEL_OK;
}

static tc_status bind_workspaces(tc_planner *p) {
    for (size_t i = 0; i < p->plan->steps.count; i++) {
        tc_step *s = &p->plan->steps.items[i];
        if (s->workspace_bytes)
            TC_PUSH(&p->plan->pool, &p->plan->bindings,
                    ((tc_binding){&s->launch.workspace, s->side,
                                  p->nodes[s->node->id].workspace_offset}));
    }
    return TERCEL_OK;
}

tc_status tc_lay_out_memory(tc_planner *p) {
    layout l = {.planner = p, .berths = berths_for(p)};
    TC_NEW(l.lifetimes, &p->scratch, p->graph->value_count);
    tc_step *steps = p->plan->steps.items;
    for (size_t s = 0; s < p->plan->steps.count; s++)
        for (size_t i = 0; i < tc_operand_count(steps[s].node); i++) {
            const tc_value *owner = tc_operand_in_arena(p, steps[s].node, i);
            if (owner) l.lifetimes[owner->id].last = &steps[s];
        }
    for (size_t s = 0; s < p->plan->steps.count; s++) TC_TRY(lay_out_step(&l, &steps[s]));
    for (int side = 0; side < TC_SIDES; side++)
        p->plan->arena_bytes[side] = l.arenas[side].arena_bytes;
    make_room_for_berths(&l);
    TC_TRY(tc_find_branches(p));
    TC_TRY(bind_workspaces(p));
    TC_TRY(bind_values(p, p->graph->inputs.items, p->graph->inputs.count));
    TC_FOR_NODES (node, p->graph) TC_TRY(bind_values(p, node->outputs, node->output_count));
    return TERCEL_OK;
}
