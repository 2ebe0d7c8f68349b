/* Gives each node and each offered fusion its contest, or the result of an earlier one. */
#include "engine/backend/trials.h"
#include "engine/base/clock.h"
#include "engine/graph/primitives/products.h"
#include "engine/passes/offer.h"
#include "engine/passes/passes.h"
#include "engine/plan/contest.h"
#include "engine/plan/trial.h"
#include "engine/tuning/describe.h"
#include "engine/tuning/table.h"

#include <limits.h>
#include <math.h>
#include <stdlib.h>

/* Without the option `tune`, only so many of our variants are timed: the best by the cost model. */
enum { LIKELY_CONTESTANTS = 4 };

typedef struct entry {
    tc_contest contest;
    const tc_device *device;
    const tc_kernel *candidates[TC_MOST_CANDIDATES];
    size_t candidate_count;
} entry;

static bool is_fusion(const entry *e) {
    return e->contest.usual != e->contest.challenger;
}

static unsigned variants_of(const tc_kernel *kernel) {
    return TC_MAX(kernel->variants, 1);
}

static uint32_t name_digest(const tc_kernel *kernel) {
    tc_digest digest = {0};
    if (kernel) tc_digest_add_text(&digest, kernel->name);
    return kernel ? (uint32_t)digest.low | 1 : 0;
}

/* ---- What a kernel costs its neighbours ------------------------------------------------------ */

static bool is_joined(const tc_value *value) {
    TC_FOR_USES (use, value)
        if (tc_node_is(use->node, TC_ONNX_Concat)) return true;
    return false;
}

/* The flags that a kernel needs so that no slice or Concat beside the node becomes a copy. */
static unsigned wanted_pitches(const tc_node *node) {
    const tc_value *x = node->inputs[0];
    return (tc_made_by(x, TC_PRIM_Copy) || is_joined(x) ? TC_PITCHED_INPUTS : 0) |
           (is_joined(node->outputs[0]) ? TC_PITCHED_OUTPUT : 0);
}

static double handicap_of(const entry *e, const tc_kernel *kernel) {
    const tc_node *node = e->contest.node;
    const unsigned lacking = wanted_pitches(node) & ~kernel->flags;
    const tc_trial_tools *tools = e->device->backend->trials;
    double sum = 0;
    if (lacking & TC_PITCHED_INPUTS)
        sum += tools->estimate(e->device, 2.0 * (double)tc_bytes(&node->inputs[0]->tensor));
    if (lacking & TC_PITCHED_OUTPUT)
        sum += tools->estimate(e->device, 2.0 * (double)tc_bytes(&node->outputs[0]->tensor));
    return sum;
}

/* ---- The field ------------------------------------------------------------------------------- */

static int by_estimate(const void *a, const void *b) {
    const tc_contestant *first = a, *second = b;
    if (first->microseconds != second->microseconds)
        return first->microseconds < second->microseconds ? -1 : 1;
    return (int)first->variant - (int)second->variant;
}

static tc_status enter_variants(entry *e, const tc_kernel *kernel, unsigned first, unsigned last) {
    const double handicap = handicap_of(e, kernel);
    for (unsigned variant = first; variant < variants_of(kernel) && variant <= last; variant++) {
        const double estimate = tc_estimate_node(e->device, e->contest.node, kernel, variant);
        const tc_contestant c = {kernel, variant, handicap, .microseconds = estimate + handicap};
        if (isfinite(estimate)) TC_PUSH(&e->contest.planner->scratch, &e->contest.contestants, c);
    }
    return TERCEL_OK;
}

/* The holder gives the results to expect, so it must not be slow to prepare. */
static void name_holder(entry *e) {
    for (size_t i = 0; !e->contest.holder.kernel && i < e->candidate_count; i++) {
        const tc_kernel *kernel = e->candidates[i];
        if (!(kernel->flags & TC_ON_TRIAL) &&
            (e->device->settings->tune || !(kernel->flags & TC_COMPILES)))
            e->contest.holder = (tc_contestant){kernel, .handicap = handicap_of(e, kernel)};
    }
}

/* Only a clock can tell their variants apart. */
static tc_status enter_usual_kernels(entry *e) {
    const tc_kernel *holder = e->contest.holder.kernel;
    if (!e->device->settings->tune)
        return holder && !e->device->info.simulated
                   ? enter_variants(e, holder, 1, holder->runners_up)
                   : TERCEL_OK;
    for (size_t i = 0; i < e->candidate_count; i++)
        if (!(e->candidates[i]->flags & TC_ON_TRIAL))
            TC_TRY(enter_variants(e, e->candidates[i], e->candidates[i] == holder, UINT_MAX));
    return TERCEL_OK;
}

static tc_status enter_contestants(entry *e) {
    const tc_settings *settings = e->device->settings;
    tc_contest *contest = &e->contest;
    name_holder(e);
    for (size_t i = 0; i < e->candidate_count; i++)
        if (e->candidates[i]->flags & TC_ON_TRIAL)
            TC_TRY(enter_variants(e, e->candidates[i], 0, UINT_MAX));
    if (contest->contestants.count)
        qsort(contest->contestants.items, contest->contestants.count, sizeof(tc_contestant),
              by_estimate);
    if (!settings->tune)
        contest->contestants.count = TC_MIN(contest->contestants.count, LIKELY_CONTESTANTS);
    return tc_is_disabled(settings, "library-kernels") ? TERCEL_OK : enter_usual_kernels(e);
}

/* ---- Deciding -------------------------------------------------------------------------------- */

/* Options that change the field have choices of their own. */
static tc_digest key_of(const entry *e) {
    const tc_settings *settings = e->device->settings;
    tc_digest key = {0};
    tc_digest_add_excerpt(&key, e->contest.usual);
    tc_digest_add_excerpt(&key, e->contest.challenger);
    TC_DIGEST_INTEGERS(&key, e->device->info.precision, settings->precision,
                       is_fusion(e) ? 0 : wanted_pitches(e->contest.node),
                       tc_is_disabled(settings, "library-kernels"),
                       tc_is_disabled(settings, "compiled-fusions"));
    return key;
}

/* A file may hold anything, so the choice counts only if it fits the node. */
static void apply(const entry *e, tc_choice choice) {
    tc_node *node = e->contest.node;
    for (size_t i = 0; i < e->candidate_count; i++) {
        const tc_kernel *kernel = e->candidates[i];
        if (name_digest(kernel) != choice.kernel || choice.variant >= variants_of(kernel) ||
            !isfinite(tc_estimate_node(e->device, node, kernel, choice.variant)))
            continue;
        node->kernel = kernel;
        node->variant = choice.variant;
    }
}

static tc_status choose_for_node(tc_planner *p, tc_node *node);

/* A contest is far quicker than compiling, so no limit on tuning holds it back. A rehearsal
 * compiles nothing, and has no queue to hold one on. */
static bool spares_compiling(const entry *e) {
    return e->candidate_count && (e->candidates[0]->flags & TC_COMPILES) &&
           !e->device->settings->tune && e->contest.planner->queues;
}

static tc_status measure(entry *e, tc_digest key) {
    tc_planner *p = e->contest.planner;
    TC_TRY(enter_contestants(e));
    const bool has_usual_way = is_fusion(e) || e->contest.holder.kernel;
    if (!has_usual_way || e->contest.contestants.count == 0) return TERCEL_OK;
    for (size_t i = 0; is_fusion(e) && i < e->contest.usual->nodes.count; i++)
        TC_TRY(choose_for_node(p, e->contest.usual->nodes.items[i]));
    if (!tc_tuning_has_time(p->devices->tuning) && !spares_compiling(e)) return TERCEL_OK;
    const double start_ms = tc_now_ms();
    tc_contestant winner;
    bool decided;
    TC_TRY(tc_hold_contest(&e->contest, &winner, &decided));
    if (!e->device->info.simulated) tc_tuning_spend(p->devices->tuning, tc_now_ms() - start_ms);
    const tc_choice choice = {.kernel = name_digest(winner.kernel),
                              .variant = (uint16_t)winner.variant,
                              .thorough = e->device->settings->tune};
    return decided ? tc_tuning_keep(p->devices->tuning, key, choice) : TERCEL_OK;
}

static tc_status decide_under_lock(entry *e) {
    const tc_planner *p = e->contest.planner;
    const tc_digest key = key_of(e);
    tc_choice choice = {0};
    const bool is_known = tc_tuning_find(p->devices->tuning, key, &choice) &&
                          (choice.thorough || !e->device->settings->tune);
    if (!is_known && (p->may_measure || spares_compiling(e)) && tc_can_randomize(e->contest.usual))
        TC_TRY(measure(e, key));
    if (tc_tuning_find(p->devices->tuning, key, &choice)) apply(e, choice);
    return TERCEL_OK;
}

/* Contests of two contexts at once would spoil each other's times. */
static tc_status decide(entry *e) {
    tc_cache_lock(e->device->cache);
    const tc_status status = decide_under_lock(e);
    tc_cache_unlock(e->device->cache);
    return status;
}

static entry entry_for(tc_planner *p, tc_node *node) {
    entry e = {.contest = {.planner = p, .node = node}, .device = p->devices->main};
    e.candidate_count = tc_find_candidates(e.device, node, e.candidates);
    return e;
}

/* A light product must stay exact, which only its usual kernel promises. */
static bool has_rivals(const entry *e) {
    const tc_node *node = e->contest.node;
    if (tc_node_has_trait(node, TC_OP_PRODUCT) && tc_is_light_product(node)) return false;
    for (size_t i = 0; i < e->candidate_count; i++)
        if (e->candidates[i]->flags & TC_ON_TRIAL || e->candidates[i]->variants > 1) return true;
    return false;
}

static tc_status choose_for_node(tc_planner *p, tc_node *node) {
    if (node->kernel) return TERCEL_OK;
    entry e = entry_for(p, node);
    if (!has_rivals(&e)) return TERCEL_OK;
    tc_excerpt alone;
    TC_TRY(tc_excerpt_of_node(&p->scratch, node, &alone));
    e.contest.usual = e.contest.challenger = &alone;
    return decide(&e);
}

/* ---- Offers ---------------------------------------------------------------------------------- */

typedef struct referee {
    tc_referee base;
    tc_planner *planner;
} referee;

/* How many of the nodes have no kernel on the device yet, and the last of those. */
static size_t count_unplaced(const tc_device *device, const tc_excerpt *excerpt, tc_node **last) {
    size_t count = 0;
    for (size_t i = 0; i < excerpt->nodes.count; i++) {
        tc_node *node = excerpt->nodes.items[i];
        if (tc_is_reshape(node) || node->kernel || tc_find_kernel(device, node)) continue;
        *last = node;
        count++;
    }
    return count;
}

static tc_status judge(tc_referee *base, const tc_excerpt *parts, const tc_excerpt *fused,
                       bool *wins) {
    tc_planner *p = ((referee *)base)->planner;
    tc_node *node = NULL;
    *wins = false;
    if (count_unplaced(p->devices->main, parts, &node) != 0 ||
        count_unplaced(p->devices->main, fused, &node) != 1)
        return TERCEL_OK;
    entry e = entry_for(p, node);
    e.contest.usual = parts;
    e.contest.challenger = fused;
    TC_TRY(decide(&e));
    *wins = node->kernel != NULL;
    return TERCEL_OK;
}

/* Where shapes follow from the data, as with a count of regions, they seldom come again. So of such
 * a segment only the first plan is measured. */
static tc_status start_measuring(tc_planner *p) {
    const tc_stage *segment = p->segment;
    p->may_measure = p->queues && tc_is_first(segment);
    if (p->may_measure || !p->queues) return TERCEL_OK;
    tc_cache_lock(p->devices->main->cache);
    const tc_status status = tc_tuning_meet(p->devices->tuning, segment, &p->may_measure);
    tc_cache_unlock(p->devices->main->cache);
    return status;
}

static tc_status save_choices(const tc_planner *p) {
    tc_cache_lock(p->devices->main->cache);
    const tc_status status = tc_tuning_save(p->devices->tuning);
    tc_cache_unlock(p->devices->main->cache);
    return status;
}

tc_status tc_optimize(tc_planner *p) {
    tc_device_traits traits = p->devices->main->traits;
    if (!p->devices->tuning) return tc_run_plan_passes(p->graph, &traits);
    referee judges = {.base.judge = judge, .planner = p};
    traits.referee = &judges.base;
    TC_TRY(start_measuring(p));
    TC_TRY(tc_run_plan_passes(p->graph, &traits));
    TC_FOR_NODES (node, p->graph) TC_TRY(choose_for_node(p, node));
    return save_choices(p);
}
