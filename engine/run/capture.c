/* A list of what callers' graphs refer to. */
#include "engine/run/capture.h"

#include "engine/run/runner.h"

/* A plan, or an address on the device. */
typedef struct tc_hold {
    tc_plan *plan;
    const void *address;
    void *memory; /* the block around the address, once the runner has let go of it */
    size_t bytes;
    struct tc_hold *next;
} tc_hold;

bool tc_is_captured(const tc_runner *runner) {
    return runner->queues[TC_DEVICE] && runner->queues[TC_DEVICE]->captured;
}

static tc_status add_hold(tc_runner *runner, tc_hold hold) {
    tc_hold *added = tc_allocate(runner->settings->allocator, sizeof *added);
    TC_TRY_MEMORY(added);
    *added = hold;
    added->next = runner->capture.holds;
    runner->capture.holds = added;
    return TERCEL_OK;
}

static tc_hold *find_hold(const tc_runner *runner, const void *memory, size_t bytes) {
    tc_hold *hold = runner->capture.holds;
    while (hold && (uintptr_t)hold->address - (uintptr_t)memory >= bytes) hold = hold->next;
    return hold;
}

/* Holding memory that is the caller's, or on the host, has no effect. */
static tc_status hold_address(tc_runner *runner, const void *address) {
    if (!address || find_hold(runner, address, 1)) return TERCEL_OK;
    return add_hold(runner, (tc_hold){.address = address});
}

tc_status tc_capture_plan(tc_runner *runner, tc_plan *plan) {
    if (runner->profile) return tc_refuse_capture("the context times every step");
    /* Libraries load code, and may allocate or wait, when they first run a kernel. */
    if (!plan->has_run) return tc_refuse_capture("the context has not run these shapes before");
    if (runner->capture.dry_run) return TERCEL_OK;
    for (size_t i = 0; i < plan->base_count; i++) TC_TRY(hold_address(runner, plan->bases[i]));
    if (!plan->held_by_capture) TC_TRY(add_hold(runner, (tc_hold){.plan = plan}));
    plan->held_by_capture = true;
    return TERCEL_OK;
}

tc_status tc_copy_on_device(tc_runner *runner, void *target, const void *source, size_t bytes) {
    tc_queue *queue = runner->queues[TC_DEVICE];
    if (runner->capture.dry_run) return TERCEL_OK;
    if (queue->captured) {
        TC_TRY(hold_address(runner, target));
        TC_TRY(hold_address(runner, source));
    }
    return queue->device->backend->copy(queue, target, source, bytes);
}

/* Nothing is released during a capture either, since that waits for the whole device. */
bool tc_keep_for_capture(tc_runner *runner, void *memory, size_t bytes) {
    if (tc_is_captured(runner)) (void)hold_address(runner, memory);
    tc_hold *hold = find_hold(runner, memory, bytes);
    if (!hold) return false;
    hold->memory = memory;
    hold->bytes = bytes;
    return true;
}

void tc_release_captured(tc_runner *runner) {
    tc_device *device = runner->devices->on[TC_DEVICE];
    for (tc_hold *hold; (hold = runner->capture.holds);) {
        runner->capture.holds = hold->next;
        if (hold->memory) device->backend->release(device, hold->memory, hold->bytes);
        tc_free_plan(hold->plan);
        tc_release(runner->settings->allocator, hold);
    }
}
