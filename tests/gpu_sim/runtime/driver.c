/* The part of the driver API that the real cuDNN asks for too, before it offers the engines that it
 * compiles at run time. The rest is in context.c. */
#include <dlfcn.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

#include "tests/gpu_sim/runtime/context.h"

/* cuda.h would rename several of these functions, and cuDNN looks them up by their plain names. */
#pragma GCC diagnostic ignored "-Wmissing-prototypes"

enum { SUCCESS = 0, NOT_INITIALIZED = 3, NO_DEVICE = 100, INVALID_DEVICE = 101 };

/* NVIDIA's libraries are told that there is no device. Then cuDNN compiles its kernels without
 * loading them, and NVRTC does not reach for the driver's private cache. */
static int devices_seen_by(const void *code) {
    Dl_info caller;
    const bool is_nvidias = dladdr(code, &caller) && (strstr(caller.dli_fname, "libcudnn") ||
                                                      strstr(caller.dli_fname, "libnvrtc"));
    return is_nvidias ? 0 : sim_setting.device_count;
}

/* The driver cannot be started again in a child of the process that started it. */
int cuInit(unsigned flags) {
    static _Atomic pid_t starter;
    (void)flags;
    if (devices_seen_by(__builtin_return_address(0)) == 0) return NO_DEVICE;
    pid_t first = 0;
    const bool started_here =
        atomic_compare_exchange_strong(&starter, &first, getpid()) || first == getpid();
    return started_here ? SUCCESS : NOT_INITIALIZED;
}

int cuDriverGetVersion(int *version) {
    *version = CUDART_VERSION;
    return SUCCESS;
}

int cuDeviceGetCount(int *count) {
    *count = devices_seen_by(__builtin_return_address(0));
    return SUCCESS;
}

int cuDeviceGet(int *device, int ordinal) {
    const int count = devices_seen_by(__builtin_return_address(0));
    if (count == 0) return NO_DEVICE;
    *device = ordinal;
    return ordinal >= 0 && ordinal < count ? SUCCESS : INVALID_DEVICE;
}

int cuCtxGetCurrent(sim_context **context) {
    if (devices_seen_by(__builtin_return_address(0)) == 0) return NO_DEVICE;
    *context = sim_current_context();
    return SUCCESS;
}

int cuGetErrorName(int code, const char **text) {
    *text = code == NO_DEVICE ? "CUDA_ERROR_NO_DEVICE" : "CUDA_ERROR_UNKNOWN";
    return SUCCESS;
}

int cuGetErrorString(int code, const char **text) {
    *text = code == NO_DEVICE ? "no CUDA-capable device is detected" : "unknown error";
    return SUCCESS;
}

/* cuDNN requires these to exist. */
#define ABSENT(name)                                                                               \
    int name(void) {                                                                               \
        return NO_DEVICE;                                                                          \
    }
ABSENT(cuCtxGetLimit)
ABSENT(cuCtxPopCurrent)
ABSENT(cuCtxPushCurrent)
ABSENT(cuKernelGetAttribute)
ABSENT(cuKernelSetAttribute)
ABSENT(cuLaunchCooperativeKernel)
ABSENT(cuLaunchKernel)
ABSENT(cuLaunchKernelEx)
ABSENT(cuLibraryGetKernel)
ABSENT(cuLibraryLoadData)
ABSENT(cuLibraryLoadFromFile)
ABSENT(cuLibraryUnload)
ABSENT(cuLinkAddData)
ABSENT(cuLinkComplete)
ABSENT(cuLinkCreate)
ABSENT(cuLinkDestroy)
ABSENT(cuModuleGetFunction)
ABSENT(cuModuleLoadData)
ABSENT(cuModuleUnload)
ABSENT(cuOccupancyMaxPotentialClusterSize)
ABSENT(cuTensorMapEncodeIm2col)
ABSENT(cuTensorMapEncodeTiled)
