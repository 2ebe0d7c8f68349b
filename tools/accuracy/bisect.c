/* Finds the optimization with which the outputs begin to differ, as they are turned on in order.
 * Leaving each out in turn would not do, since later ones rely on earlier ones. */
#include "engine/passes/passes.h"
#include "tools/accuracy/compare.h"

static tc_status differs_with(tc_comparing *c, size_t first_disabled, bool *differs) {
    tercel_options options = tc_quiet_options(c);
    tc_pool_rewind(&c->scratch);
    options.disable = c->document.graph->settings->disable;
    for (size_t i = first_disabled; tc_optimization_name(c->document.graph->settings, i); i++)
        TC_TRY_MEMORY(options.disable =
                          tc_pool_format(&c->scratch, "%s,%s", options.disable,
                                         tc_optimization_name(c->document.graph->settings, i)));
    tc_trial trial;
    tc_judgement judgement;
    TC_TRY(tc_run_whole(c, &c->scratch, &c->document, &options, NULL, &trial));
    TC_TRY(tc_judge(c, &c->scratch, TC_WHOLE_MODEL, &trial.results, c->expected, &judgement));
    *differs = judgement.wrong;
    return tc_report_progress(c, 0);
}

tc_status tc_bisect_optimizations(tc_comparing *c) {
    /* So many may be on with the outputs right, and with so many they differ. */
    size_t good = 0, bad = 0;
    while (tc_optimization_name(c->document.graph->settings, bad)) bad++;
    bool differs;
    TC_TRY(differs_with(c, good, &differs));
    if (differs) return TERCEL_OK;
    while (good + 1 < bad) {
        const size_t middle = (good + bad) / 2;
        TC_TRY(differs_with(c, middle, &differs));
        *(differs ? &bad : &good) = middle;
    }
    c->result->optimization = tc_optimization_name(c->document.graph->settings, good);
    return TERCEL_OK;
}
