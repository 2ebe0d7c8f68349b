/* A graph's state in one context, and running its stages in order. */
#include "engine/run/runner.h"

static tc_status create_subgraphs(tc_runner *runner, const tc_stage *stage, tc_scratch *scratch,
                                  tc_stage_state *state) {
    if (!scratch->deeper) {
        TC_NEW(scratch->deeper, runner->pool, 1);
        scratch->deeper->pool.allocator = runner->pool->allocator;
    }
    TC_NEW(state->subgraphs, runner->pool, stage->subgraphs.count);
    for (size_t s = 0; s < stage->subgraphs.count; s++)
        TC_TRY(tc_frame_create(runner, stage->subgraphs.items[s], scratch->deeper,
                               &state->subgraphs[s]));
    return TERCEL_OK;
}

tc_status tc_frame_create(tc_runner *runner, const tc_schedule *schedule, tc_scratch *scratch,
                          tc_frame *frame) {
    *frame = (tc_frame){.runner = runner,
                        .schedule = schedule,
                        .scratch = &scratch->pool,
                        .payload.allocator = runner->pool->allocator,
                        .next = runner->frames};
    TC_NEW(frame->slots, runner->pool, schedule->slots.count);
    TC_NEW(frame->stages, runner->pool, schedule->stages.count);
    runner->frames = frame;
    for (size_t i = schedule->length; i < schedule->stages.count; i++)
        TC_NEW(frame->stages[i].sizes, runner->pool, 1);
    for (size_t i = 0; i < schedule->length; i++)
        if (schedule->stages.items[i]->subgraphs.count)
            TC_TRY(create_subgraphs(runner, schedule->stages.items[i], scratch, &frame->stages[i]));
    return TERCEL_OK;
}

void tc_frame_release_outputs(tc_frame *frame) {
    const tc_node *sink = frame->schedule->graph->sink;
    for (size_t i = 0; i < sink->input_count; i++)
        tc_slot_release(tc_frame_slot(frame, sink->inputs[i]));
}

static void show_constants(tc_frame *frame) {
    for (size_t i = 0; i < frame->schedule->slots.count; i++) {
        const tc_value *value = frame->schedule->slots.items[i];
        if (value->constant) tc_slot_show(&frame->slots[i], &value->tensor, TC_HOST);
    }
}

static bool needs_payload(const tc_frame *frame, const tc_value *value) {
    return !value->constant && tc_holds_pointers(&tc_frame_slot(frame, value)->tensor);
}

static size_t count_needing_payload(const tc_frame *frame, const tc_value *const *values,
                                    size_t count) {
    size_t needing = 0;
    for (size_t i = 0; i < count; i++) needing += needs_payload(frame, values[i]);
    return needing;
}

/* Lets later stages reuse the memory of values that are dead. Texts and members are shared among
 * values, so theirs is reused only when `payload_users`, the live ones that hold any, is 0. */
static void finish_stage(tc_frame *frame, const tc_stage *stage, size_t *payload_users) {
    const tc_node *node = stage->dynamic;
    *payload_users +=
        node ? count_needing_payload(frame, (const tc_value *const *)node->outputs,
                                     node->output_count)
             : count_needing_payload(frame, stage->outputs.items, stage->outputs.count);
    for (size_t i = 0; i < stage->dead_slots.count; i++) {
        const size_t slot = stage->dead_slots.items[i];
        tc_slot_release(&frame->slots[slot]);
        *payload_users -= needs_payload(frame, frame->schedule->slots.items[slot]);
    }
    if (*payload_users == 0) tc_pool_rewind(&frame->runner->payload);
}

static bool is_plannable(const tc_frame *frame, const tc_stage *stage) {
    for (size_t i = 0; i < stage->inputs.count; i++) {
        const tc_stage_input *input = &stage->inputs.items[i];
        const tc_slot *slot = tc_frame_slot(frame, input->value);
        if (input->value->producer ||
            (input->is_key && !slot->data[TC_HOST] && !slot->data[TC_DEVICE]))
            return false;
    }
    return !stage->dynamic;
}

/* Plans the widest segment that begins at `*stage` and is not refused. Ahead of a run, it stops
 * at one that the inputs' shapes do not decide. */
static tc_status choose_segment(tc_frame *frame, bool is_ahead, const tc_stage **stage) {
    const tc_stage *part = *stage;
    for (*stage = part->wider;; *stage = (*stage)->wider) {
        if (!*stage) *stage = part;
        if (is_ahead && !is_plannable(frame, *stage)) return TERCEL_OK;
        tc_stage_state *state = &frame->stages[(*stage)->index];
        TC_TRY(tc_plan_segment(frame, *stage, state));
        if (!state->plans->is_refused) return TERCEL_OK;
    }
}

const tc_stage *tc_stage_taken(const tc_frame *frame, size_t index) {
    const tc_stage *part = frame->schedule->stages.items[index];
    for (const tc_stage *stage = part->wider; stage; stage = stage->wider) {
        const tc_stage_state *state = &frame->stages[stage->index];
        if (state->serial == frame->runner->serial && state->plans && !state->plans->is_refused)
            return stage;
    }
    return part;
}

tc_status tc_frame_run(tc_frame *frame) {
    TC_TRY(tc_check_progress(frame->runner)); /* even an empty loop body must be cancellable */
    show_constants(frame);
    const tc_graph *graph = frame->schedule->graph;
    size_t payload_users = count_needing_payload(
        frame, (const tc_value *const *)graph->inputs.items, graph->inputs.count);
    for (size_t i = 0; i < frame->schedule->length;) {
        const tc_stage *stage = frame->schedule->stages.items[i];
        tc_pool_rewind(frame->scratch);
        if (!stage->dynamic) TC_TRY(choose_segment(frame, false, &stage));
        tc_stage_state *state = &frame->stages[stage->index];
        TC_TRY((stage->dynamic ? tc_run_dynamic : tc_run_segment)(frame, stage, state));
        finish_stage(frame, stage, &payload_users);
        i += stage->parts;
    }
    return TERCEL_OK;
}

tc_status tc_frame_prepare(tc_frame *frame) {
    if (frame->schedule->stages.count == 0) return TERCEL_OK;
    const tc_stage *first = frame->schedule->stages.items[0];
    tc_pool_rewind(frame->scratch);
    return choose_segment(frame, true, &first);
}
