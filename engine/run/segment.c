/* Running a segment: find or make its plan, give that its memory, and execute it. */
#include "engine/run/runner.h"

static tc_status describe_inputs(tc_frame *frame, const tc_stage *stage, tc_tensor **inputs) {
    TC_NEW(*inputs, frame->scratch, stage->inputs.count);
    for (size_t i = 0; i < stage->inputs.count; i++) {
        tc_slot *slot = tc_frame_slot(frame, stage->inputs.items[i].value);
        if (stage->inputs.items[i].is_key) TC_TRY(tc_slot_fetch(frame->runner, slot, TC_HOST));
        (*inputs)[i] = tc_slot_on_host(slot);
    }
    return tc_finish_downloads(frame->runner);
}

tc_status tc_plan_segment(tc_frame *frame, const tc_stage *stage, tc_stage_state *state) {
    tc_runner *runner = frame->runner;
    tc_tensor *inputs;
    TC_TRY(describe_inputs(frame, stage, &inputs));
    TC_TRY(tc_find_plan(runner, stage, state, inputs));
    tc_plan *plan = state->plans;
    if (plan->serial != runner->serial && runner->profile)
        for (size_t i = 0; i < plan->steps.count; i++) plan->steps.items[i].timing = (tc_timing){0};
    state->serial = plan->serial = runner->serial;
    return TERCEL_OK;
}

static tc_slot *output_slot(const tc_frame *frame, const tc_stage *stage, size_t index) {
    return index < stage->outputs.count ? tc_frame_slot(frame, stage->outputs.items[index])
                                        : frame->stages[stage->index].sizes;
}

/* A recording holds addresses. So once a caller's device memory has moved between runs, the plan
 * uses memory of the context's own in its place: one copy costs less than launching step by step.
 */
static bool keeps_moving(const tc_runner *runner, tc_plan_port *port, const void *callers) {
    if (port->side != TC_DEVICE || !callers || tc_is_captured(runner) ||
        tc_is_disabled(runner->settings, "cuda-graphs"))
        return false;
    port->moves |= port->callers && port->callers != callers;
    port->callers = callers;
    return port->moves;
}

static tc_status place_input(tc_runner *runner, tc_plan_port *port, tc_slot *slot) {
    const void *there = slot->data[port->side];
    if (keeps_moving(runner, port, tc_is_in_a_buffer(runner, there) ? NULL : there))
        return tc_slot_make_own(runner, slot, port->side);
    return tc_slot_fetch(runner, slot, port->side);
}

/* Padding must not reach the caller's memory. */
static tc_status place_output(tc_runner *runner, tc_plan_port *port, tc_slot *slot) {
    const tc_span offered = slot->offered[port->side];
    if (port->extent.is_bounded || keeps_moving(runner, port, offered.data))
        slot->offered[port->side] = (tc_span){0};
    TC_TRY(tc_slot_allocate(runner, slot, &port->value->tensor, port->side));
    slot->offered[port->side] = offered;
    return TERCEL_OK;
}

static tc_status find_bases(tc_frame *frame, const tc_stage *stage, const tc_plan *plan,
                            void **bases) {
    tc_runner *runner = frame->runner;
    for (tc_side side = 0; side < TC_SIDES; side++, bases++) {
        if (side == TC_DEVICE && plan->arena_bytes[side] == 0) continue;
        TC_TRY(tc_reserve(runner, &runner->arenas[side], plan->arena_bytes[side]));
        *bases = runner->arenas[side].data;
    }
    for (size_t i = 0; i < stage->inputs.count; i++, bases++) {
        tc_plan_port *port = &plan->inputs[i];
        tc_slot *slot = tc_frame_slot(frame, stage->inputs.items[i].value);
        if (port->value->constant || port->value->use_count == 0) continue;
        TC_TRY(place_input(runner, port, slot));
        *bases = slot->data[port->side];
    }
    for (size_t i = 0; i < plan->output_count; i++, bases++) {
        tc_plan_port *port = &plan->outputs[i];
        tc_slot *slot = output_slot(frame, stage, i);
        if (port->value->constant) {
            tc_slot_show(slot, &port->value->tensor, TC_HOST);
            continue;
        }
        TC_TRY(place_output(runner, port, slot));
        *bases = slot->data[port->side];
    }
    return TERCEL_OK;
}

static tc_side side_of_base(const tc_stage *stage, const tc_plan *plan, size_t base) {
    if (base < TC_SIDES) return (tc_side)base;
    const size_t port = base - TC_SIDES, inputs = stage->inputs.count;
    return port < inputs ? plan->inputs[port].side : plan->outputs[port - inputs].side;
}

/* Recordings hold device addresses, so they are out of date when one of those moves. */
static void bind(const tc_stage *stage, tc_plan *plan, void *const *bases) {
    bool moved = false;
    for (size_t i = 0; i < plan->base_count; i++) {
        if (plan->bases[i] == bases[i]) continue;
        plan->bases[i] = bases[i];
        moved = true;
        if (side_of_base(stage, plan, i) == TC_DEVICE) plan->is_warm = false;
    }
    if (moved) tc_bind_plan(plan);
}

/* The live elements lie densely at the start, so only the shapes change. */
static tc_status drop_padding(tc_frame *frame, const tc_stage *stage, const tc_plan *plan) {
    tc_slot *sizes = frame->stages[stage->index].sizes;
    if (tc_bytes(&sizes->tensor) == 0) return TERCEL_OK;
    TC_TRY(tc_slot_fetch(frame->runner, sizes, TC_HOST));
    TC_TRY(tc_finish_downloads(frame->runner));
    for (size_t i = 0; i < stage->outputs.count; i++) {
        const tc_plan_port *port = &plan->outputs[i];
        if (!port->extent.is_bounded) continue;
        tc_slot *slot = output_slot(frame, stage, i);
        const tc_side side = slot->data[TC_HOST] ? TC_HOST : TC_DEVICE;
        tc_tensor live = {slot->tensor.type, slot->tensor.shape, slot->data[side]};
        live.shape.dims[port->extent.axis] = ((int64_t *)sizes->data[TC_HOST])[port->extent.place];
        tc_slot_show(slot, &live, side);
    }
    return TERCEL_OK;
}

static tc_status run_plan(tc_frame *frame, const tc_stage *stage, tc_plan *plan) {
    const bool is_new = plan->bases[TC_HOST] == NULL;
    void **bases;
    TC_NEW(bases, frame->scratch, plan->base_count);
    TC_TRY(find_bases(frame, stage, plan, bases));
    bind(stage, plan, bases);
    if (tc_is_captured(frame->runner)) {
        TC_TRY(tc_capture_plan(frame->runner, plan));
        return tc_execute(frame, plan, false);
    }
    if (!plan->is_warm) tc_forget_recordings(plan);
    /* Recording pays only if the plan recurs at the same addresses. A model's first segment nearly
     * always does; others, and one whose addresses have moved, must show it first. */
    const bool record = plan->is_warm || (is_new && tc_is_first(stage));
    TC_TRY(tc_execute(frame, plan, record));
    plan->is_warm = plan->has_run = true;
    return TERCEL_OK;
}

tc_status tc_run_segment(tc_frame *frame, const tc_stage *stage, tc_stage_state *state) {
    TC_TRY(run_plan(frame, stage, state->plans));
    return tc_is_merged(stage) ? drop_padding(frame, stage, state->plans) : TERCEL_OK;
}
