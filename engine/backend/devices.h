/* A model's devices, and finding their kernels. */
#pragma once

#include "engine/backend/backend.h"

/* Where a tensor lies or a step runs. Only a discrete device has a side of its own. */
typedef enum tc_side { TC_HOST, TC_DEVICE, TC_SIDES } tc_side;

typedef struct tc_devices {
    tc_device *on[TC_SIDES];
    tc_device *main; /* the discrete one if there is one */
} tc_devices;

/* The device's first kernel that supports the node, or NULL. */
const tc_kernel *tc_find_kernel(const tc_device *device, const tc_node *node);
