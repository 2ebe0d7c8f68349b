/* Sharing CUDA with the rest of the process. Tercel works in a GPU's primary context, and every way
 * into the backend leaves the thread as it found it: with the caller's context, or with none. */
#pragma once

#include "cuda/device.h"

/* Sets the device's `context`. No thread's state changes, and no other GPU is touched. */
tc_status tc_cuda_open_context(tc_cuda_device *device);

/* A number that is new when the caller has reset the GPU, which destroys all that was on it. */
tc_status tc_cuda_context_id(const tc_cuda_device *device, unsigned long long *id);

typedef struct tc_cuda_scope {
    struct CUctx_st *callers_context;
    enum cudaStreamCaptureMode callers_mode;
} tc_cuda_scope;

/* Makes the device's context current until tc_cuda_leave(). Scopes nest. The thread is in relaxed
 * capture mode meanwhile: otherwise our allocations and waits would fail while the caller captures
 * some other stream, and void that capture. */
tc_status tc_cuda_enter(const tc_cuda_device *device, tc_cuda_scope *scope);
void tc_cuda_leave(tc_cuda_scope *scope);

/* Calls `cleanup` in a scope, and at a time when no thread of Tercel captures: freeing or unloading
 * anything may wait for the whole device. It cannot fail, and leaves the thread's message alone. */
void tc_cuda_clean_up(const tc_cuda_device *device, void (*cleanup)(void *), void *argument);

/* These bracket a capture of ours. Take no lock in between that a thread may hold as it frees. */
void tc_cuda_hold_off_waits(void);
void tc_cuda_allow_waits(void);

/* Fails unless the caller's stream is of the device's context. It may be in a capture. */
tc_status tc_cuda_check_stream(const tc_cuda_device *device, cudaStream_t stream);

/* Makes `stream` wait for the work that is now on the context's legacy default stream, and thereby
 * on its blocking streams. The host does not wait. */
tc_status tc_cuda_follow_default_stream(cudaStream_t stream, struct CUctx_st *context);
