/* Running a node that finds its own shapes, on the host, and the subgraphs that it calls. */
#include "engine/graph/evaluate.h"
#include "engine/graph/subgraph.h"
#include "engine/run/runner.h"

typedef struct caller {
    tc_frame *frame;
    const tc_stage *stage;
    tc_stage_state *state;
} caller;

static tc_status allocate_in_slot(const tc_call *call, size_t index) {
    const caller *c = call->caller;
    tc_slot *slot = tc_frame_slot(c->frame, c->stage->dynamic->outputs[index]);
    TC_TRY(tc_slot_allocate(c->frame->runner, slot, call->outputs[index], TC_HOST));
    call->outputs[index]->data = slot->data[TC_HOST];
    return TERCEL_OK;
}

/* Captured values stay on whichever side they are. */
static void pass_captures(const caller *c, tc_frame *inner, tc_value *const *captured) {
    const tc_graph *graph = inner->schedule->graph;
    for (size_t i = tc_subgraph_input_count(graph); i < graph->inputs.count; i++) {
        const tc_slot *outer = tc_frame_slot(c->frame, *captured++);
        tc_slot *slot = tc_frame_slot(inner, graph->inputs.items[i]);
        slot->tensor = outer->tensor;
        for (int side = 0; side < TC_SIDES; side++) slot->data[side] = outer->data[side];
    }
}

static tc_tensor captured_tensor(const tc_call *call, size_t index) {
    const caller *c = call->caller;
    return tc_slot_on_host(
        tc_frame_slot(c->frame, c->stage->dynamic->inputs[call->input_count + index]));
}

/* So that the text and members that a loop's body makes do not pile up over the trips. */
static tc_status run_with_own_payload(tc_frame *inner) {
    tc_pool *payload = &inner->runner->payload;
    const tc_pool outer = *payload;
    *payload = inner->payload;
    tc_pool_rewind(payload);
    const tc_status status = tc_frame_run(inner);
    inner->payload = *payload;
    *payload = outer;
    return status;
}

static tc_status run_subgraph(const tc_call *call, const tc_graph *graph, const tc_tensor *inputs,
                              tc_tensor *outputs) {
    const caller *c = call->caller;
    tc_value *const *captured = c->stage->dynamic->inputs + call->input_count;
    tc_frame *inner = c->state->subgraphs;
    for (; inner->schedule->graph != graph; inner++)
        captured += inner->schedule->graph->capture_count;
    tc_frame_release_outputs(inner);
    pass_captures(c, inner, captured);
    for (size_t i = 0; i < tc_subgraph_input_count(graph); i++)
        tc_slot_show(tc_frame_slot(inner, graph->inputs.items[i]), &inputs[i], TC_HOST);
    TC_TRY(run_with_own_payload(inner));
    for (size_t i = 0; i < tc_subgraph_output_count(graph); i++) {
        tc_slot *slot = tc_frame_slot(inner, graph->sink->inputs[i]);
        TC_TRY(tc_slot_fetch(inner->runner, slot, TC_HOST));
        outputs[i] = tc_slot_on_host(slot);
    }
    return tc_finish_downloads(inner->runner);
}

static const tc_subgraph_runner subgraph_runner = {.run = run_subgraph,
                                                   .captured = captured_tensor};

static tc_status make_call(caller *c, tc_call *call) {
    const tc_node *node = c->stage->dynamic;
    tc_runner *runner = c->frame->runner;
    tc_pool *scratch = c->frame->scratch;
    const size_t input_count = node->input_count - node->capture_count;
    tc_tensor *tensors, **pointers;
    TC_NEW(tensors, scratch, input_count + node->output_count);
    TC_NEW(pointers, scratch, input_count + node->output_count);
    for (size_t i = 0; i < input_count + node->output_count; i++) {
        if (i < input_count && !node->inputs[i]) continue;
        pointers[i] = &tensors[i];
        if (i >= input_count) continue;
        tc_slot *slot = tc_frame_slot(c->frame, node->inputs[i]);
        TC_TRY(tc_slot_fetch(runner, slot, TC_HOST));
        tensors[i] = tc_slot_on_host(slot);
    }
    *call = (tc_call){.op = node->op,
                      .params = node->params,
                      .inputs = (const tc_tensor *const *)pointers,
                      .outputs = pointers + input_count,
                      .input_count = input_count,
                      .output_count = node->output_count,
                      .settings = runner->settings,
                      .scratch = scratch,
                      .payload = &runner->payload,
                      .allocate = allocate_in_slot,
                      .subgraphs = &subgraph_runner,
                      .caller = c};
    return tc_finish_downloads(runner);
}

static tc_status run_node(caller *c) {
    tc_call call;
    TC_TRY(tc_check_progress(c->frame->runner));
    TC_TRY(make_call(c, &call));
    TC_TRY(tc_call_reference(&call));
    for (size_t i = 0; i < call.output_count; i++)
        tc_slot_show(tc_frame_slot(c->frame, c->stage->dynamic->outputs[i]), call.outputs[i],
                     TC_HOST);
    return TERCEL_OK;
}

tc_status tc_run_dynamic(tc_frame *frame, const tc_stage *stage, tc_stage_state *state) {
    tc_runner *runner = frame->runner;
    if (state->serial != runner->serial) state->timing = (tc_timing){0};
    state->serial = runner->serial;
    const double start_ms = runner->profile ? tc_now_ms() : 0, profiled_ms = runner->profiled_ms;
    TC_TRY(tc_node_blame(stage->dynamic, run_node(&(caller){frame, stage, state})));
    for (size_t s = 0; s < stage->subgraphs.count; s++)
        tc_frame_release_outputs(&state->subgraphs[s]);
    if (runner->profile) tc_add_time(runner, &state->timing, start_ms, profiled_ms);
    return TERCEL_OK;
}
