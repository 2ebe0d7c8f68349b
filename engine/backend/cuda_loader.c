/* Finds the CUDA backend at run time. The driver is asked first, because loading cuDNN and cuBLAS
 * costs 200 MB that a machine without a GPU should not pay. Libraries once opened stay open: CUDA
 * does not survive being unloaded. */
#include "engine/backend/devices.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MISSING(...) TC_FAIL(TERCEL_ERROR_DEVICE, __VA_ARGS__)

static const char LIBRARY[] = "libtercel_cuda.so";

/* From cuda.h, which the core is built without. */
enum { NOT_INITIALIZED = 3, STUB_LIBRARY = 34, NO_DEVICE = 100 };

/* The driver's state does not follow a process through fork(), and cannot be started again. */
static tc_status refuse_after_fork(void) {
    return MISSING("CUDA was started before fork(), so this process cannot use it: fork first, or "
                   "start a new program");
}

static tc_status count_gpus(void *driver, int *count) {
    static _Atomic pid_t starter;
    int (*init)(unsigned) = (int (*)(unsigned))dlsym(driver, "cuInit");
    int (*get_count)(int *) = (int (*)(int *))dlsym(driver, "cuDeviceGetCount");
    if (!init || !get_count) return MISSING("libcuda.so.1 is not NVIDIA's driver");
    if (starter != 0 && starter != getpid()) return refuse_after_fork();
    int error = init(0);
    if (error == 0) error = get_count(count);
    if (error == NOT_INITIALIZED) return refuse_after_fork(); /* another library had started it */
    if (error == NO_DEVICE || error == STUB_LIBRARY)
        *count = 0;
    else if (error != 0)
        return MISSING("the NVIDIA driver does not start (CUDA error %d)", error);
    if (*count > 0) starter = getpid();
    return TERCEL_OK;
}

static tc_status check_driver(int index, bool *has_gpu) {
    /* A container can be given the card without the driver's library. */
    const bool has_card = access("/dev/nvidiactl", F_OK) == 0;
    void *driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    *has_gpu = driver || has_card;
    if (!driver) return MISSING("no NVIDIA driver is installed (%s)", dlerror());
    int count = 0;
    TC_TRY(count_gpus(driver, &count));
    *has_gpu = count > 0;
    if (count == 0) return MISSING("the NVIDIA driver finds no GPU");
    return index < count ? TERCEL_OK
                         : MISSING("this machine's GPUs are numbered 0 to %d", count - 1);
}

/* The one that the environment names, else the one beside this code, else the system's. */
static const char *locate_library(char *path) {
    const char *named = secure_getenv("TERCEL_CUDA_LIBRARY");
    if (named && *named) return named;
    Dl_info self;
    const char *slash = dladdr(LIBRARY, &self) ? strrchr(self.dli_fname, '/') : NULL;
    if (!slash) return LIBRARY;
    snprintf(path, PATH_MAX, "%.*s/%s", (int)(slash - self.dli_fname), self.dli_fname, LIBRARY);
    return access(path, F_OK) == 0 ? path : LIBRARY;
}

tc_status tc_load_cuda(int index, const tc_backend **backend, bool *has_gpu) {
    TC_TRY(check_driver(index, has_gpu));
    char beside[PATH_MAX];
    const char *path = locate_library(beside);
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return MISSING("the CUDA backend, or cuBLASLt 13 or cuDNN 9, which it needs, cannot be "
                       "loaded (%s)",
                       dlerror());
    tc_backend_entry *entry = (tc_backend_entry *)dlsym(library, TC_CUDA_ENTRY);
    *backend = entry ? entry(TERCEL_VERSION, tc_message_buffer) : NULL;
    return *backend ? TERCEL_OK : MISSING("%s is not from Tercel %s", path, TERCEL_VERSION);
}
