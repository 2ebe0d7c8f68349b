/* Plans that cuDNN has compiled, kept in the user's cache folder for later processes. A file that
 * cannot be read or written only costs a compilation. */
#pragma once

#include "cuda/libraries/cudnn_plan.h"

typedef struct tc_saved_plan {
    const char *json; /* cuDNN's own account of it, with the machine code */
    size_t length;
    unsigned rank;
    bool tensor_cores;
} tc_saved_plan;

/* `key` stands for the problem and the search. `json` is NULL unless there is a sound file for
 * that key and this device, and goes with the pool. */
tc_status tc_cudnn_read_saved(tc_pool *pool, const tc_cuda_device *device, tc_digest key,
                              tc_saved_plan *saved);

tc_status tc_cudnn_save(const tc_cuda_device *device, tc_digest key, const tc_cudnn_plan *plan);
