/* A run from end to end: inputs into their slots, the graph, and outputs to where they are wanted.
 */
#include "engine/api/handles.h"
#include "engine/base/meter.h"

#include <string.h>

static tc_slot *output_slot(const tercel_context *context, size_t index) {
    return tc_frame_slot(&context->frame, context->model->document.graph->sink->inputs[index]);
}

static bool lies_in(const void *data, const tc_buffer *buffer) {
    return (uintptr_t)data - (uintptr_t)buffer->data < buffer->capacity;
}

/* An output of the last run that comes back as an input, as a recurrent state does, is about to be
 * overwritten. */
static tc_status rescue_if_fed_back(tercel_context *context, tc_slot *slot, tc_side side) {
    for (size_t i = 0; i < context->model->ports.output_count; i++) {
        const tc_slot *output = output_slot(context, i);
        if (output == slot || !lies_in(slot->data[side], &output->own[side])) continue;
        TC_TRY(tc_reserve(&context->runner, side, &slot->own[side], tc_bytes(&slot->tensor)));
        TC_TRY(tc_slot_copy_to(&context->runner, slot, slot->own[side].data, side));
        slot->data[side] = slot->own[side].data;
    }
    return TERCEL_OK;
}

static tc_status show_input(tercel_context *context, size_t index, bool needs_data) {
    const tc_bound_input *input = &context->inputs[index];
    TC_REQUIRE_ARGUMENT(input->is_set || context->model->ports.inputs[index]->optional,
                        "it is not set");
    tc_tensor tensor = input->tensor;
    if (needs_data || tensor.data)
        TC_TRY(
            tc_import_members(&context->runner.payload, context->runner.settings->limits, &tensor));
    tc_slot *slot =
        tc_frame_slot(&context->frame, context->model->document.graph->inputs.items[index]);
    tc_slot_show(slot, &tensor, input->side);
    return needs_data ? rescue_if_fed_back(context, slot, input->side) : TERCEL_OK;
}

static bool binds_device_memory(const tercel_context *context) {
    for (size_t i = 0; i < context->model->ports.input_count; i++)
        if (context->inputs[i].side == TC_DEVICE) return true;
    for (size_t i = 0; i < context->model->ports.output_count; i++)
        if (context->outputs[i].side == TC_DEVICE) return true;
    return false;
}

/* A caller that names no stream works on CUDA's default one, where its copy to an input, or its
 * reading of the last output, may still be queued. Host memory needs no such wait. */
static tc_status follow_caller(tercel_context *context) {
    tc_queue *queue = context->runner.queues[TC_DEVICE];
    if (!queue || context->on_callers_stream || !binds_device_memory(context)) return TERCEL_OK;
    return queue->device->backend->follow_caller(queue);
}

static tc_status begin(tercel_context *context, bool executes) {
    tc_runner *runner = &context->runner;
    context->has_results = false;
    context->has_run = executes;
    runner->serial++;
    runner->host_syncs = runner->graph_launches = runner->direct_steps = 0;
    runner->start_ms = tc_now_ms();
    atomic_store(&runner->cancelled, false);
    if (tc_is_cancelled(runner)) return TC_FAIL(TERCEL_ERROR_CANCELLED, "the run was cancelled");
    TC_TRY(follow_caller(context));
    tc_pool_rewind(&runner->payload);
    for (size_t i = 0; i < context->model->ports.input_count; i++)
        TC_TRY_IN(show_input(context, i, executes), "input '%s'",
                  context->model->ports.inputs[i]->name);
    return TERCEL_OK;
}

/* Lets the step that computes an output write it straight to the caller's memory. */
static void offer_memory(tercel_context *context) {
    for (size_t i = context->model->ports.output_count; i-- > 0;) {
        tc_slot *slot = output_slot(context, i);
        memset(slot->offered, 0, sizeof slot->offered);
        slot->offered[context->outputs[i].side] = context->outputs[i].memory;
    }
}

static tc_status deliver_output(tercel_context *context, size_t index) {
    tc_runner *runner = &context->runner;
    tc_bound_output *output = &context->outputs[index];
    tc_slot *slot = output_slot(context, index);
    const size_t bytes = tc_bytes(&slot->tensor);
    const bool numeric = !tc_type_is(slot->tensor.type, TC_STRINGS | TC_CONTAINERS);
    TC_REQUIRE_ARGUMENT(numeric || output->is_offer ||
                            (!output->memory.data && output->side == TC_HOST),
                        "a %s cannot be bound to other memory", tc_type_name(slot->tensor.type));
    const bool declined = output->is_offer && (!numeric || bytes > output->memory.capacity);
    const tc_side side = numeric ? output->side : TC_HOST;
    void *data = declined ? NULL : output->memory.data;
    if (data) {
        TC_REQUIRE_ARGUMENT(bytes <= output->memory.capacity,
                            "%s needs %zu bytes, but %zu are bound", TC_TENSOR_TEXT(&slot->tensor),
                            bytes, output->memory.capacity);
        TC_TRY(tc_slot_copy_to(runner, slot, data, side));
    } else {
        TC_TRY(tc_slot_fetch(runner, slot, side));
        data = slot->data[side];
    }
    slot->tensor.data = data;
    TC_TRY(tc_export_tensor(&runner->payload, &slot->tensor, &output->result));
    output->result.memory = side == TC_HOST ? TERCEL_HOST : TERCEL_DEVICE;
    return TERCEL_OK;
}

static tc_status run_once(tercel_context *context) {
    TC_TRY(begin(context, true));
    offer_memory(context);
    TC_TRY(tc_frame_run(&context->frame));
    for (size_t i = 0; i < context->model->ports.output_count; i++)
        TC_TRY_IN(deliver_output(context, i), "output '%s'",
                  context->model->ports.outputs[i]->name);
    tc_queue *queue = context->runner.queues[TC_DEVICE];
    if (queue && (context->runner.downloading || !(context->on_callers_stream || queue->captured)))
        TC_TRY(queue->device->backend->wait(queue));
    context->runner.downloading = false;
    TC_TRY(tc_check_progress(&context->runner));
    context->has_results = true;
    return TERCEL_OK;
}

static tc_status run(tercel_context *context) {
    if (tc_is_captured(&context->runner)) {
        context->runner.capture.dry_run = true;
        const tc_status status = run_once(context);
        context->runner.capture.dry_run = false;
        TC_TRY(status);
    }
    return run_once(context);
}

static tc_status prepare(tercel_context *context) {
    TC_TRY(begin(context, false));
    return tc_frame_prepare(&context->frame);
}

/* Work that a failed run has queued must not outlive the call, nor its faults reach the next. */
static void drain(tc_runner *runner) {
    tc_queue *queue = runner->queues[TC_DEVICE];
    runner->downloading = false;
    if (!queue) return;
    char first_failure[TC_MESSAGE_BYTES];
    memcpy(first_failure, tc_message_buffer(), sizeof first_failure);
    (void)queue->device->backend->wait(queue);
    memcpy(tc_message_buffer(), first_failure, sizeof first_failure);
}

static bool holds_an_input(const tercel_context *context, const tc_buffer *buffer) {
    for (size_t i = 0; i < context->model->ports.input_count; i++)
        if (lies_in(context->inputs[i].tensor.data, buffer)) return true;
    return false;
}

static bool has_fed_back_input(const tercel_context *context) {
    for (size_t i = 0; i < context->model->ports.output_count; i++)
        for (tc_side side = 0; side < TC_SIDES; side++)
            if (holds_an_input(context, &output_slot(context, i)->own[side])) return true;
    return false;
}

/* What a run gathered before memory ran out must not crowd out the next, or other contexts. */
static void give_memory_back(tercel_context *context) {
    tc_runner *runner = &context->runner;
    if (!has_fed_back_input(context)) tc_frame_empty(&context->frame);
    for (tc_side side = 0; side < TC_SIDES; side++)
        tc_release_buffer(runner, side, &runner->arenas[side]);
    tc_pool_free(&runner->payload);
    tc_cache_trim(runner->devices->main->cache);
}

typedef struct errand {
    tercel_context *context;
    tc_status (*work)(tercel_context *);
    tc_side next; /* the side whose queue is still to be entered */
} errand;

static tc_status with_queues(void *argument) {
    errand *e = argument;
    tc_queue *queue = e->next < TC_SIDES ? e->context->runner.queues[e->next++] : NULL;
    if (queue && queue->device->backend->enclose)
        return queue->device->backend->enclose(queue, with_queues, e);
    if (queue) return with_queues(e);
    const tc_status status = tc_public_status(e->work(e->context));
    if (status != TERCEL_OK) drain(&e->context->runner);
    if (status == TERCEL_ERROR_MEMORY || status == TERCEL_ERROR_LIMIT) give_memory_back(e->context);
    return status;
}

tercel_status tercel_context_run(tercel_context *context) {
    TC_REQUIRE_POINTER(context);
    context->has_results = false;
    return with_queues(&(errand){context, run});
}

static tc_status trim(tercel_context *context) {
    tc_runner *runner = &context->runner;
    for (tc_side side = 0; side < TC_SIDES; side++)
        tc_release_buffer(runner, side, &runner->arenas[side]);
    return TERCEL_OK;
}

void tercel_context_trim(tercel_context *context) {
    if (context) (void)trim(context);
}

tercel_status tercel_context_prepare(tercel_context *context) {
    TC_REQUIRE_POINTER(context);
    return with_queues(&(errand){context, prepare});
}
