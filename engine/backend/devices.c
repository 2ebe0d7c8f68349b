/* Opens the devices that the options name, and defines the `ref` backend, which has no kernels of
 * its own: every node falls back on its operator's reference. */
#include "engine/backend/devices.h"

#include "engine/cpu/cpu.h"
#include "engine/custom/custom.h"
#include "engine/ops/op.h"

#include <stdlib.h>
#include <string.h>

static const tc_backend reference_backend;

static tc_status open_reference(tc_pool *pool, const tc_settings *settings, int index,
                                tc_device **device) {
    (void)index;
    static const tc_kernel *const none[] = {NULL};
    TC_NEW(*device, pool, 1);
    **device = (tc_device){&reference_backend, settings, .kernels = none,
                           .info = {"ref", "plain reference kernels", TERCEL_PRECISION_FP32, 1}};
    return TERCEL_OK;
}

static tc_status create_reference_queue(tc_pool *pool, tc_device *device, void *stream,
                                        tc_queue **queue) {
    (void)stream;
    TC_NEW(*queue, pool, 1);
    (*queue)->device = device;
    return TERCEL_OK;
}

static const tc_backend reference_backend = {"ref", open_reference, create_reference_queue};

static tc_status open_cuda(tc_pool *pool, const tc_settings *settings, int index,
                           tc_device **device, bool *has_gpu) {
    const tc_backend *backend;
    TC_TRY(tc_load_cuda(index, &backend, has_gpu));
    return backend->open(pool, settings, index, device);
}

static void free_pool(void *pool) {
    tc_pool_free(pool);
}

/* The attempt has a pool of its own, so that a model on the CPU keeps nothing on the GPU. */
static tc_status open_cuda_if_usable(tc_pool *pool, const tc_settings *settings,
                                     tc_device **device) {
    tc_pool *attempt;
    TC_NEW(attempt, pool, 1);
    attempt->allocator = pool->allocator;
    TC_TRY(tc_pool_defer(pool, free_pool, attempt));
    bool has_gpu;
    const tc_status status = open_cuda(attempt, settings, 0, device, &has_gpu);
    if (status != TERCEL_ERROR_DEVICE && status != TERCEL_ERROR_MEMORY) return status;
    if (has_gpu)
        tc_log(settings, TERCEL_LOG_WARNING, "running on the CPU, as the GPU cannot be used: %s",
               tc_message_buffer());
    else
        tc_log(settings, TERCEL_LOG_INFO, "no usable GPU: %s", tc_message_buffer());
    *device = NULL;
    tc_pool_free(attempt);
    return TERCEL_OK;
}

static bool parse_cuda_name(const char *name, int *index) {
    *index = 0;
    if (strcmp(name, "cuda") == 0) return true;
    if (strncmp(name, "cuda:", 5) != 0) return false;
    const size_t digits = strspn(name + 5, "0123456789");
    *index = (int)strtol(name + 5, NULL, 10);
    return digits >= 1 && digits <= 4 && name[5 + digits] == '\0';
}

static tc_status open_named(tc_pool *pool, const tc_settings *settings, tc_device **on) {
    const char *name = settings->device;
    int index;
    bool has_gpu;
    if (strcmp(name, "ref") == 0) return open_reference(pool, settings, 0, &on[TC_HOST]);
    if (strcmp(name, "auto") == 0)
        TC_TRY(open_cuda_if_usable(pool, settings, &on[TC_DEVICE]));
    else if (parse_cuda_name(name, &index))
        TC_TRY_IN(open_cuda(pool, settings, index, &on[TC_DEVICE], &has_gpu), "cannot use %s",
                  name);
    else if (strcmp(name, "cpu") != 0)
        return TC_FAIL(TERCEL_ERROR_ARGUMENT,
                       "unknown device '%s': use auto, cuda, cuda:N, cpu or ref", name);
    return tc_cpu_backend.open(pool, settings, 0, &on[TC_HOST]);
}

tc_status tc_open_devices(tc_pool *pool, const tc_settings *settings, tc_devices *devices) {
    *devices = (tc_devices){0};
    TC_TRY(open_named(pool, settings, devices->on));
    devices->main = devices->on[devices->on[TC_DEVICE] ? TC_DEVICE : TC_HOST];
    tc_cache *cache; /* made last, so that it is emptied while the devices are still open */
    TC_TRY(tc_cache_create(pool, &cache));
    for (int side = 0; side < TC_SIDES; side++)
        if (devices->on[side]) devices->on[side]->cache = cache;
    return TERCEL_OK;
}

const tc_kernel *tc_find_kernel(const tc_device *device, const tc_node *node) {
    if (tc_is_custom(node->op)) return tc_custom_kernel(device, node);
    for (const tc_kernel *const *list = device->kernels; *list; list++)
        for (const tc_kernel *kernel = *list; kernel->op; kernel++)
            if (strcmp(kernel->op, node->op->name) == 0 &&
                (!kernel->supports || kernel->supports(device, node)))
                return kernel;
    return NULL;
}
