/* Device memory that outlives runs, and the queued work that fills it. */
#include "engine/api/handles.h"
#include "engine/base/meter.h"

struct tercel_buffer {
    const tercel_model *model;
    void *data;
    size_t bytes;
};

tercel_status tercel_buffer_create(const tercel_model *model, size_t bytes,
                                   tercel_buffer **buffer) {
    TC_REQUIRE_POINTER(buffer);
    *buffer = NULL;
    TC_REQUIRE_POINTER(model);
    tc_device *device = model->devices.on[TC_DEVICE];
    TC_REQUIRE_ARGUMENT(device, "a buffer needs a GPU, but the model runs on %s",
                        model->devices.main->info.name);
    tercel_buffer *made = tc_allocate(model->settings->allocator, sizeof *made);
    if (!made) return tc_public_status(TERCEL_ERROR_MEMORY);
    *made = (tercel_buffer){.model = model, .bytes = bytes};
    const tc_status status = device->backend->allocate(device, bytes, &made->data);
    if (status != TERCEL_OK) {
        tc_release(model->settings->allocator, made);
        return tc_public_status(status);
    }
    tc_root_retain(model->pool);
    *buffer = made;
    return TERCEL_OK;
}

void tercel_buffer_free(tercel_buffer *buffer) {
    if (!buffer) return;
    const tercel_model *model = buffer->model;
    tc_device *device = model->devices.on[TC_DEVICE];
    device->backend->release(device, buffer->data, buffer->bytes);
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
    return queue->device->backend->wait(queue);
}

tercel_status tercel_context_wait(tercel_context *context) {
    TC_REQUIRE_POINTER(context);
    tc_queue *queue = context->runner.queues[TC_DEVICE];
    return queue ? queue->device->backend->enclose(queue, wait_for, queue) : TERCEL_OK;
}
