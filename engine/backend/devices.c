/* Finds a node's kernel in a device's lists. */
#include "engine/backend/devices.h"

#include "engine/graph/op.h"

#include <string.h>

static bool supports(const tc_kernel *kernel, const tc_device *device, const tc_node *node) {
    return kernel->op == node->op->id && (!kernel->supports || kernel->supports(device, node));
}

const tc_kernel *tc_find_kernel(const tc_device *device, const tc_node *node) {
    if (node->op->find_kernel) return node->op->find_kernel(device, node);
    for (const tc_kernel *const *list = device->kernels; *list; list++)
        for (const tc_kernel *kernel = *list; kernel->run; kernel++)
            if (!(kernel->flags & TC_ON_TRIAL) && supports(kernel, device, node)) return kernel;
    return NULL;
}

size_t tc_find_candidates(const tc_device *device, const tc_node *node,
                          const tc_kernel *candidates[TC_MOST_CANDIDATES]) {
    size_t count = 0;
    for (const tc_kernel *const *list = device->kernels; *list; list++)
        for (const tc_kernel *kernel = *list; kernel->run && count < TC_MOST_CANDIDATES; kernel++)
            if (supports(kernel, device, node) &&
                (count == 0 || strcmp(candidates[count - 1]->name, kernel->name) != 0))
                candidates[count++] = kernel;
    return count;
}
