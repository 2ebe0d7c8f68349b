/* Making, matching and freeing plans. */
#include "engine/graph/weight.h"
#include "engine/passes/passes.h"
#include "engine/plan/blueprint.h"
#include "engine/plan/strands.h"

#include <string.h>

static tc_status start(tc_planner *p, size_t input_count, size_t output_count) {
    const tc_settings *settings = p->devices->main->settings;
    p->scratch = (tc_pool){.allocator = settings->allocator};
    tc_pool pool = p->scratch;
    tc_plan *plan;
    TC_NEW(plan, &pool, 1);
    plan->pool = pool;
    p->plan = plan;
    plan->revision = p->devices->main->revision;
    plan->input_count = input_count;
    plan->output_count = output_count;
    plan->base_count = TC_SIDES + input_count + output_count;
    TC_NEW(plan->bases, &plan->pool, plan->base_count);
    TC_NEW(plan->inputs, &plan->pool, input_count);
    TC_NEW(plan->outputs, &plan->pool, output_count);
    TC_TRY_MEMORY(p->graph = tc_graph_create(&plan->pool, settings, TC_SHAPED));
    p->graph->cache = p->devices->main->cache;
    return TERCEL_OK;
}

static tc_status place(tc_planner *p) {
    TC_TRY(tc_place(p));
    tc_find_views(p);
    p->plan->host_syncs = tc_count_waits(p);
    return TERCEL_OK;
}

tc_status tc_place_excerpt(tc_planner *p, const tc_excerpt *excerpt) {
    TC_TRY(start(p, excerpt->inputs.count, excerpt->outputs.count));
    TC_TRY(tc_excerpt_copy(excerpt, p->graph));
    for (size_t i = 0; i < excerpt->inputs.count; i++)
        p->plan->inputs[i].value = p->graph->inputs.items[i];
    return place(p);
}

static tc_status start_segment(tc_planner *p) {
    const tc_stage *segment = p->segment;
    return start(p, segment->inputs.count, segment->outputs.count + tc_is_merged(segment));
}

static tc_status specialize(tc_planner *p, const tc_tensor *inputs) {
    TC_TRY(start_segment(p));
    return tc_specialize(p, inputs);
}

/* Such a plan seldom runs twice, so its kernels are not worth a contest. */
static tc_status add_range_checks(tc_planner *p) {
    tc_device_traits traits = p->devices->main->traits;
    traits.misfits = p->misfits;
    p->plan->checks_ranges = true;
    return tc_run_plan_passes(p->graph, &traits);
}

static tc_status optimize(tc_planner *p, const tc_tensor *inputs) {
    TC_TRY(specialize(p, inputs));
    return p->misfits ? add_range_checks(p) : tc_optimize(p);
}

static tc_status make_blueprint(tc_planner *p, const tc_tensor *inputs, tc_blueprint **blueprint) {
    TC_TRY(optimize(p, inputs));
    tc_pool_free(&p->scratch);
    return tc_add_blueprint(p, blueprint);
}

/* The nodes that check ranges report to one context, so they are not shared. */
static tc_status find_graph(tc_planner *p, const tc_tensor *inputs) {
    if (p->misfits || !p->devices->blueprints) return optimize(p, inputs);
    tc_blueprint *blueprint = tc_find_blueprint(p->devices, p->segment, inputs);
    if (!blueprint) TC_TRY(make_blueprint(p, inputs, &blueprint));
    const tc_status status = start_segment(p);
    if (p->plan)
        p->plan->blueprint = blueprint;
    else
        tc_release_blueprint(blueprint);
    return status != TERCEL_OK ? status : tc_copy_blueprint(blueprint, p);
}

static tc_status build(tc_planner *p, const tc_tensor *inputs) {
    TC_TRY(find_graph(p, inputs));
    TC_TRY(place(p));
    TC_TRY(tc_prepare_steps(p));
    TC_TRY(tc_find_rounds(p));
    TC_TRY(tc_lay_out_memory(p));
    if (p->plan->recorder) TC_TRY(tc_examine_plan(p->plan, tc_count_workload));
#ifndef NDEBUG
    if (p->plan->recorder) TC_TRY(tc_examine_plan(p->plan, tc_check_strands));
#endif
    if (p->weights && p->weights->sole_segment == p->segment->first_part)
        tc_release_after_sole_plan(p->weights);
    return TERCEL_OK;
}

static tc_status finish(tc_planner *p, tc_status status, tc_plan **plan) {
    tc_pool_free(&p->scratch);
    if (status == TERCEL_OK)
        *plan = p->plan;
    else
        tc_free_plan(p->plan);
    return status;
}

/* Whatever is wrong with the model, the segments will say so in their turn. */
static bool is_refusal(const tc_planner *p, tc_status status) {
    return tc_is_merged(p->segment) &&
           (status == TERCEL_ERROR_UNSUPPORTED ||
            (p->culprit && (status == TERCEL_ERROR_INVALID || status == TERCEL_ERROR_LIMIT)));
}

/* A plan that only remembers which inputs it is for. */
static tc_status make_refusal(tc_planner *p, const tc_tensor *inputs) {
    tc_log(p->devices->main->settings, TERCEL_LOG_INFO,
           "shapes that depend on data cut the model into segments: %s", tc_message_buffer());
    tc_pool_free(&p->scratch);
    tc_free_plan(p->plan);
    p->plan = NULL;
    TC_TRY(start(p, p->segment->inputs.count, 0));
    p->plan->is_refused = true;
    p->plan->checks_ranges = p->misfits != NULL;
    return tc_copy_inputs(p, inputs);
}

tc_status tc_make_plan(const tc_stage *segment, const tc_tensor *inputs, const tc_devices *devices,
                       tc_queue *const *queues, struct tc_name_set *misfits, tc_plan **plan) {
    tc_planner p = {segment, devices, queues, .misfits = misfits};
    const tc_status status = build(&p, inputs);
    return finish(&p, is_refusal(&p, status) ? make_refusal(&p, inputs) : status, plan);
}

tc_status tc_rehearse_plan(const tc_stage *segment, const tc_tensor *inputs,
                           const tc_devices *devices, tc_plan **plan, const tc_node **culprit) {
    tc_planner p = {segment, devices};
    tc_status status = specialize(&p, inputs);
    if (status == TERCEL_OK && devices->on[TC_DEVICE]) status = tc_optimize(&p);
    if (status == TERCEL_OK && devices->on[TC_DEVICE]) status = place(&p);
    *culprit = p.culprit;
    return finish(&p, status, plan);
}

void tc_bind_plan(const tc_plan *plan) {
    for (size_t i = 0; i < plan->bindings.count; i++) {
        const tc_binding *binding = &plan->bindings.items[i];
        char *base = plan->bases[binding->base];
        *binding->address = base ? base + binding->offset : NULL;
    }
}

tc_status tc_examine_plan(tc_plan *plan, tc_status (*examine)(tc_plan *plan)) {
    enum { SPACING_BITS = 42 };
    const uintptr_t beyond_real_memory = (uintptr_t)1 << 60;
    for (uintptr_t i = 0; i < plan->base_count; i++) /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
        plan->bases[i] = (void *)(beyond_real_memory + (i << SPACING_BITS));
    tc_bind_plan(plan);
    const tc_status status = examine(plan);
    memset(plan->bases, 0, plan->base_count * sizeof *plan->bases);
    tc_bind_plan(plan);
    return status;
}

void tc_forget_recordings(tc_plan *plan) {
    for (size_t i = 0; i < plan->steps.count; i++) {
        tc_step *step = &plan->steps.items[i];
        if (step->recording) plan->recorder->backend->forget(plan->recorder, step->recording);
        step->recording = NULL;
    }
}

void tc_free_plan(tc_plan *plan) {
    if (!plan) return;
    if (plan->held_by_capture) { /* the last of its two owners frees it */
        plan->held_by_capture = false;
        return;
    }
    tc_forget_recordings(plan);
    tc_blueprint *blueprint = plan->blueprint;
    tc_pool_free(&plan->pool);
    tc_release_blueprint(blueprint);
}

static bool same_elements(const tc_tensor *a, const tc_tensor *b) {
    if (tc_bytes(a) == 0) return true;
    /* These hold pointers, which say nothing of what they point to. */
    if (tc_type_is(a->type, TC_STRINGS | TC_CONTAINERS)) return false;
    return memcmp(a->data, b->data, tc_bytes(a)) == 0;
}

bool tc_plan_fits(const tc_plan *plan, const tc_stage *segment, const tc_tensor *inputs) {
    for (size_t i = 0; i < segment->inputs.count; i++) {
        const tc_tensor *planned = &plan->inputs[i].value->tensor;
        if (planned->type != inputs[i].type || !tc_shape_equal(&planned->shape, &inputs[i].shape))
            return false;
        if (segment->inputs.items[i].is_key && !same_elements(planned, &inputs[i])) return false;
    }
    return true;
}
