/* Learning from a run that overflowed. */
#include "engine/passes/range_check.h"
#include "engine/run/runner.h"

#include <stdio.h>

void tc_begin_guarded_run(tc_runner *runner) {
    runner->queues[TC_DEVICE]->overflowed = false;
    runner->guard.revision = runner->devices->main->revision;
    runner->guard.tensors_shown = 0;
}

bool tc_repeats_observation(tc_guard *guard, const tc_node *node) {
    if (!tc_node_has_trait(node, TC_OP_OBSERVES) || tc_is_range_check(node)) return false;
    const bool repeats = guard->checks_ranges && guard->tensors_shown > 0;
    if (repeats) guard->tensors_shown--;
    if (!guard->checks_ranges) guard->tensors_shown++;
    return repeats;
}

void tc_begin_range_check(tc_runner *runner) {
    runner->guard.checks_ranges = true;
    runner->guard.misfits = (tc_name_set){.pool.allocator = runner->settings->allocator};
}

static void name_misfits(const tc_runner *runner) {
    enum { MOST_NAMES = 8, NAME_BYTES = 80, QUOTES = 4 };
    char names[MOST_NAMES * (NAME_BYTES + QUOTES) + 1] = "", rest[32] = "";
    size_t count = 0, length = 0;
    for (const tc_listed_name *listed = runner->guard.misfits.first; listed; listed = listed->next)
        if (count++ < MOST_NAMES)
            length += (size_t)snprintf(names + length, sizeof names - length, "%s'%.*s'",
                                       length ? ", " : "", NAME_BYTES, listed->name);
    if (count > MOST_NAMES) snprintf(rest, sizeof rest, " and %zu more", count - MOST_NAMES);
    tc_log(runner->settings, TERCEL_LOG_WARNING,
           "float16 overflowed, so the run was repeated, and these nodes are float32 from now on: "
           "%s%s",
           names, rest);
}

/* Without memory for a name, the run still has its results, and the next overflow tries again. */
static void widen_misfits(const tc_guard *guard, tc_name_set *wide) {
    for (const tc_listed_name *listed = guard->misfits.first; listed; listed = listed->next)
        if (tc_name_set_add(wide, listed->name) != TERCEL_OK) return;
}

/* A check may find nothing because another context has widened the nodes meanwhile. */
static void learn(tc_runner *runner, bool is_complete) {
    tc_guard *guard = &runner->guard;
    tc_device *device = runner->devices->main;
    tc_name_set *wide = device->traits.wide_nodes;
    tc_cache_lock(device->cache);
    const bool widens_some = guard->misfits.first && !wide->has_all;
    const bool widens_all = !guard->misfits.first && !wide->has_all && is_complete &&
                            device->revision == guard->revision;
    if (widens_some) widen_misfits(guard, wide);
    if (widens_all) wide->has_all = true;
    if (widens_some || widens_all) device->revision++;
    guard->is_on = !wide->has_all;
    tc_cache_unlock(device->cache);
    if (widens_some) name_misfits(runner);
    if (widens_all)
        tc_log(runner->settings, TERCEL_LOG_WARNING,
               "float16 overflowed, so the run was repeated. No node could be blamed, so all "
               "layers are float32 from now on");
}

void tc_end_range_check(tc_runner *runner, bool inputs_are_finite, bool is_complete) {
    if (inputs_are_finite)
        learn(runner, is_complete);
    else
        tc_log(runner->settings, TERCEL_LOG_INFO,
               "an input is not finite, so the run was repeated in float32");
    tc_pool_free(&runner->guard.misfits.pool);
    runner->guard.checks_ranges = false;
}
