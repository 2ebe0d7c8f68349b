/* From a bound graph to a schedule that contexts can plan. */
#include "engine/plan/load.h"

#include "engine/passes/passes.h"

static bool has_fixed_shape(const tc_stage_input *input) {
    const tercel_port *port = input->value->declared;
    if (input->is_key || input->value->producer || !port->has_shape || port->optional ||
        !tc_type_is(port->type, TC_SCALARS))
        return false;
    for (size_t i = 0; i < port->rank; i++)
        if (port->shape[i] < 0) return false;
    return true;
}

/* On a GPU no plan is the last word: when a library refuses, the next kernel packs anew. */
static const tc_stage *find_sole_segment(const tc_schedule *schedule, const tc_devices *devices) {
    if (schedule->stages.count == 0 || devices->on[TC_DEVICE]) return NULL;
    const tc_stage *first = schedule->stages.items[0];
    if (first->dynamic) return NULL;
    /* With fixed shapes, it is the same one of these that every context comes to run. */
    for (const tc_stage *stage = first; stage; stage = stage->wider)
        for (size_t i = 0; i < stage->inputs.count; i++)
            if (!has_fixed_shape(&stage->inputs.items[i])) return NULL;
    return first;
}

tc_status tc_optimize_model(tc_graph *graph, const tc_devices *devices,
                            const tc_schedule **schedule) {
    TC_TRY(tc_run_load_passes(graph, &devices->main->traits));
    if (!tc_is_disabled(graph->settings, "fold-constants"))
        TC_TRY(tc_precompute(graph, devices->on[TC_HOST]));
    tc_schedule *made;
    TC_TRY(tc_make_schedule(graph, &made));
    if (devices->main->traits.tuned && !tc_is_disabled(graph->settings, "bounded-axes"))
        TC_TRY(tc_merge_stages(made));
    *schedule = made;
    return tc_adopt_originals(*schedule, find_sole_segment(*schedule, devices),
                              devices->main->cache);
}
