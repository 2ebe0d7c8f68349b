/* Joins steps into strands. A backend can then treat a strand's calls of libraries as one node. */
#include "engine/plan/strands.h"

typedef struct step_links {
    size_t successors;
    bool follows_only_previous;
    tc_strand *strand;
} step_links;

typedef struct group {
    const tc_precedence *order;
    step_links *links; /* by step of the plan */
    size_t first, end;
} group;

static void find_links(const group *g) {
    for (size_t step = g->first; step < g->end; step++) {
        size_t after[TC_LANES];
        const size_t count = tc_direct_predecessors(g->order, step, g->first, after);
        for (size_t i = 0; i < count; i++) g->links[after[i]].successors++;
        g->links[step].follows_only_previous = count == 1 && after[0] + 1 == step;
    }
}

static bool begins_strand(const group *g, size_t step) {
    return !g->links[step].follows_only_previous || g->links[step - 1].successors > 1;
}

static tc_status begin_strand(const group *g, tc_plan *plan, size_t step, tc_strand *strand) {
    size_t after[TC_LANES];
    strand->steps = &plan->steps.items[step];
    strand->after_count = tc_direct_predecessors(g->order, step, g->first, after);
    TC_NEW(strand->after, &plan->pool, strand->after_count);
    for (size_t i = 0; i < strand->after_count; i++) strand->after[i] = g->links[after[i]].strand;
    return TERCEL_OK;
}

static tc_status divide_group(const group *g, tc_plan *plan) {
    tc_step *head = &plan->steps.items[g->first];
    size_t count = 0;
    find_links(g);
    for (size_t step = g->first; step < g->end; step++) count += begins_strand(g, step);
    TC_NEW(head->strands, &plan->pool, count);
    for (size_t step = g->first; step < g->end; step++) {
        if (begins_strand(g, step))
            TC_TRY(begin_strand(g, plan, step, &head->strands[head->strand_count++]));
        g->links[step].strand = &head->strands[head->strand_count - 1];
        g->links[step].strand->step_count++;
    }
    return TERCEL_OK;
}

tc_status tc_make_strands(tc_plan *plan, const tc_precedence *order, tc_pool *scratch) {
    group g = {.order = order};
    TC_NEW(g.links, scratch, plan->steps.count);
    for (g.first = 0; g.first < plan->steps.count; g.first++) {
        g.end = g.first + plan->steps.items[g.first].group_size;
        if (g.end > g.first) TC_TRY(divide_group(&g, plan));
    }
    return TERCEL_OK;
}
