/* The runtime API knows only devices: cudaSetDevice() replaces the thread's context, and cannot put
 * back one that the caller made, or none. So contexts are pushed and popped through the driver. */
#include "cuda/context.h"

#include "engine/base/lock.h"

#include <cuda.h>
#include <dlfcn.h>
#include <pthread.h>

/* The newer one also knows the streams of a part of the GPU, and drivers before CUDA 12.5 lack it.
 */
#if CUDART_VERSION >= 13000
#define CONTEXT_OF_STREAM(X) X(cuStreamGetCtx_v2)
#define FIND_CONTEXT(stream, context) driver.cuStreamGetCtx_v2(stream, context, &(CUgreenCtx){0})
#else
#define CONTEXT_OF_STREAM(X) X(cuStreamGetCtx)
#define FIND_CONTEXT(stream, context) driver.cuStreamGetCtx(stream, context)
#endif

#define DRIVER_FUNCTIONS(X)                                                                        \
    X(cuCtxGetCurrent)                                                                             \
    X(cuCtxGetDevice)                                                                              \
    X(cuCtxGetId)                                                                                  \
    X(cuCtxPopCurrent_v2)                                                                          \
    X(cuCtxPushCurrent_v2)                                                                         \
    X(cuDevicePrimaryCtxRetain)                                                                    \
    X(cuEventCreate)                                                                               \
    X(cuEventDestroy_v2)                                                                           \
    X(cuEventRecord)                                                                               \
    CONTEXT_OF_STREAM(X)                                                                           \
    X(cuStreamIsCapturing)

static struct {
#define DECLARE(name) __typeof__(name) *(name);
    DRIVER_FUNCTIONS(DECLARE)
    const char *missing;
} driver;

static unsigned loading_generation;

/* Cleanups share it, and a capture has it alone. */
static pthread_rwlock_t capture_lock = PTHREAD_RWLOCK_INITIALIZER;

/* The core has loaded the driver before this library. Linking to it instead would make the build
 * and every package depend on a driver. */
__attribute__((constructor)) static void find_driver(void) {
    loading_generation = tc_fork_generation();
    void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
#define FIND(name)                                                                                 \
    driver.name = library ? (__typeof__(name) *)dlsym(library, #name) : NULL;                      \
    if (!driver.name) driver.missing = #name;
    DRIVER_FUNCTIONS(FIND)
}

/* The driver and the runtime number their errors alike. */
static tc_status status_of(CUresult result, const char *doing) {
    return tc_cuda_status((cudaError_t)result, doing);
}

/* No call of CUDA is defined in a child of the process that started it. */
static bool is_forked(void) {
    return tc_fork_generation() != loading_generation;
}

/* It is never released, just as the runtime never does: making it again takes a long time. */
tc_status tc_cuda_open_context(tc_cuda_device *device) {
    if (driver.missing)
        return TC_FAIL(TERCEL_ERROR_DEVICE, "the NVIDIA driver lacks %s: update it",
                       driver.missing);
    return status_of(driver.cuDevicePrimaryCtxRetain(&device->context, device->index),
                     "starting the GPU");
}

tc_status tc_cuda_context_id(const tc_cuda_device *device, unsigned long long *id) {
    return status_of(driver.cuCtxGetId(device->context, id), "identifying the context");
}

static CUresult enter(const tc_cuda_device *device, tc_cuda_scope *scope) {
    *scope = (tc_cuda_scope){.callers_mode = cudaStreamCaptureModeRelaxed};
    CUresult result = driver.cuCtxGetCurrent(&scope->callers_context);
    if (result == CUDA_SUCCESS) result = driver.cuCtxPushCurrent(device->context);
    if (result == CUDA_SUCCESS) (void)cudaThreadExchangeStreamCaptureMode(&scope->callers_mode);
    return result;
}

tc_status tc_cuda_enter(const tc_cuda_device *device, tc_cuda_scope *scope) {
    if (is_forked())
        return TC_FAIL(TERCEL_ERROR_DEVICE, "a model on a GPU cannot be used after fork(): load it "
                                            "in the process that runs it, and fork first");
    return status_of(enter(device, scope), "selecting the device");
}

static void pop_context(void) {
    CUcontext popped;
    (void)driver.cuCtxPopCurrent(&popped);
}

void tc_cuda_leave(tc_cuda_scope *scope) {
    (void)cudaThreadExchangeStreamCaptureMode(&scope->callers_mode);
    pop_context();
}

void tc_cuda_clean_up(const tc_cuda_device *device, void (*cleanup)(void *), void *argument) {
    if (is_forked()) return; /* it is the parent's */
    tc_cuda_scope scope;
    const bool entered = enter(device, &scope) == CUDA_SUCCESS;
    const bool locked = pthread_rwlock_rdlock(&capture_lock) == 0; /* not if this thread captures */
    cleanup(argument);
    if (locked) pthread_rwlock_unlock(&capture_lock);
    if (entered) tc_cuda_leave(&scope);
}

void tc_cuda_hold_off_waits(void) {
    pthread_rwlock_wrlock(&capture_lock);
}

void tc_cuda_allow_waits(void) {
    pthread_rwlock_unlock(&capture_lock);
}

/* cudaStreamGetDevice() would be shorter, but voids a capture of the stream. */
tc_status tc_cuda_check_stream(const tc_cuda_device *device, cudaStream_t stream) {
    static const char doing[] = "checking the caller's stream";
    CUcontext context;
    TC_TRY(status_of(FIND_CONTEXT(stream, &context), doing));
    if (context == device->context) return TERCEL_OK;
    CUdevice index;
    TC_TRY(status_of(driver.cuCtxPushCurrent(context), doing));
    const CUresult result = driver.cuCtxGetDevice(&index);
    pop_context();
    TC_TRY(status_of(result, doing));
    if (index != device->index)
        return TC_FAIL(TERCEL_ERROR_ARGUMENT,
                       "the stream belongs to cuda:%d, but the model is on cuda:%d", index,
                       device->index);
    return TC_FAIL(TERCEL_ERROR_ARGUMENT,
                   "the stream belongs to a CUDA context of the caller's own, but the model is in "
                   "the primary context of cuda:%d: create the stream there, or give none",
                   index);
}

/* While a blocking stream is captured, any use of the default stream would void that. So it is
 * asked first, which fails without harm. */
static CUresult mark_default_stream(CUevent *event) {
    CUstreamCaptureStatus capture;
    CUresult result = driver.cuStreamIsCapturing(CU_STREAM_LEGACY, &capture);
    if (result == CUDA_SUCCESS) result = driver.cuEventCreate(event, CU_EVENT_DISABLE_TIMING);
    return result == CUDA_SUCCESS ? driver.cuEventRecord(*event, CU_STREAM_LEGACY) : result;
}

/* The event is not kept, since it belongs to a context that the caller may destroy. */
tc_status tc_cuda_follow_default_stream(cudaStream_t stream, CUcontext context) {
    static const char doing[] = "following the default stream";
    CUevent event = NULL;
    TC_TRY(status_of(driver.cuCtxPushCurrent(context), doing));
    CUresult result = mark_default_stream(&event);
    pop_context();
    if (result == CUDA_SUCCESS) result = (CUresult)cudaStreamWaitEvent(stream, event, 0);
    if (event) (void)driver.cuEventDestroy(event);
    const bool is_unusable =
        result == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT || result == CUDA_ERROR_CONTEXT_IS_DESTROYED;
    return is_unusable ? TERCEL_OK : status_of(result, doing);
}
