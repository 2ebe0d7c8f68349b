/* Describing a context's plans, step by step. */
#include "engine/api/handles.h"
#include "engine/base/meter.h"

#include <string.h>

typedef struct reporting {
    tercel_context *context;
    tercel_plan_info *info;
    size_t arena_bytes[TC_SIDES];
    tc_workload workload;
} reporting;

static const char *device_name(const reporting *r, tc_side side) {
    return r->context->model->devices.on[side]->backend->name;
}

static tc_status add(reporting *r, const tc_node *node, tercel_step_info step) {
    tc_pool *pool = &r->context->report;
    step.op = tc_op_type(node->op);
    /* Copies, since the plan may be dropped before the description is. */
    TC_TRY_MEMORY(step.name = tc_pool_format(pool, "%s", tc_node_label(node)));
    TC_TRY_MEMORY(step.kernel = tc_pool_format(pool, "%s", step.kernel));
    TC_TRY_MEMORY(step.output = tc_pool_format(pool, "%s", step.output));
    TC_PUSH(pool, &r->context->steps, step);
    return TERCEL_OK;
}

static tc_status add_plan(reporting *r, const tc_plan *plan) {
    for (int side = 0; side < TC_SIDES; side++)
        r->arena_bytes[side] = TC_MAX(r->arena_bytes[side], plan->arena_bytes[side]);
    tc_add_workload(&r->workload, plan->workload);
    for (size_t i = 0; i < plan->steps.count; i++) {
        const tc_step *step = &plan->steps.items[i];
        const tc_op *op = step->node->op;
        TC_TRY(add(r, step->node,
                   (tercel_step_info){.kernel = step->kernel_name,
                                      .device = device_name(r, step->side),
                                      .output = TC_TENSOR_TEXT(step->call.outputs[0]),
                                      .flops = op->flops ? op->flops(&step->call) : 0,
                                      .start_ms = step->timing.start_ms,
                                      .duration_ms = step->timing.duration_ms}));
    }
    return TERCEL_OK;
}

/* Before a run, a segment after a data-dependent shape has only its nodes to show. */
static tc_status add_unplanned(reporting *r, const tc_stage *stage) {
    const char *device = r->context->model->devices.main->backend->name;
    for (size_t i = 0; i < stage->nodes.count; i++)
        TC_TRY(add(
            r, stage->nodes.items[i],
            (tercel_step_info){.kernel = "chosen at run time", .device = device, .output = ""}));
    return TERCEL_OK;
}

static tc_status add_frame(reporting *r, const tc_frame *frame);

static tc_status add_dynamic(reporting *r, const tc_stage *stage, const tc_stage_state *state) {
    TC_TRY(add(r, stage->dynamic,
               (tercel_step_info){.kernel = stage->subgraphs.count ? "control flow" : "reference",
                                  .device = device_name(r, TC_HOST),
                                  .output = "",
                                  .start_ms = state->timing.start_ms,
                                  .duration_ms = state->timing.duration_ms}));
    for (size_t s = 0; s < stage->subgraphs.count; s++) TC_TRY(add_frame(r, &state->subgraphs[s]));
    return TERCEL_OK;
}

static bool is_reached(const tc_frame *frame, size_t stage) {
    return frame->stages[stage].serial == frame->runner->serial && frame->runner->serial != 0;
}

static tc_status add_frame(reporting *r, const tc_frame *frame) {
    for (size_t i = 0; i < frame->schedule->length; i += tc_stage_taken(frame, i)->parts) {
        const tc_stage *stage = tc_stage_taken(frame, i);
        const tc_stage_state *state = &frame->stages[stage->index];
        const bool reached = is_reached(frame, stage->index);
        if (!reached && r->context->has_run) continue;
        r->info->segments += !stage->dynamic;
        TC_TRY(stage->dynamic ? add_dynamic(r, stage, state)
               : reached      ? add_plan(r, state->plans)
                              : add_unplanned(r, stage));
    }
    return TERCEL_OK;
}

static tc_status predict_waits(tercel_context *context, size_t *waits) {
    const tc_frame *frame = &context->frame;
    const tc_schedule *schedule = frame->schedule;
    tc_tensor *inputs;
    TC_NEW(inputs, &context->report, schedule->slots.count);
    for (size_t i = 0; i < schedule->slots.count; i++)
        inputs[i] = (tc_tensor){frame->slots[i].tensor.type, frame->slots[i].tensor.shape};
    if (schedule->length == 0) return TERCEL_OK;
    const tc_stage *first = tc_stage_taken(frame, 0);
    return tc_predict_waits(first, inputs, is_reached(frame, first->index) ? frame->stages[first->index].plans : NULL,
                            context->runner.devices, &context->report, waits);
}

/* With the caller's inputs and outputs on the host. */
static void predict_copies(const tc_stage *stage, const tc_plan *plan, size_t bytes[TC_SIDES]) {
    for (size_t i = 0; i < stage->inputs.count; i++)
        if (plan->inputs[i].side == TC_DEVICE && !stage->inputs.items[i].value->producer)
            bytes[TC_DEVICE] += tc_bytes(&plan->inputs[i].value->tensor);
    for (const tc_step *s = plan->steps.items; s < plan->steps.items + plan->steps.count; s++)
        if (s->kind == TC_STEP_UPLOAD || s->kind == TC_STEP_DOWNLOAD)
            bytes[s->kind == TC_STEP_UPLOAD ? TC_DEVICE : TC_HOST] += tc_bytes(s->call.outputs[0]);
    for (size_t i = 0; i < stage->outputs.count; i++)
        if (plan->outputs[i].side == TC_DEVICE &&
            tc_is_output(stage->schedule->graph, stage->outputs.items[i]))
            bytes[TC_HOST] += tc_bytes(&plan->outputs[i].value->tensor);
}

static void report_copies(const tercel_context *context, tercel_plan_info *info) {
    const tc_frame *frame = &context->frame;
    size_t predicted[TC_SIDES] = {0};
    for (size_t i = 0; !context->has_run && i < frame->schedule->stages.count; i++)
        if (is_reached(frame, i) && !frame->schedule->stages.items[i]->dynamic &&
            !frame->stages[i].plans->is_refused)
            predict_copies(frame->schedule->stages.items[i], frame->stages[i].plans, predicted);
    const size_t *bytes = context->has_run ? context->runner.copied_bytes : predicted;
    info->upload_bytes = bytes[TC_DEVICE];
    info->download_bytes = bytes[TC_HOST];
}

static tc_status describe(tercel_context *context, const tercel_plan_info **plan) {
    const tc_runner *runner = &context->runner;
    tc_pool_rewind(&context->report);
    memset(&context->steps, 0, sizeof context->steps);
    reporting r = {context};
    TC_NEW(r.info, &context->report, 1);
    TC_TRY(add_frame(&r, &context->frame));
    r.info->step_count = context->steps.count;
    r.info->arena_bytes = r.arena_bytes[TC_HOST] + r.arena_bytes[TC_DEVICE];
    r.info->weight_bytes = tc_cache_bytes(runner->devices->main->cache);
    r.info->host_syncs = runner->host_syncs;
    if (!context->has_run && runner->queues[TC_DEVICE])
        TC_TRY(predict_waits(context, &r.info->host_syncs));
    r.info->graph_launches = runner->graph_launches;
    r.info->direct_steps = runner->direct_steps;
    report_copies(context, r.info);
    /* A run also knows how often a loop executed its plans. */
    const tc_workload workload = context->has_run ? runner->workload : r.workload;
    r.info->launches = workload.launches;
    r.info->device_bytes = workload.bytes;
    *plan = r.info;
    return TERCEL_OK;
}

tercel_status tercel_context_plan(tercel_context *context, const tercel_plan_info **plan) {
    TC_REQUIRE_POINTER(context);
    TC_REQUIRE_POINTER(plan);
    TC_TRY(tc_claim(context));
    const tc_status status = describe(context, plan);
    tc_unclaim(context);
    return tc_public_status(status);
}

const tercel_step_info *tercel_context_step(const tercel_context *context, size_t index) {
    return context && index < context->steps.count ? &context->steps.items[index] : NULL;
}
