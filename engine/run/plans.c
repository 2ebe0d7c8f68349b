/* The plans that a context keeps. Each segment has at most plan_cache_size. Heavy ones, which hold
 * folded constants or weights packed for them alone, also share a budget of bytes. The budget grows
 * when a plan or weights that it pushed out are needed again, so a steady mix of shapes stays. */
#include "engine/base/meter.h"
#include "engine/run/runner.h"

enum { HEAVY_BYTES = 1 << 20, FIRST_BUDGET = 16 << 20, MOST_EXTRA_BUDGET = 256 << 20 };

static void add_input(tc_digest *digest, const tc_stage_input *input, const tc_tensor *tensor) {
    TC_DIGEST_INTEGERS(digest, (intptr_t)input, tensor->type);
    tc_digest_add(digest, tensor->shape.dims, (size_t)tensor->shape.rank * sizeof(int64_t));
    if (input->is_key && tc_bytes(tensor)) tc_digest_add(digest, tensor->data, tc_bytes(tensor));
}

static tc_digest identify(const tc_stage *stage, const tc_plan *plan) {
    tc_digest digest = {0};
    for (size_t i = 0; i < stage->inputs.count; i++)
        add_input(&digest, &stage->inputs.items[i], &plan->inputs[i].value->tensor);
    return digest;
}

static void note_new_plan(tc_plan_budget *budget, const tc_stage *stage, tc_stage_state *state,
                          const tc_plan *plan) {
    const tc_digest identity = identify(stage, plan);
    for (tc_evicted_plan *e = budget->evicted; e < budget->evicted + TC_COUNT(budget->evicted); e++)
        if (state->plans_made < e->expiry && tc_digest_equal(e->identity, identity)) {
            budget->extra_bytes += e->bytes;
            e->expiry = 0;
        }
    state->plans_made++;
    budget->has_new_plans = true;
}

static void drop_plans_from(tc_plan **link) {
    for (tc_plan *plan; (plan = *link); tc_free_plan(plan)) *link = plan->next;
}

static void keep_latest(tc_stage_state *state, size_t count) {
    tc_plan **link = &state->plans;
    while (*link && count-- > 0) link = &(*link)->next;
    drop_plans_from(link);
}

/* Unlinks the plan that fits, if there is one. A captured run cannot plan, so it makes do with an
 * outdated one. */
static tc_plan *take_cached(const tc_runner *runner, tc_stage_state *state, const tc_stage *stage,
                            const tc_tensor *inputs) {
    tc_plan **link = &state->plans;
    while (*link && ((*link)->checks_ranges != runner->guard.checks_ranges ||
                     !tc_plan_fits(*link, stage, inputs) ||
                     (tc_plan_is_outdated(*link) && !tc_is_captured(runner))))
        link = &(*link)->next;
    tc_plan *plan = *link;
    if (plan) *link = plan->next;
    return plan;
}

void tc_drop_plans(tc_runner *runner, bool keep_current) {
    for (tc_frame *frame = runner->frames; frame; frame = frame->next)
        for (size_t i = 0; i < frame->schedule->stages.count; i++) {
            tc_stage_state *state = &frame->stages[i];
            if (!keep_current || state->serial != runner->serial) state->serial = 0;
            keep_latest(state, state->serial != 0);
        }
}

tc_status tc_keep_plans(const tc_runner *runner) {
    for (const tc_frame *frame = runner->frames; frame; frame = frame->next)
        for (size_t i = 0; i < frame->schedule->stages.count; i++)
            for (const tc_plan *plan = frame->stages[i].plans; plan; plan = plan->next)
                TC_TRY(tc_keep_plan(plan));
    return TERCEL_OK;
}

/* One that the last run did not use. A segment's latest is never old: it holds the weights of a
 * branch that is seldom taken. */
typedef struct old_plan {
    tc_cache_holder holder;
    const tc_stage *stage;
    tc_stage_state *state;
    tc_plan *plan;
    size_t rank; /* among its segment's, the latest used first */
} old_plan;

typedef TC_LIST(tc_cache_holder *) old_plans;

static tc_status list_of_segment(tc_runner *runner, old_plan old, old_plans *list) {
    tc_pool *scratch = &runner->scratch.pool;
    for (old.plan = old.state->plans; old.plan; old.plan = old.plan->next, old.rank++) {
        if (old.rank == 0 || old.plan->serial == runner->serial || old.plan->held_by_capture)
            continue;
        old.holder = (tc_cache_holder){.pool = &old.plan->pool, .last_used = old.plan->serial};
        old_plan *kept = tc_pool_copy(scratch, &old, 1, sizeof old);
        TC_TRY_MEMORY(kept);
        TC_PUSH(scratch, list, &kept->holder);
    }
    return TERCEL_OK;
}

static tc_status list_old_plans(tc_runner *runner, old_plans *list) {
    for (tc_frame *frame = runner->frames; frame; frame = frame->next)
        for (size_t i = 0; i < frame->schedule->stages.count; i++) {
            const old_plan segment = {.stage = frame->schedule->stages.items[i],
                                      .state = &frame->stages[i]};
            TC_TRY(list_of_segment(runner, segment, list));
        }
    return TERCEL_OK;
}

static size_t weight_of(const old_plan *old) {
    return tc_plan_bytes(old->plan) + old->holder.bytes;
}

static bool outgrows_arenas(const tc_runner *runner, const tc_plan *plan) {
    return plan->arena_bytes[TC_HOST] > runner->arenas[TC_HOST].capacity ||
           plan->arena_bytes[TC_DEVICE] > runner->arenas[TC_DEVICE].capacity;
}

/* The plans of the run before this one, so that two shapes can alternate from the start. */
static bool is_spared(const tc_runner *runner, const tc_plan *plan) {
    return plan->serial + 1 >= runner->serial;
}

static size_t missed_bytes(const tc_runner *runner) {
    return runner->plan_budget.extra_bytes + tc_cache_rebuilt_bytes(runner->devices->main->cache);
}

/* Gives its index, or the count for none. */
static size_t choose_victim(tc_runner *runner, const old_plans *list, bool has_shrunk) {
    tc_cache *cache = runner->devices->main->cache;
    const size_t shared_bytes = tc_cache_charge(cache, list->items, list->count);
    size_t bytes = 0, oldest = list->count;
    for (size_t i = 0; i < list->count; i++) {
        const old_plan *old = (const old_plan *)list->items[i];
        if (weight_of(old) < HEAVY_BYTES) continue;
        if (has_shrunk && outgrows_arenas(runner, old->plan)) return i;
        bytes += weight_of(old);
        if (!is_spared(runner, old->plan) &&
            (oldest == list->count || old->holder.last_used < list->items[oldest]->last_used))
            oldest = i;
    }
    const size_t extra = TC_MIN(missed_bytes(runner), MOST_EXTRA_BUDGET + shared_bytes);
    return bytes > FIRST_BUDGET + extra ? oldest : list->count;
}

static void evict(tc_runner *runner, const old_plan *old) {
    tc_plan_budget *budget = &runner->plan_budget;
    const size_t places_left = runner->settings->plan_cache_size - old->rank;
    budget->evicted[budget->evictions++ % TC_COUNT(budget->evicted)] =
        (tc_evicted_plan){.identity = identify(old->stage, old->plan),
                          .bytes = weight_of(old),
                          .expiry = old->state->plans_made + TC_MIN(places_left, UINT32_MAX)};
    tc_plan **link = &old->state->plans;
    while (*link != old->plan) link = &(*link)->next;
    *link = old->plan->next;
    tc_free_plan(old->plan);
    budget->has_evicted = true;
}

/* What the next plan is sure to push out goes before that is made, so as not to add to the peak. */
static void evict_early(tc_runner *runner, const tc_stage *stage, tc_stage_state *state) {
    const size_t budget = FIRST_BUDGET + missed_bytes(runner);
    size_t bytes = 0, rank = 1;
    for (tc_plan *plan = state->plans, *next; plan; plan = next, rank++) {
        next = plan->next;
        if (tc_plan_bytes(plan) < HEAVY_BYTES || plan->held_by_capture) continue;
        bytes += tc_plan_bytes(plan);
        if (bytes > budget && !is_spared(runner, plan))
            evict(runner, &(old_plan){.stage = stage, .state = state, .plan = plan, .rank = rank});
    }
}

/* They hold all the weights in float32. Only inputs that are not finite have one run again. */
static void drop_spent_range_checks(tc_runner *runner, tc_stage_state *state) {
    for (tc_plan **link = &state->plans, *plan; (plan = *link);) {
        if (!plan->checks_ranges || !tc_plan_is_outdated(plan)) {
            link = &plan->next;
            continue;
        }
        *link = plan->next;
        tc_free_plan(plan);
        runner->plan_budget.has_evicted = true;
    }
}

static tc_status make_plan(tc_runner *runner, const tc_stage *stage, const tc_tensor *inputs,
                           tc_plan **plan) {
    tc_queue *queue = runner->queues[runner->devices->on[TC_DEVICE] ? TC_DEVICE : TC_HOST];
    tc_name_set *misfits = runner->guard.checks_ranges ? &runner->guard.misfits : NULL;
    queue->is_planning = true;
    const tc_status status =
        tc_make_plan(stage, inputs, runner->devices, runner->queues, misfits, plan);
    queue->is_planning = false;
    return status;
}

tc_status tc_find_plan(tc_runner *runner, const tc_stage *stage, tc_stage_state *state,
                       const tc_tensor *inputs) {
    tc_plan *plan = take_cached(runner, state, stage, inputs);
    const bool is_new = !plan;
    if (is_new) {
        if (tc_is_captured(runner))
            return tc_refuse_capture("the context has not run these shapes before");
        if (runner->is_short_of_memory) keep_latest(state, 0);
        evict_early(runner, stage, state);
        TC_TRY(make_plan(runner, stage, inputs, &plan));
        drop_spent_range_checks(runner, state);
        note_new_plan(&runner->plan_budget, stage, state, plan);
    }
    plan->next = state->plans;
    state->plans = plan;
    if (is_new) keep_latest(state, runner->settings->plan_cache_size);
    return TERCEL_OK;
}

void tc_bound_plans(tc_runner *runner, bool has_shrunk) {
    if (!runner->plan_budget.has_new_plans && !has_shrunk) return;
    old_plans list = {0};
    if (tc_public_status(list_old_plans(runner, &list)) != TERCEL_OK) return; /* until next time */
    runner->plan_budget.has_new_plans = false;
    for (size_t i; list.count && (i = choose_victim(runner, &list, has_shrunk)) < list.count;) {
        evict(runner, (const old_plan *)list.items[i]);
        list.items[i] = list.items[--list.count];
    }
    if (runner->plan_budget.has_evicted) tc_cache_trim(runner->devices->main->cache);
    runner->plan_budget.has_evicted = false;
}
