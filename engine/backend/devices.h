/* Choosing and opening the devices of a model. */
#ifndef TERCEL_ENGINE_BACKEND_DEVICES_H
#define TERCEL_ENGINE_BACKEND_DEVICES_H

#include "engine/backend/backend.h"

/* Where a tensor lies or a step runs. Only a discrete device has a side of its own. */
typedef enum tc_side { TC_HOST, TC_DEVICE, TC_SIDES } tc_side;

typedef struct tc_devices {
    tc_device *on[TC_SIDES];
    tc_device *main; /* the discrete one if there is one */
} tc_devices;

/* As settings->device asks. They go with the pool. */
tc_status tc_open_devices(tc_pool *pool, const tc_settings *settings, tc_devices *devices);

/* The device's first kernel that supports the node, or NULL. */
const tc_kernel *tc_find_kernel(const tc_device *device, const tc_node *node);

/* Loads libtercel_cuda.so, but only once a driver and that GPU are known to be there. Whatever
 * the result, `has_gpu` tells whether the process has been given a GPU, usable or not. */
tc_status tc_load_cuda(int index, const tc_backend **backend, bool *has_gpu);

#endif
