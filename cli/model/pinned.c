/* Pinned copies of tensors and frames. */
#include "cli/model/pinned.h"

#include <string.h>

static tc_exit pinned_copy(const tercel_model *model, const void *data, size_t bytes,
                           tc_list *buffers, void **copy) {
    tercel_buffer *buffer = NULL;
    TC_NEED(tc_from_library(tercel_buffer_create_pinned(model, bytes, &buffer)));
    tc_list_add(buffers, buffer);
    *copy = memcpy(tercel_buffer_data(buffer), data, bytes);
    return TC_EXIT_OK;
}

/* 0 for what the GPU never sees. */
static size_t numeric_bytes(const tercel_tensor *tensor) {
    if (!tc_holds_numbers(tensor->type)) return 0;
    return tercel_tensor_count(tensor) * tercel_type_size(tensor->type);
}

static tc_exit pin_input(const tc_feed *feed, size_t index, tercel_context *context,
                         tc_list *buffers) {
    const tc_array *array = feed->inputs[index].array;
    if (!array || numeric_bytes(&array->view) == 0) return TC_EXIT_OK;
    tercel_tensor tensor = array->view;
    void *copy;
    TC_NEED(pinned_copy(feed->model, tensor.data, numeric_bytes(&tensor), buffers, &copy));
    tensor.data = copy;
    return tc_from_library(
        tercel_context_set_input(context, feed->ports.items[index].name, &tensor));
}

static tc_exit pin_output(const tercel_model *model, size_t index, tercel_context *context,
                          tc_list *buffers) {
    const tercel_tensor *last = tercel_context_output(context, index);
    const size_t bytes = numeric_bytes(last);
    if (bytes == 0) return TC_EXIT_OK;
    void *room;
    TC_NEED(pinned_copy(model, last->data, bytes, buffers, &room));
    return tc_from_library(tercel_context_offer_output(
        context, tercel_model_output(model, index)->name, TERCEL_HOST, room, bytes));
}

tc_exit tc_pin_tensors(const tc_feed *feed, tercel_context *context, tc_list *buffers) {
    for (size_t i = 0; i < feed->ports.count; i++) TC_NEED(pin_input(feed, i, context, buffers));
    for (size_t i = 0; i < tercel_model_output_count(feed->model); i++)
        TC_NEED(pin_output(feed->model, i, context, buffers));
    return TC_EXIT_OK;
}

tc_exit tc_pin_frame(const tercel_model *model, tercel_frame *frame, tc_list *buffers) {
    const size_t row = 3 * frame->width, pitch = frame->pitch ? frame->pitch : row;
    void *copy;
    TC_NEED(pinned_copy(model, frame->data, (frame->height - 1) * pitch + row, buffers, &copy));
    frame->data = copy;
    return TC_EXIT_OK;
}

static void free_buffer(void *buffer) {
    tercel_buffer_free(buffer);
}

void tc_free_pinned(tc_list *buffers) {
    tc_list_clear(buffers, free_buffer);
}
