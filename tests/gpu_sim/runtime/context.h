/* Driver contexts: a primary one for each device, those that callers create, and each thread's
 * stack of current ones. All the contexts of a device reach its memory. */
#pragma once

#include "tests/gpu_sim/runtime/call.h"

typedef struct CUctx_st {
    int device;
    unsigned long long id; /* 0 until it is created, and after a reset */
    cudaStream_t legacy_stream;
    struct CUctx_st *next;
} sim_context;

/* Null if the thread has none. */
sim_context *sim_current_context(void);

/* The context that a call of the runtime works in. A thread without one is given the primary
 * context of its device, which is created for that. */
sim_context *sim_bind_context(void);

/* What cudaSetDevice does: the primary context replaces the current one. */
void sim_select_device(int device);
