/* Binding inputs, and showing them to a run. One that lies in an output of the last run, as a
 * recurrent state does, is copied first, since the run is about to reuse that memory. */
#include "engine/api/handles.h"

#include <math.h>

tc_slot *tc_input_slot(const tercel_context *context, size_t index) {
    return tc_frame_slot(&context->frame, context->model->document.graph->inputs.items[index]);
}

static const tc_bound_output *output_at(const tercel_context *context, const void *address) {
    for (size_t i = 0; i < context->model->ports.output_count; i++) {
        const tc_buffer *buffer = context->outputs[i].buffer;
        if (buffer && tc_lies_in(address, buffer->data, buffer->capacity))
            return &context->outputs[i];
    }
    return NULL;
}

/* After a run that failed, a caller still has the address of the output before it. */
static bool repeats_copied(const tc_bound_input *old, const tc_tensor *tensor) {
    return old->is_copied && old->given == tensor->data && old->tensor.type == tensor->type &&
           tc_shape_equal(&old->tensor.shape, &tensor->shape);
}

static tc_status bind(tercel_context *context, tc_bound_input *input, const tc_tensor *tensor,
                      tc_side side) {
    const bool is_ours = tc_bytes(tensor) > 0 && tc_is_in_a_buffer(&context->runner, tensor->data);
    const tc_bound_output *source = is_ours ? output_at(context, tensor->data) : NULL;
    if (is_ours && !source) {
        TC_REQUIRE_ARGUMENT(repeats_copied(input, tensor),
                            "it is an output of an earlier run, which lasted only until the next");
        return TERCEL_OK;
    }
    tc_end_lease(&input->copy);
    *input = (tc_bound_input){.is_set = true,
                              .side = side,
                              .tensor = *tensor,
                              .given = tensor->data,
                              .copy = input->copy};
    if (!source || tc_holds_pointers(tensor)) return TERCEL_OK;
    input->source = source;
    input->offset = (size_t)((const char *)tensor->data - (const char *)source->buffer->data);
    return TERCEL_OK;
}

static tc_status set_input(tercel_context *context, size_t index, const tercel_tensor *theirs) {
    const tercel_model *model = context->model;
    tc_tensor tensor;
    tercel_memory memory;
    tc_side side;
    TC_TRY(tc_import_header(theirs, model->settings->limits->tensor_bytes, &tensor, &memory));
    TC_TRY(tc_rank_check((size_t)tensor.shape.rank, model->settings->limits));
    TC_TRY(tc_side_of(model, memory, &side));
    TC_TRY(tc_check_against_port(&tensor, model->ports.inputs[index]));
    TC_TRY(tc_claim(context));
    const tc_status status = bind(context, &context->inputs[index], &tensor, side);
    tc_unclaim(context);
    return status;
}

tercel_status tercel_context_set_input(tercel_context *context, const char *name,
                                       const tercel_tensor *tensor) {
    TC_REQUIRE_POINTER(context);
    TC_REQUIRE_POINTER(name);
    const tc_ports *ports = &context->model->ports;
    size_t index;
    const tc_status status = tc_find_port(ports->inputs, ports->input_count, "input", name, &index);
    if (status != TERCEL_OK) TC_TRY(tc_refuse_default(&context->model->document, name));
    TC_TRY(status);
    TC_TRY_IN(set_input(context, index, tensor), "input '%s'", name);
    return TERCEL_OK;
}

/* An input that stays bound to an output reads the newest, for as long as that is large enough. */
static bool has_fresh_source(const tc_bound_input *input) {
    const tc_bound_output *source = input->source;
    if (!source->buffer || source->buffer->side != input->side) return false;
    const size_t needed = input->offset + tc_bytes(&input->tensor);
    if (!input->is_copied) return needed <= source->buffer->capacity;
    return !tc_holds_pointers(&source->tensor) && needed <= tc_bytes(&source->tensor);
}

static tc_status copy_numbers(tc_runner *runner, tc_bound_input *input) {
    if (!has_fresh_source(input)) {
        TC_REQUIRE_ARGUMENT(input->is_copied, "the output that it lies in is too small or is gone");
        return TERCEL_OK;
    }
    tc_slot output = {0};
    tc_tensor tensor = input->tensor;
    tensor.data = (char *)input->source->buffer->data + input->offset;
    tc_slot_show(&output, &tensor, input->side);
    input->is_copied = false;
    TC_TRY(tc_lease_buffer(runner, &input->copy, input->side, tc_bytes(&tensor), TC_BUFFER_INPUT));
    input->tensor.data = input->copy.buffer->data;
    TC_TRY(tc_slot_copy_to(runner, &output, input->tensor.data, input->side));
    input->is_copied = !runner->capture.dry_run;
    return TERCEL_OK;
}

static bool points_into_outputs(const tercel_context *context, const tc_tensor *tensor) {
    for (size_t i = 0; i < context->model->ports.output_count; i++) {
        const tc_buffer *buffer = context->outputs[i].buffer;
        if (buffer && tc_room_before_tensor(buffer->data, tensor) < buffer->capacity) return true;
    }
    return false;
}

static tc_status import(tc_runner *runner, const tc_bound_input *input, tc_tensor *tensor) {
    *tensor = input->tensor;
    return tc_import_members(&runner->payload, runner->settings->limits, tensor);
}

static tc_status copy_if_fed_back(tercel_context *context, tc_bound_input *input) {
    if (input->source) return copy_numbers(&context->runner, input);
    if (input->is_copied || !tc_holds_pointers(&input->tensor)) return TERCEL_OK;
    tc_tensor tensor;
    TC_TRY(import(&context->runner, input, &tensor));
    if (!output_at(context, input->given) && !points_into_outputs(context, &tensor))
        return TERCEL_OK;
    TC_TRY(tc_flatten(&context->runner, &tensor, &input->copy, TC_BUFFER_INPUT));
    input->tensor.data = input->copy.buffer->data;
    input->is_copied = true;
    return TERCEL_OK;
}

static tc_status show_input(tercel_context *context, size_t index, bool executes) {
    tc_bound_input *input = &context->inputs[index];
    TC_REQUIRE_ARGUMENT(input->is_set || context->model->ports.inputs[index]->optional,
                        "it is not set");
    if (executes) TC_TRY(copy_if_fed_back(context, input));
    tc_tensor tensor = input->tensor;
    if (executes || tensor.data) TC_TRY(import(&context->runner, input, &tensor));
    tc_slot *slot = tc_input_slot(context, index);
    tc_slot_show(slot, &tensor, input->side);
    slot->is_lent = context->waits && input->side == TC_HOST;
    return TERCEL_OK;
}

tc_status tc_show_inputs(tercel_context *context, bool executes) {
    for (size_t i = 0; i < context->model->ports.input_count; i++)
        TC_TRY_IN(show_input(context, i, executes), "input '%s'",
                  context->model->ports.inputs[i]->name);
    return TERCEL_OK;
}

static bool is_finite(const tc_tensor *tensor) {
    for (int64_t i = 0, count = tc_count(tensor); i < count; i++)
        if (!isfinite(tc_real_at(tensor, i))) return false;
    return true;
}

tc_status tc_inputs_are_finite(tercel_context *context, bool *finite) {
    TC_TRY(tc_show_inputs(context, true));
    *finite = true;
    for (size_t i = 0; *finite && i < context->model->ports.input_count; i++) {
        tc_slot *slot = tc_input_slot(context, i);
        if (!tc_type_is(slot->tensor.type, TC_FLOATS)) continue;
        TC_TRY(tc_slot_fetch(&context->runner, slot, TC_HOST));
        TC_TRY(tc_finish_downloads(&context->runner));
        const tc_tensor tensor = tc_slot_on_host(slot);
        *finite = is_finite(&tensor);
    }
    return TERCEL_OK;
}
