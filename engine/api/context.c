/* Contexts: making one, and binding its inputs and outputs. */
#include "engine/api/handles.h"
#include "engine/base/meter.h"

static void free_runner(void *argument) {
    tc_runner *runner = argument;
    for (tc_side side = 0; side < TC_SIDES; side++)
        tc_release_buffer(runner, side, &runner->arenas[side]);
    tc_release_captured(runner);
    tc_pool_free(&runner->payload);
}

static tc_status build(tercel_context *context, const tercel_context_options *options) {
    const tercel_model *model = context->model;
    tc_pool *pool = &context->pool;
    tc_runner *runner = &context->runner;
    runner->devices = &model->devices;
    runner->settings = model->settings;
    runner->time_limit_ms = options->time_limit_ms;
    runner->profile = options->profile;
    runner->payload.allocator = context->report.allocator = pool->allocator;
    context->on_callers_stream = options->stream != NULL;
    for (tc_side side = 0; side < TC_SIDES; side++) {
        tc_device *device = model->devices.on[side];
        if (device)
            TC_TRY(device->backend->create_queue(pool, device, options->stream,
                                                 &runner->queues[side]));
    }
    TC_TRY(tc_pool_defer(pool, free_runner, runner));
    TC_NEW(context->inputs, pool, model->ports.input_count);
    TC_NEW(context->outputs, pool, model->ports.output_count);
    return tc_frame_create(runner, model->schedule, pool, &context->frame);
}

tercel_status tercel_context_create(const tercel_model *model,
                                    const tercel_context_options *options,
                                    tercel_context **context) {
    TC_REQUIRE_POINTER(context);
    *context = NULL;
    TC_REQUIRE_POINTER(model);
    tercel_context_options read;
    TC_TRY(tc_read_sized("tercel_context_options", options, &read, sizeof read));
    TC_REQUIRE_ARGUMENT(read.time_limit_ms >= 0, "the time limit must not be negative");
    tc_pool pool = {.allocator = model->settings->allocator};
    tercel_context *made = tc_pool_zeroed(&pool, 1, sizeof *made);
    if (!made) return tc_public_status(TERCEL_ERROR_MEMORY);
    made->pool = pool;
    made->model = model;
    tc_root_retain(model->pool);
    const tc_status status = build(made, &read);
    if (status == TERCEL_OK)
        *context = made;
    else
        tercel_context_free(made);
    return tc_public_status(status);
}

void tercel_context_free(tercel_context *context) {
    if (!context) return;
    tc_pool *model_pool = context->model->pool;
    tc_pool_free(&context->report);
    tc_pool_free(&context->pool);
    tc_root_release(model_pool);
}

void *tercel_context_stream(const tercel_context *context) {
    const tc_queue *queue = context ? context->runner.queues[TC_DEVICE] : NULL;
    return queue ? queue->device->backend->stream(queue) : NULL;
}

static tc_status side_of(const tercel_model *model, tercel_memory memory, tc_side *side) {
    TC_REQUIRE_ARGUMENT(
        memory == TERCEL_HOST || (memory == TERCEL_DEVICE && model->devices.on[TC_DEVICE]),
        "it must be in host memory, since the model runs on %s", model->devices.main->info.name);
    *side = memory == TERCEL_HOST ? TC_HOST : TC_DEVICE;
    return TERCEL_OK;
}

static tc_status set_input(tercel_context *context, size_t index, const tercel_tensor *tensor) {
    const tercel_model *model = context->model;
    tc_bound_input input = {.is_set = true};
    tercel_memory memory;
    TC_TRY(tc_import_header(tensor, model->settings->limits->tensor_bytes, &input.tensor, &memory));
    TC_TRY(tc_rank_check((size_t)input.tensor.shape.rank, model->settings->limits));
    TC_TRY(side_of(model, memory, &input.side));
    TC_TRY(tc_check_against_port(&input.tensor, model->ports.inputs[index]));
    context->inputs[index] = input;
    return TERCEL_OK;
}

tercel_status tercel_context_set_input(tercel_context *context, const char *name,
                                       const tercel_tensor *tensor) {
    TC_REQUIRE_POINTER(context);
    TC_REQUIRE_POINTER(name);
    const tc_ports *ports = &context->model->ports;
    size_t index;
    TC_TRY(tc_find_port(ports->inputs, ports->input_count, "input", name, &index));
    TC_TRY_IN(set_input(context, index, tensor), "input '%s'", name);
    return TERCEL_OK;
}

static tc_status place_output(tercel_context *context, const char *name, tercel_memory memory,
                              tc_buffer place, bool is_offer) {
    const tc_ports *ports = &context->model->ports;
    size_t index;
    tc_side side;
    TC_TRY(tc_find_port(ports->outputs, ports->output_count, "output", name, &index));
    TC_TRY_IN(side_of(context->model, memory, &side), "output '%s'", name);
    const size_t alignment = TC_MIN(TC_MAX(tc_type_size(ports->outputs[index]->type), 1), 8);
    TC_REQUIRE_ARGUMENT((uintptr_t)place.data % alignment == 0,
                        "output '%s': its memory must be aligned to %zu bytes", name, alignment);
    context->outputs[index].side = side;
    context->outputs[index].memory = place;
    context->outputs[index].is_offer = is_offer;
    return TERCEL_OK;
}

tercel_status tercel_context_bind_output(tercel_context *context, const char *name,
                                         tercel_memory memory, void *data, size_t capacity) {
    TC_REQUIRE_POINTER(context);
    TC_REQUIRE_POINTER(name);
    return place_output(context, name, memory, (tc_buffer){data, capacity}, false);
}

tercel_status tercel_context_offer_output(tercel_context *context, const char *name,
                                          tercel_memory memory, void *data, size_t capacity) {
    TC_REQUIRE_POINTER(context);
    TC_REQUIRE_POINTER(name);
    return place_output(context, name, memory, (tc_buffer){data, capacity}, true);
}

void tercel_cancel_flag_set(tercel_cancel_flag *flag, bool raised) {
    if (flag) __atomic_store_n(&flag->raised, raised, __ATOMIC_RELAXED);
}

void tercel_context_set_cancel_flag(tercel_context *context, const tercel_cancel_flag *flag) {
    if (context) context->runner.cancel_flag = flag;
}

void tercel_context_cancel(tercel_context *context) {
    if (context) atomic_store(&context->runner.cancelled, true);
}

const tercel_tensor *tercel_context_output(const tercel_context *context, size_t index) {
    if (!context || !context->has_results || index >= context->model->ports.output_count)
        return NULL;
    return &context->outputs[index].result;
}
