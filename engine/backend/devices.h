/* A model's devices, and finding their kernels. */
#pragma once

#include "engine/backend/backend.h"

/* Where a tensor lies or a step runs. Only a discrete device has a side of its own. */
typedef enum tc_side { TC_HOST, TC_DEVICE, TC_SIDES } tc_side;

typedef struct tc_devices {
    tc_device *on[TC_SIDES];
    tc_device *main;                  /* the discrete one if there is one */
    struct tc_tuning *tuning;         /* if that lets its kernels compete */
    struct tc_blueprints *blueprints; /* what the model's contexts have planned; may be NULL */
} tc_devices;

/* The device's usual kernel for the node: the first that supports it and is not on trial. */
const tc_kernel *tc_find_kernel(const tc_device *device, const tc_node *node);

/* The first of each name among all that support the node, in order. Returns how many. */
enum { TC_MOST_CANDIDATES = 8 };
size_t tc_find_candidates(const tc_device *device, const tc_node *node,
                          const tc_kernel *candidates[TC_MOST_CANDIDATES]);
