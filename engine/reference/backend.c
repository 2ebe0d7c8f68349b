/* The `ref` backend, and the least that a backend can be. It has no kernels, so every node runs on
 * its operator's reference kernel. */
#include "engine/backend/backend.h"

static tc_status create_queue(tc_pool *pool, tc_device *device, void *stream TC_UNUSED,
                              tc_queue **queue) {
    TC_NEW(*queue, pool, 1);
    (*queue)->device = device;
    return TERCEL_OK;
}

static tc_status open_reference(tc_pool *pool, const tc_settings *settings, int index TC_UNUSED,
                                tc_device **device) {
    static const tc_backend backend = {.name = "ref", .create_queue = create_queue};
    static const tc_kernel *const none[] = {NULL};
    TC_NEW(*device, pool, 1);
    **device = (tc_device){.backend = &backend,
                           .settings = settings,
                           .kernels = none,
                           .info = {.name = "ref",
                                    .description = "plain reference kernels",
                                    .precision = TERCEL_PRECISION_FP32,
                                    .threads = 1}};
    return TERCEL_OK;
}

TC_DEVICE_KIND(ref, .open = open_reference);
