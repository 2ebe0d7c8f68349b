/* The driver's contexts, after "Interactions with the CUDA Driver API" in cuda_runtime_api.h. */
#include "tests/gpu_sim/runtime/context.h"
#include "tests/gpu_sim/runtime/create_context.h"

#include <cuda.h>

#include "tests/gpu_sim/runtime/stream.h"

enum { MAX_DEPTH = 16 };

static sim_context primaries[SIM_MAX_DEVICES], *others;
static _Thread_local sim_context *stack[MAX_DEPTH];
static _Thread_local int depth, selected_device;

sim_context *sim_current_context(void) {
    return depth > 0 ? stack[depth - 1] : NULL;
}

static void note_device(void) {
    sim_current_device = depth > 0 ? stack[depth - 1]->device : selected_device;
}

static void push(sim_context *context) {
    if (depth == MAX_DEPTH) sim_fault("contexts are pushed and never popped");
    stack[depth++] = context;
    note_device();
}

static void replace_current(sim_context *context) {
    depth -= depth > 0;
    if (context) push(context);
    note_device();
}

static sim_context *activate(sim_context *context, int device) {
    context->device = device;
    if (!context->id) context->id = ++sim_count.contexts;
    return context;
}

sim_context *sim_bind_context(void) {
    if (depth == 0) sim_select_device(selected_device);
    return activate(sim_current_context(), sim_current_context()->device);
}

void sim_select_device(int device) {
    selected_device = device;
    replace_current(activate(&primaries[device], device));
}

/* What was made in the context is not looked for: using it afterwards goes unnoticed. */
cudaError_t cudaDeviceReset(void) {
    SIM_CALL();
    primaries[sim_current_device].id = 0;
    return cudaSuccess;
}

static bool is_device(CUdevice device) {
    return device >= 0 && device < sim_setting.device_count;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
    SIM_LIBRARY_CALL((CUresult)entry);
    if (!is_device(device)) return CUDA_ERROR_INVALID_DEVICE;
    *context = activate(&primaries[device], device);
    return CUDA_SUCCESS;
}

/* The runtime is taken to keep its own reference. */
CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
    return is_device(device) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned *flags, int *active) {
    SIM_RELEASE();
    if (!is_device(device)) return CUDA_ERROR_INVALID_DEVICE;
    *flags = 0;
    *active = primaries[device].id != 0;
    return CUDA_SUCCESS;
}

CUresult cuCtxCreate_v2(CUcontext *context, unsigned flags, CUdevice device) {
    SIM_LIBRARY_CALL((CUresult)entry);
    if (flags) sim_fault("a context's flags are not simulated");
    if (!is_device(device)) return CUDA_ERROR_INVALID_DEVICE;
    others = sim_clone(&(sim_context){.next = others}, sizeof *others);
    push(*context = activate(others, device));
    return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context) {
    replace_current(context);
    return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context) {
    if (!context) return CUDA_ERROR_INVALID_CONTEXT;
    push(context);
    return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext *context) {
    if (depth == 0) return CUDA_ERROR_INVALID_CONTEXT;
    if (context) *context = sim_current_context();
    replace_current(NULL);
    return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice *device) {
    if (depth == 0) return CUDA_ERROR_INVALID_CONTEXT;
    *device = sim_current_context()->device;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetId(CUcontext context, unsigned long long *id) {
    SIM_LIBRARY_CALL((CUresult)entry);
    *id = context->id;
    return *id ? CUDA_SUCCESS : CUDA_ERROR_CONTEXT_IS_DESTROYED;
}

CUresult cuStreamGetCtx(CUstream stream, CUcontext *context) {
    SIM_LIBRARY_CALL((CUresult)entry);
    *context = sim_find_stream(stream)->context;
    return CUDA_SUCCESS;
}

#if CUDART_VERSION >= 13000
CUresult cuStreamGetCtx_v2(CUstream stream, CUcontext *context, CUgreenCtx *green) {
    *green = NULL;
    return cuStreamGetCtx(stream, context);
}
#endif
