/* Device memory and pinned memory that outlive runs, and the queued work that fills the former. */
#include "engine/api/handles.h"
#include "engine/base/meter.h"
#include "tercel/devices.h"

#include <string.h>

struct tercel_buffer {
    const tercel_model *model;
    tc_side side;
    void *data;
    size_t bytes;
};

static tc_status allocate(tercel_buffer *buffer) {
    tc_device *device = buffer->model->devices.on[TC_DEVICE];
    if (!device) {
        buffer->data = tc_allocate(buffer->model->settings->allocator, TC_MAX(buffer->bytes, 1));
        return buffer->data ? TERCEL_OK : TERCEL_ERROR_MEMORY;
    }
    const tc_backend *backend = device->backend;
    return (buffer->side == TC_DEVICE ? backend->allocate : backend->allocate_pinned)(
        device, buffer->bytes, &buffer->data);
}

static void release(const tercel_buffer *buffer) {
    tc_device *device = buffer->model->devices.on[TC_DEVICE];
    if (!device)
        tc_release(buffer->model->settings->allocator, buffer->data);
    else if (buffer->side == TC_DEVICE)
        device->backend->release(device, buffer->data, buffer->bytes);
    else
        device->backend->release_pinned(device, buffer->data, buffer->bytes);
}

static tc_status create(const tercel_model *model, tc_side side, size_t bytes,
                        tercel_buffer **buffer) {
    tercel_buffer *made = tc_allocate(model->settings->allocator, sizeof *made);
    TC_TRY_MEMORY(made);
    *made = (tercel_buffer){.model = model, .side = side, .bytes = bytes};
    const tc_status status = allocate(made);
    if (status != TERCEL_OK) {
        tc_release(model->settings->allocator, made);
        return status;
    }
    tc_root_retain(model->pool);
    *buffer = made;
    return TERCEL_OK;
}

tercel_status tercel_buffer_create(const tercel_model *model, size_t bytes,
                                   tercel_buffer **buffer) {
    TC_REQUIRE_POINTER(buffer);
    *buffer = NULL;
    TC_REQUIRE_POINTER(model);
    TC_REQUIRE_ARGUMENT(model->devices.on[TC_DEVICE],
                        "a buffer needs a GPU, but the model runs on %s",
                        model->devices.main->info.name);
    return tc_public_status(create(model, TC_DEVICE, bytes, buffer));
}

tercel_status tercel_buffer_create_pinned(const tercel_model *model, size_t bytes,
                                          tercel_buffer **buffer) {
    TC_REQUIRE_POINTER(buffer);
    *buffer = NULL;
    TC_REQUIRE_POINTER(model);
    return tc_public_status(create(model, TC_HOST, bytes, buffer));
}

void tercel_buffer_free(tercel_buffer *buffer) {
    if (!buffer) return;
    const tercel_model *model = buffer->model;
    release(buffer);
    tc_release(model->settings->allocator, buffer);
    tc_root_release(model->pool);
}

void *tercel_buffer_data(const tercel_buffer *buffer) {
    return buffer ? buffer->data : NULL;
}

typedef struct device_copy {
    tc_runner *runner;
    void *target;
    const void *source;
    size_t bytes;
} device_copy;

static tc_status queue_copy(void *argument) {
    const device_copy *c = argument;
    return tc_copy_on_device(c->runner, c->target, c->source, c->bytes);
}

tercel_status tercel_context_copy_output(tercel_context *context, size_t index,
                                         tercel_buffer *buffer) {
    TC_REQUIRE_POINTER(context);
    TC_REQUIRE_POINTER(buffer);
    TC_REQUIRE_ARGUMENT(buffer->model == context->model, "the buffer belongs to another model");
    TC_REQUIRE_ARGUMENT(buffer->side == TC_DEVICE, "the buffer is not in device memory");
    const tercel_tensor *output = tercel_context_output(context, index);
    TC_REQUIRE_ARGUMENT(output && output->memory == TERCEL_DEVICE,
                        "the last run left no output %zu in device memory", index);
    const size_t bytes = tercel_tensor_count(output) * tc_type_size(output->type);
    TC_REQUIRE_ARGUMENT(bytes <= buffer->bytes,
                        "output '%s' needs %zu bytes, but the buffer has %zu",
                        context->model->ports.outputs[index]->name, bytes, buffer->bytes);
    tc_queue *queue = context->runner.queues[TC_DEVICE];
    device_copy copy = {
        .runner = &context->runner, .target = buffer->data, .source = output->data, .bytes = bytes};
    return queue->device->backend->enclose(queue, queue_copy, &copy);
}

static tc_status wait_for(void *argument) {
    tc_queue *queue = argument;
    TC_TRY(queue->device->backend->wait(queue));
    return queue->device->backend->check_queued(queue);
}

tercel_status tercel_context_wait(tercel_context *context) {
    TC_REQUIRE_POINTER(context);
    tc_queue *queue = context->runner.queues[TC_DEVICE];
    return queue ? queue->device->backend->enclose(queue, wait_for, queue) : TERCEL_OK;
}

typedef struct transfer {
    const tercel_context *context;
    void *target;
    const void *source;
    tc_side to, from;
    size_t bytes;
} transfer;

static tc_status complete_transfer(void *argument) {
    const transfer *t = argument;
    tc_queue *queue = t->context->runner.queues[TC_DEVICE];
    const tc_backend *backend = queue->device->backend;
    if (queue->captured) return tc_refuse_capture("it waits for the GPU");
    if (!t->context->on_callers_stream) TC_TRY(backend->follow_caller(queue));
    TC_TRY((t->from == TC_HOST ? backend->upload
            : t->to == TC_HOST ? backend->download
                               : backend->copy)(queue, t->target, t->source, t->bytes));
    return backend->wait(queue);
}

tercel_status tercel_context_copy(tercel_context *context, void *target,
                                  tercel_memory target_memory, const void *source,
                                  tercel_memory source_memory, size_t bytes) {
    TC_REQUIRE_POINTER(context);
    if (bytes == 0) return TERCEL_OK;
    TC_REQUIRE_POINTER(target);
    TC_REQUIRE_POINTER(source);
    transfer t = {.context = context, .target = target, .source = source, .bytes = bytes};
    TC_TRY_IN(tc_side_of(context->model, target_memory, &t.to), "the target");
    TC_TRY_IN(tc_side_of(context->model, source_memory, &t.from), "the source");
    if (t.to == TC_HOST && t.from == TC_HOST) {
        memmove(target, source, bytes);
        return TERCEL_OK;
    }
    TC_TRY(tc_claim(context));
    tc_queue *queue = context->runner.queues[TC_DEVICE];
    const tc_status status = queue->device->backend->enclose(queue, complete_transfer, &t);
    tc_unclaim(context);
    return tc_public_status(status);
}

tercel_status tercel_context_graph_status(tercel_context *context) {
    TC_REQUIRE_POINTER(context);
    tc_queue *queue = context->runner.queues[TC_DEVICE];
    return queue ? queue->device->backend->check_captured(queue) : TERCEL_OK;
}
