/* The memory of values between stages, and moving them between host and device. */
#include "engine/run/runner.h"

#include <string.h>

void tc_slot_show(tc_slot *slot, const tc_tensor *tensor, tc_side side) {
    static max_align_t nothing; /* so that even an empty tensor is somewhere */
    const bool empty = tc_bytes(tensor) == 0;
    void *data = empty ? &nothing : tensor->data;
    slot->tensor = (tc_tensor){tensor->type, tensor->shape};
    slot->data[TC_HOST] = slot->data[TC_DEVICE] = NULL;
    slot->data[empty ? TC_HOST : side] = data;
    slot->is_lent = false;
}

static bool is_aligned(const tc_runner *runner, tc_side side, const void *data) {
    return (uintptr_t)data % TC_MAX(runner->devices->on[side]->traits.view_alignment, 1) == 0;
}

static bool suits(const tc_runner *runner, const tc_span *offer, size_t bytes, tc_side side) {
    return offer->data && offer->bytes >= bytes && is_aligned(runner, side, offer->data);
}

static tc_status find_room(tc_runner *runner, tc_slot *slot, size_t bytes, tc_side side,
                           bool shares, void **room) {
    tc_lease *own = &slot->own[shares ? TC_HOST : side];
    if (suits(runner, &slot->offered[side], bytes, side)) {
        *room = slot->offered[side].data;
    } else {
        TC_TRY(tc_lease_buffer(runner, own, shares ? TC_HOST : side, bytes, TC_BUFFER_VALUE));
        *room = own->buffer->data;
    }
    if (shares) slot->shared_data = *room;
    return TERCEL_OK;
}

/* What kernels write to shared memory is on the host too, once the run has waited. */
static void show_shared_data(tc_runner *runner, tc_slot *slot, tc_side side) {
    const bool is_there = slot->shared_data && slot->data[TC_DEVICE] == slot->shared_data;
    if (!is_there || side != TC_HOST || slot->data[TC_HOST]) return;
    slot->data[TC_HOST] = slot->shared_data;
    runner->downloading = true;
}

tc_status tc_slot_allocate(tc_runner *runner, tc_slot *slot, const tc_tensor *tensor,
                           tc_side side) {
    tc_tensor placed = {tensor->type, tensor->shape};
    TC_TRY(find_room(runner, slot, tc_bytes(tensor), side, slot->is_shared && side == TC_DEVICE,
                     &placed.data));
    tc_slot_show(slot, &placed, side);
    return TERCEL_OK;
}

tc_status tc_slot_copy_to(tc_runner *runner, tc_slot *slot, void *target, tc_side side) {
    show_shared_data(runner, slot, side);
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
    runner->copied_bytes[side] += bytes;
    if (side == TC_DEVICE)
        return (slot->is_lent ? backend->upload_lent : backend->upload)(queue, target, far, bytes);
    runner->downloading = true;
    return backend->download(queue, target, far, bytes);
}

tc_status tc_slot_fetch(tc_runner *runner, tc_slot *slot, tc_side side) {
    show_shared_data(runner, slot, side);
    if (slot->data[side] && is_aligned(runner, side, slot->data[side])) return TERCEL_OK;
    void *room;
    TC_TRY(find_room(runner, slot, tc_bytes(&slot->tensor), side, false, &room));
    TC_TRY(tc_slot_copy_to(runner, slot, room, side));
    slot->data[side] = room;
    return TERCEL_OK;
}

tc_status tc_slot_make_own(tc_runner *runner, tc_slot *slot, tc_side side) {
    show_shared_data(runner, slot, side);
    tc_lease *own = &slot->own[side];
    if (tc_holds_buffer(own) && slot->data[side] == own->buffer->data) return TERCEL_OK;
    TC_TRY(tc_lease_buffer(runner, own, side, tc_bytes(&slot->tensor), TC_BUFFER_VALUE));
    TC_TRY(tc_slot_copy_to(runner, slot, own->buffer->data, side));
    slot->data[side] = own->buffer->data;
    return TERCEL_OK;
}

tc_status tc_wait_for_device(tc_runner *runner) {
    tc_queue *queue = runner->queues[TC_DEVICE];
    const tc_host_work work = runner->before_wait;
    runner->before_wait = (tc_host_work){0};
    if (work.call) work.call(work.argument);
    runner->downloading = false;
    TC_TRY(queue->device->backend->wait(queue));
    if (!queue->overflowed || !tc_is_guarding(&runner->guard)) return TERCEL_OK;
    return TC_FAIL(TERCEL_ERROR_INVALID, "float16 has overflowed");
}

tc_status tc_finish_downloads(tc_runner *runner) {
    if (!runner->downloading) return TERCEL_OK;
    runner->host_syncs++;
    return tc_wait_for_device(runner);
}
