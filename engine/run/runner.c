/* Making and freeing the state of a context. */
#include "engine/run/runner.h"

static void free_runner(void *argument) {
    tc_runner *runner = argument;
    tc_drop_plans(runner, false);
    TC_FOR_BUFFERS (buffer, runner) tc_set_buffer_use(buffer, TC_BUFFER_FREE);
    tc_release_working_memory(runner);
    tc_release_captured(runner);
}

tc_status tc_runner_open(tc_runner *runner, tc_pool *pool, const tc_devices *devices,
                         const tercel_context_options *options) {
    *runner = (tc_runner){.pool = pool,
                          .devices = devices,
                          .settings = devices->main->settings,
                          .guard.is_on = devices->main->traits.wide_nodes != NULL,
                          .arenas[TC_DEVICE].side = TC_DEVICE,
                          .scratch.pool.allocator = pool->allocator,
                          .payload.allocator = pool->allocator,
                          .time_limit_ms = options->time_limit_ms,
                          .profile = options->profile};
    STAILQ_INIT(&runner->buffers);
    for (tc_side side = 0; side < TC_SIDES; side++) {
        tc_device *device = devices->on[side];
        if (device)
            TC_TRY(device->backend->create_queue(pool, device, options->stream,
                                                 &runner->queues[side]));
    }
    return tc_pool_defer(pool, free_runner, runner);
}
