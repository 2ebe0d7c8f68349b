/* Checks and times the contestants. A simulated device has no times of its own, so there the cost
 * model ranks them, and the winner is checked only if that is quick. With the option `tune`, such a
 * quick contest is held as on a card, with the times that a test has scripted. */
#include "engine/plan/contest.h"

#include "engine/backend/trials.h"
#include "engine/graph/evaluate.h"
#include "engine/plan/trial.h"
#include "engine/tuning/describe.h"

#include <math.h>

typedef struct holding {
    tc_contest *contest;
    tc_device *device;
    tc_pool pool;
    tc_testbed testbed;
    bool times;
    tc_contestant best;
} holding;

static void report_time(const holding *h, const tc_contestant *c, double microseconds) {
    tc_log(h->device->settings, TERCEL_LOG_INFO, "timed %s; %s %u; %.2f us",
           tc_describe_node(h->contest->node).text, c->kernel ? c->kernel->name : "parts",
           c->variant, microseconds);
}

static void report_difference(const holding *h, const tc_contestant *c) {
    tc_log(h->device->settings, TERCEL_LOG_WARNING,
           "variant %u of the kernel '%s' is passed over for %s: it gives other results than the "
           "usual one on this card",
           c->variant, c->kernel->name, tc_describe_node(h->contest->node).text);
}

static tc_status open_trial(const holding *h, const tc_contestant *c, tc_trial **trial) {
    const tc_contest *contest = h->contest;
    contest->node->kernel = c->kernel;
    contest->node->variant = c->variant;
    return tc_trial_open(contest->planner,
                         c == &contest->holder ? contest->usual : contest->challenger, trial);
}

/* One whose algorithm refused on the way has run a stand-in, whose time is not its own. */
static tc_status try_out(holding *h, tc_pool *pool, tc_contestant *c, tc_verdict *verdict) {
    const unsigned revision = h->device->revision;
    tc_trial *trial;
    TC_TRY(open_trial(h, c, &trial));
    TC_TRY(tc_trial_check(pool, trial, &h->testbed, verdict));
    if (*verdict == TC_DIFFERS) report_difference(h, c);
    if (*verdict == TC_AGREES && h->times) {
        TC_TRY(tc_trial_time(trial, &c->microseconds));
        if (h->device->revision == revision) report_time(h, c, c->microseconds);
        c->microseconds += c->handicap;
    }
    if (*verdict != TC_AGREES || h->device->revision != revision) c->microseconds = INFINITY;
    return TERCEL_OK;
}

static tc_status try_out_and_free(holding *h, tc_contestant *c, tc_verdict *verdict) {
    tc_pool pool = {.allocator = h->pool.allocator};
    const tc_status status = try_out(h, &pool, c, verdict);
    tc_pool_free(&pool);
    return status;
}

static bool is_quick_to_simulate(const tc_excerpt *excerpt, tc_pool *pool) {
    enum { MOST_BYTES = 128 << 10, MOST_OPERATIONS = 8 << 20 };
    double bytes = 0, operations = 0;
    for (size_t i = 0; i < excerpt->nodes.count; i++) {
        const tc_node *node = excerpt->nodes.items[i];
        if (tc_is_reshape(node)) continue;
        tc_call call = {0};
        if (tc_node_call(&(tc_graph){0}, node, pool, &call) != TERCEL_OK) return false;
        bytes += (double)tc_node_bytes(node);
        operations += node->op->flops ? node->op->flops(&call) : 0;
    }
    return bytes <= MOST_BYTES && operations <= MOST_OPERATIONS;
}

static tc_status set_expectations(holding *h) {
    tc_contest *contest = h->contest;
    tc_verdict verdict;
    TC_TRY(tc_testbed_open(&h->pool, contest->planner->queues[TC_DEVICE], contest->usual,
                           &h->testbed));
    return try_out_and_free(h, &contest->holder, &verdict);
}

/* With "library-kernels" disabled, ours need only be right. */
static void set_the_mark(holding *h) {
    const bool is_barred = tc_is_disabled(h->device->settings, "library-kernels");
    h->best.microseconds = is_barred ? INFINITY : h->contest->holder.microseconds;
}

/* A library's later choices seldom take under two thirds of the time of its first. */
static bool is_out_of_reach(const holding *h, const tc_contestant *c) {
    const tc_contestant *holder = &h->contest->holder;
    return !h->device->settings->tune && c->kernel == holder->kernel &&
           2 * holder->microseconds > 3 * h->best.microseconds;
}

static tc_status time_all(holding *h) {
    TC_TRY(set_expectations(h));
    set_the_mark(h);
    const tc_kernel *exhausted = NULL;
    for (size_t i = 0; i < h->contest->contestants.count; i++) {
        tc_contestant *c = &h->contest->contestants.items[i];
        tc_verdict verdict;
        if (c->kernel == exhausted || is_out_of_reach(h, c)) continue;
        TC_TRY(try_out_and_free(h, c, &verdict));
        if (verdict == TC_DECLINES) exhausted = c->kernel;
        if (c->microseconds < h->best.microseconds) h->best = *c;
    }
    return TERCEL_OK;
}

/* Ours come in the order of their estimates, so few need a check. */
static tc_status trust_estimates(holding *h) {
    tc_contest *contest = h->contest;
    tc_trial *usual;
    TC_TRY(open_trial(h, &contest->holder, &usual));
    contest->holder.microseconds = tc_trial_estimate(usual) + contest->holder.handicap;
    set_the_mark(h);
    const bool checks = is_quick_to_simulate(contest->usual, &h->pool);
    for (size_t i = 0; i < contest->contestants.count; i++) {
        tc_contestant *c = &contest->contestants.items[i];
        tc_verdict verdict;
        if (c->microseconds >= h->best.microseconds) continue;
        if (checks && !h->testbed.has_expected) TC_TRY(set_expectations(h));
        if (checks) TC_TRY(try_out_and_free(h, c, &verdict));
        if (c->microseconds < h->best.microseconds) h->best = *c;
    }
    return TERCEL_OK;
}

tc_status tc_hold_contest(tc_contest *contest, tc_contestant *winner, bool *decided) {
    tc_device *device = contest->planner->devices->main;
    holding h = {
        .contest = contest, .device = device, .pool.allocator = device->settings->allocator};
    h.times = !device->info.simulated ||
              (device->settings->tune && is_quick_to_simulate(contest->usual, &h.pool));
    const tc_status status = (h.times ? time_all : trust_estimates)(&h);
    tc_pool_free(&h.pool);
    contest->node->kernel = NULL;
    contest->node->variant = 0;
    *winner = h.best;
    *decided = status == TERCEL_OK;
    return status == TERCEL_ERROR_MEMORY || status == TERCEL_ERROR_LIMIT ? TERCEL_OK : status;
}
