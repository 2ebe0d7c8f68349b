/* The memory of values between stages, and moving them between host and device. */
#include "engine/run/runner.h"

#include <string.h>

void tc_release_buffer(tc_runner *runner, tc_side side, tc_buffer *buffer) {
    tc_device *device = runner->devices->on[TC_DEVICE];
    if (side == TC_HOST)
        tc_release(runner->settings->allocator, buffer->data);
    else if (buffer->data && !tc_keep_for_capture(runner, buffer->data, buffer->capacity))
        device->backend->release(device, buffer->data, buffer->capacity);
    *buffer = (tc_buffer){0};
}

tc_status tc_reserve(tc_runner *runner, tc_side side, tc_buffer *buffer, size_t bytes) {
    if (buffer->data && bytes <= buffer->capacity) return TERCEL_OK;
    /* What has grown once, such as a list of detections, is likely to grow again. */
    bytes = TC_MAX(buffer->data ? bytes + bytes / 4 : bytes, TC_ALIGNMENT);
    tc_release_buffer(runner, side, buffer);
    tc_device *device = runner->devices->on[TC_DEVICE];
    void *data = NULL;
    if (side == TC_HOST)
        TC_TRY_MEMORY(data = tc_allocate(runner->settings->allocator, bytes));
    else
        TC_TRY(device->backend->allocate(device, bytes, &data));
    if (side == TC_HOST) tc_prefer_huge_pages(data, bytes);
    *buffer = (tc_buffer){data, bytes};
    return TERCEL_OK;
}

void tc_slot_show(tc_slot *slot, const tc_tensor *tensor, tc_side side) {
    static max_align_t nothing; /* so that even an empty tensor is somewhere */
    const bool empty = tc_bytes(tensor) == 0;
    void *data = empty ? &nothing : tensor->data;
    slot->tensor = (tc_tensor){tensor->type, tensor->shape};
    slot->data[TC_HOST] = slot->data[TC_DEVICE] = NULL;
    slot->data[empty ? TC_HOST : side] = data;
}

static bool is_aligned(const tc_runner *runner, tc_side side, const void *data) {
    return (uintptr_t)data % TC_MAX(runner->devices->on[side]->traits.view_alignment, 1) == 0;
}

static tc_status find_room(tc_runner *runner, tc_slot *slot, size_t bytes, tc_side side,
                           void **room) {
    const tc_buffer *buffer = &slot->offered[side];
    if (!buffer->data || buffer->capacity < bytes || !is_aligned(runner, side, buffer->data)) {
        TC_TRY(tc_reserve(runner, side, &slot->own[side], bytes));
        buffer = &slot->own[side];
    }
    *room = buffer->data;
    return TERCEL_OK;
}

tc_status tc_slot_allocate(tc_runner *runner, tc_slot *slot, const tc_tensor *tensor,
                           tc_side side) {
    tc_tensor placed = {tensor->type, tensor->shape};
    TC_TRY(find_room(runner, slot, tc_bytes(tensor), side, &placed.data));
    tc_slot_show(slot, &placed, side);
    return TERCEL_OK;
}

tc_status tc_slot_copy_to(tc_runner *runner, const tc_slot *slot, void *target, tc_side side) {
    const size_t bytes = tc_bytes(&slot->tensor);
    const void *near = slot->data[side], *far = slot->data[!side];
    if (bytes == 0 || near == target) return TERCEL_OK;
    if (near && side == TC_HOST) {
        TC_TRY(tc_finish_downloads(runner));
        memmove(target, near, bytes);
        return TERCEL_OK;
    }
    tc_queue *queue = runner->queues[TC_DEVICE];
    const tc_backend *backend = queue->device->backend;
    if (near) return tc_copy_on_device(runner, target, near, bytes);
    if (side == TC_DEVICE) return backend->upload(queue, target, far, bytes);
    runner->downloading = true;
    return backend->download(queue, target, far, bytes);
}

tc_status tc_slot_fetch(tc_runner *runner, tc_slot *slot, tc_side side) {
    if (slot->data[side] && is_aligned(runner, side, slot->data[side])) return TERCEL_OK;
    void *room;
    TC_TRY(find_room(runner, slot, tc_bytes(&slot->tensor), side, &room));
    TC_TRY(tc_slot_copy_to(runner, slot, room, side));
    slot->data[side] = room;
    return TERCEL_OK;
}

tc_status tc_finish_downloads(tc_runner *runner) {
    if (!runner->downloading) return TERCEL_OK;
    runner->downloading = false;
    runner->host_syncs++;
    tc_queue *queue = runner->queues[TC_DEVICE];
    return queue->device->backend->wait(queue);
}
