/* Lays out each side's arena in one walk over the steps. A tensor takes the smallest gap that fits
 * when it is first touched, and gives it back after its last use; so the memory that a step writes
 * is mostly memory that a recent one has left in the cache. That suits steps in a chain. Threads
 * get berths.h if the tensors fit their caches. On a discrete device, branches.c then spends some
 * more memory to let them run side by side. */
#include "engine/plan/arena.h"

#include "engine/plan/berths.h"
#include "engine/plan/gaps.h"
#include "engine/plan/scratch.h"

typedef struct lifetime {
    const tc_step *last;
    bool live;
    size_t bytes;
    tc_berth *berth; /* or NULL */
} lifetime;

typedef struct layout {
    tc_planner *planner;
    tc_gaps arenas[TC_SIDES];
    tc_berths berths;
    bool has_berths;
    const tc_step *in_rounds; /* the first step of the latest rounds */
    lifetime *lifetimes;      /* by value, for those that own memory */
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
    if (!spent || p->values[spent->id].round_bytes != p->values[output->id].round_bytes ||
        tc_operand_in_arena(p, step->node, step->node->input_count) != output ||
        l->lifetimes[output->id].live)
        return;
    p->values[output->id].base = p->values[spent->id].base;
    p->values[output->id].offset = p->values[spent->id].offset;
    lifetime heir = l->lifetimes[spent->id];
    heir.last = l->lifetimes[output->id].last;
    l->lifetimes[output->id] = heir;
    l->lifetimes[spent->id].last = NULL;
}

static void take(layout *l, const tc_value *owner) {
    tc_value_notes *notes = &l->planner->values[owner->id];
    lifetime *life = &l->lifetimes[owner->id];
    const size_t bytes = life->bytes =
        tc_block_bytes(notes->round_bytes ? notes->round_bytes : tc_bytes(&owner->tensor));
    notes->base = notes->side;
    life->live = true;
    life->berth = l->has_berths ? tc_berths_take(&l->berths, bytes) : NULL;
    if (!life->berth) notes->offset = tc_gaps_take(&l->arenas[notes->side], bytes);
}

static tc_status give_back(layout *l, const tc_value *owner) {
    const tc_value_notes *notes = &l->planner->values[owner->id];
    lifetime *life = &l->lifetimes[owner->id];
    life->last = NULL;
    if (!life->berth)
        return tc_gaps_give_back(&l->arenas[notes->side], &l->planner->scratch, notes->offset,
                                 life->bytes);
    life->berth->is_taken = false;
    return TERCEL_OK;
}

/* Berths take more memory than gaps, and gain little where tensors are too large for the caches. */
static bool has_berths(const tc_planner *p) {
    enum { LARGEST_TENSOR = 8 << 20 };
    if (p->devices->main->traits.band_threads < 2) return false;
    TC_FOR_NODES (node, p->graph)
        if (node->output_count && tc_bytes(&node->outputs[0]->tensor) > LARGEST_TENSOR)
            return false;
    return true;
}

static void place_berths(layout *l) {
    tc_planner *p = l->planner;
    p->plan->arena_bytes[TC_HOST] = tc_berths_place(&l->berths, p->plan->arena_bytes[TC_HOST]);
    for (size_t id = 0; id < p->graph->value_count; id++) {
        const lifetime *life = &l->lifetimes[id];
        if (life->berth) p->values[id].offset = tc_offset_in_berth(life->berth, life->bytes);
    }
}

/* Whatever holds all the rows is in use from the first of these steps to the last. */
static void begin_rounds(layout *l, const tc_step *first) {
    l->in_rounds = first;
    const tc_step *last = first + first->rounds->step_count - 1;
    for (const tc_step *step = first; step <= last; step++)
        for (size_t i = 0; i < tc_operand_count(step->node); i++) {
            const tc_value *owner = tc_operand_in_arena(l->planner, step->node, i);
            if (!owner || l->planner->values[owner->id].round_bytes) continue;
            lifetime *life = &l->lifetimes[owner->id];
            if (!life->live) take(l, owner);
            life->last = TC_MAX(life->last, last);
        }
}

static tc_status give_back_operands(layout *l, const tc_step *user, const tc_step *now) {
    for (size_t i = 0; i < tc_operand_count(user->node); i++) {
        const tc_value *owner = tc_operand_in_arena(l->planner, user->node, i);
        if (owner && l->lifetimes[owner->id].last == now) TC_TRY(give_back(l, owner));
    }
    return TERCEL_OK;
}

static tc_status lay_out_step(layout *l, const tc_step *step) {
    tc_planner *p = l->planner;
    if (step->rounds) begin_rounds(l, step);
    overwrite_if_allowed(l, step);
    const size_t operands = tc_operand_count(step->node);
    for (size_t i = 0; i < operands; i++) {
        const tc_value *owner = tc_operand_in_arena(p, step->node, i);
        if (owner && !l->lifetimes[owner->id].live) take(l, owner);
    }
    const size_t bytes = tc_block_bytes(step->workspace_bytes) + tc_own_scratch_bytes(step);
    if (bytes) {
        const size_t offset = tc_gaps_take(&l->arenas[step->side], bytes);
        p->nodes[step->node->id].workspace_offset = offset;
        TC_TRY(tc_gaps_give_back(&l->arenas[step->side], &p->scratch, offset, bytes));
    }
    const bool ends_rounds =
        l->in_rounds && step == l->in_rounds + l->in_rounds->rounds->step_count - 1;
    for (const tc_step *user = ends_rounds ? l->in_rounds : step; user <= step; user++)
        TC_TRY(give_back_operands(l, user, step));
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
    layout l = {.planner = p, .has_berths = has_berths(p)};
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
    place_berths(&l);
    TC_TRY(tc_find_branches(p));
    TC_TRY(bind_workspaces(p));
    TC_TRY(tc_bind_scratch(p));
    TC_TRY(bind_values(p, p->graph->inputs.items, p->graph->inputs.count));
    TC_FOR_NODES (node, p->graph) TC_TRY(bind_values(p, node->outputs, node->output_count));
    return TERCEL_OK;
}
