/* Binding outputs, and bringing a run's results to where they are wanted: the caller's memory, or a
 * buffer that holds nothing else. No output is a view of an input, a plan or the run's scratch. */
#include "engine/api/handles.h"

#include <string.h>

static tc_status place_output(tercel_context *context, size_t index, tercel_memory memory,
                              tc_span place, bool is_offer) {
    tc_side side;
    TC_TRY(tc_side_of(context->model, memory, &side));
    const tercel_type type = context->model->ports.outputs[index]->type;
    const size_t alignment = TC_MIN(TC_MAX(tc_type_size(type), 1), 8);
    TC_REQUIRE_ARGUMENT((uintptr_t)place.data % alignment == 0,
                        "its memory must be aligned to %zu bytes", alignment);
    TC_TRY(tc_claim(context));
    const bool is_ours = tc_is_in_a_buffer(&context->runner, place.data);
    tc_unclaim(context);
    TC_REQUIRE_ARGUMENT(!is_ours, "its memory must be the caller's, not an output of the context");
    tc_bound_output *output = &context->outputs[index];
    output->side = side;
    output->memory = place;
    output->is_offer = is_offer;
    return TERCEL_OK;
}

static tc_status place_named(tercel_context *context, const char *name, tercel_memory memory,
                             tc_span place, bool is_offer) {
    const tc_ports *ports = &context->model->ports;
    size_t index;
    TC_TRY(tc_find_port(ports->outputs, ports->output_count, "output", name, &index));
    TC_TRY_IN(place_output(context, index, memory, place, is_offer), "output '%s'", name);
    return TERCEL_OK;
}

tercel_status tercel_context_bind_output(tercel_context *context, const char *name,
                                         tercel_memory memory, void *data, size_t capacity) {
    TC_REQUIRE_POINTER(context);
    TC_REQUIRE_POINTER(name);
    return place_named(context, name, memory, (tc_span){data, capacity}, false);
}

tercel_status tercel_context_offer_output(tercel_context *context, const char *name,
                                          tercel_memory memory, void *data, size_t capacity) {
    TC_REQUIRE_POINTER(context);
    TC_REQUIRE_POINTER(name);
    return place_named(context, name, memory, (tc_span){data, capacity}, true);
}

const tercel_tensor *tercel_context_output(const tercel_context *context, size_t index) {
    if (!context || !context->has_results || index >= context->model->ports.output_count)
        return NULL;
    return &context->outputs[index].result;
}

static tc_slot *output_slot(const tercel_context *context, size_t index) {
    return tc_frame_slot(&context->frame, context->model->document.graph->sink->inputs[index]);
}

static size_t room_before_inputs(const tercel_context *context, const void *address) {
    size_t room = SIZE_MAX;
    for (size_t i = 0; i < context->model->ports.input_count; i++) {
        const tc_bound_input *bound = &context->inputs[i];
        const tc_slot *slot = tc_input_slot(context, i);
        tc_tensor input = slot->tensor;
        input.data = tc_holds_pointers(&input) ? slot->data[bound->side] : bound->tensor.data;
        const size_t before = tc_room_before_tensor(address, &input);
        room = TC_MIN(room, before);
    }
    return room;
}

/* How much of an output's memory can be written during the run without harm to anything else. */
static size_t undisturbed_bytes(const tercel_context *context, size_t index) {
    const tc_ports *ports = &context->model->ports;
    const tc_span memory = context->outputs[index].memory;
    size_t room = room_before_inputs(context, memory.data);
    room = TC_MIN(room, memory.bytes);
    for (size_t i = 0; i < ports->output_count; i++) {
        const size_t before = tc_room_before(memory.data, context->outputs[i].memory.data, 1);
        if (i != index) room = TC_MIN(room, before);
    }
    return room;
}

void tc_forget_results(tercel_context *context) {
    tc_end_leases(&context->runner, TC_BUFFER_RESULT);
    for (size_t i = 0; i < context->model->ports.output_count; i++)
        context->outputs[i].buffer = NULL;
}

/* Where the device shares the host's memory, its kernels write the host's results themselves. */
static void share(const tc_runner *runner, const tc_bound_output *output, tc_slot *slot) {
    tc_device *device = runner->devices->on[TC_DEVICE];
    const tc_span offer = slot->offered[TC_HOST];
    slot->shared_data = NULL;
    slot->is_shared = slot->own[TC_HOST].wants_pinned =
        device && device->traits.shares_memory && !tc_is_captured(runner) &&
        output->side == TC_HOST && !slot->offered[TC_DEVICE].data;
    if (slot->is_shared && device->backend->reaches(device, offer.data, offer.bytes))
        slot->offered[TC_DEVICE] = offer;
}

void tc_offer_memory(tercel_context *context) {
    const size_t count = context->model->ports.output_count;
    for (size_t i = count; i-- > 0;) {
        const tc_bound_output *output = &context->outputs[i];
        if (output->memory.data)
            output_slot(context, i)->offered[output->side] =
                (tc_span){output->memory.data, undisturbed_bytes(context, i)};
    }
    for (size_t i = 0; i < count; i++) output_slot(context, i)->is_shared = false;
    for (size_t i = 0; i < count; i++)
        if (!output_slot(context, i)->is_shared) /* by another output of the same value */
            share(&context->runner, &context->outputs[i], output_slot(context, i));
}

void tc_withdraw_offers(tercel_context *context) {
    for (size_t i = 0; i < context->model->ports.output_count; i++)
        memset(output_slot(context, i)->offered, 0, sizeof(tc_span[TC_SIDES]));
}

static bool overlaps_target(const tc_bound_output *output, const void *data, size_t bytes) {
    const size_t target_bytes = tc_bytes(&output->tensor);
    return output->target && target_bytes > 0 &&
           tc_room_before(data, output->target, target_bytes) < bytes;
}

/* The first of `count` outputs whose target that memory overlaps, unless it is the very place that
 * the slot's own value goes to. Gives `count` for none. */
static size_t find_overlap(const tercel_context *context, size_t count, const tc_slot *slot,
                           const void *data) {
    for (size_t i = 0; data && i < count; i++) {
        const tc_bound_output *other = &context->outputs[i];
        const bool is_its_place = other->target == data && output_slot(context, i) == slot;
        if (!is_its_place && overlaps_target(other, data, tc_bytes(&slot->tensor))) return i;
    }
    return count;
}

static tc_status check_binding(const tercel_context *context, size_t index) {
    const tc_bound_output *output = &context->outputs[index];
    const tc_slot *slot = output_slot(context, index);
    const size_t bytes = tc_bytes(&slot->tensor);
    if (!output->memory.data && output->side == TC_HOST) return TERCEL_OK;
    TC_REQUIRE_ARGUMENT(!tc_holds_pointers(&slot->tensor), "a %s cannot be bound to other memory",
                        tc_type_name(slot->tensor.type));
    TC_REQUIRE_ARGUMENT(!output->memory.data || bytes <= output->memory.bytes,
                        "%s needs %zu bytes, but %zu are bound", TC_TENSOR_TEXT(&slot->tensor),
                        bytes, output->memory.bytes);
    const size_t other = find_overlap(context, index, slot, output->memory.data);
    TC_REQUIRE_ARGUMENT(other == index, "its memory overlaps that of output '%s'",
                        context->model->ports.outputs[other]->name);
    return TERCEL_OK;
}

static tc_status choose_target(tercel_context *context, size_t index) {
    tc_bound_output *output = &context->outputs[index];
    const tc_status status = check_binding(context, index);
    output->tensor = output_slot(context, index)->tensor;
    output->target = status == TERCEL_OK ? output->memory.data : NULL;
    return output->is_offer ? TERCEL_OK : status;
}

/* Puts the value out of reach of the copies to the caller's memory, which may be an input's. */
static tc_status secure(tercel_context *context, size_t index) {
    tc_runner *runner = &context->runner;
    tc_bound_output *output = &context->outputs[index];
    tc_slot *slot = output_slot(context, index);
    if (tc_holds_pointers(&slot->tensor)) {
        const tc_tensor tensor = tc_slot_on_host(slot);
        return tc_flatten(runner, &tensor, &output->flat, TC_BUFFER_VALUE);
    }
    if (!output->target) return tc_slot_make_own(runner, slot, output->side);
    const size_t count = context->model->ports.output_count;
    for (tc_side side = 0; side < TC_SIDES; side++)
        if (find_overlap(context, count, slot, slot->data[side]) < count)
            TC_TRY(tc_slot_make_own(runner, slot, side));
    return TERCEL_OK;
}

static tc_status copy_to_target(tercel_context *context, size_t index) {
    const tc_bound_output *output = &context->outputs[index];
    if (!output->target) return TERCEL_OK;
    return tc_slot_copy_to(&context->runner, output_slot(context, index), output->target,
                           output->side);
}

static tc_status for_outputs(tercel_context *context,
                             tc_status (*action)(tercel_context *, size_t)) {
    for (size_t i = 0; i < context->model->ports.output_count; i++)
        TC_TRY_IN(action(context, i), "output '%s'", context->model->ports.outputs[i]->name);
    return TERCEL_OK;
}

/* An input may be overwritten only when the device has read it, and no overflow can make the run
 * read it again. */
static tc_status wait_to_replace_inputs(tercel_context *context) {
    tc_runner *runner = &context->runner;
    const tc_queue *queue = runner->queues[TC_DEVICE];
    if (!queue || !(queue->reads_lent || tc_is_guarding(&runner->guard))) return TERCEL_OK;
    for (size_t i = 0; i < context->model->ports.output_count; i++) {
        const tc_bound_output *output = &context->outputs[i];
        if (output->target &&
            room_before_inputs(context, output->target) < tc_bytes(&output->tensor))
            return tc_wait_for_device(runner);
    }
    return TERCEL_OK;
}

/* What can fail comes first, so a failed run leaves an input that an output was to replace. */
tc_status tc_deliver_outputs(tercel_context *context) {
    TC_TRY(for_outputs(context, choose_target));
    TC_TRY(for_outputs(context, secure));
    TC_TRY(wait_to_replace_inputs(context));
    TC_TRY(tc_check_progress(&context->runner));
    return for_outputs(context, copy_to_target);
}

static tc_buffer *result_buffer(const tercel_context *context, size_t index) {
    const tc_bound_output *output = &context->outputs[index];
    if (output->target) return NULL;
    return tc_holds_pointers(&output->tensor)
               ? output->flat.buffer
               : output_slot(context, index)->own[output->side].buffer;
}

void tc_publish_results(tercel_context *context) {
    for (size_t i = 0; i < context->model->ports.output_count; i++) {
        tc_bound_output *output = &context->outputs[i];
        tc_buffer *buffer = output->buffer = result_buffer(context, i);
        if (buffer) tc_set_buffer_use(buffer, TC_BUFFER_RESULT);
        const tc_side side = buffer ? buffer->side : output->side;
        output->result = (tercel_tensor){TERCEL_INIT(tercel_tensor),
                                         .type = output->tensor.type,
                                         .memory = side == TC_HOST ? TERCEL_HOST : TERCEL_DEVICE,
                                         .rank = (size_t)output->tensor.shape.rank,
                                         .shape = output->tensor.shape.dims,
                                         .data = buffer ? buffer->data : output->target};
    }
}
