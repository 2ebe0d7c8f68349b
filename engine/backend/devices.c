/* Finds a node's kernel in a device's lists. */
#include "engine/backend/devices.h"

#include "engine/graph/op.h"

const tc_kernel *tc_find_kernel(const tc_device *device, const tc_node *node) {
    if (node->op->find_kernel) return node->op->find_kernel(device, node);
    for (const tc_kernel *const *list = device->kernels; *list; list++)
        for (const tc_kernel *kernel = *list; kernel->run; kernel++)
            if (kernel->op == node->op->id && (!kernel->supports || kernel->supports(device, node)))
                return kernel;
    return NULL;
}
