/* Finds the CUDA backend at run time. The driver is asked first, because loading cuDNN and cuBLAS
 * costs 200 MB that a machine without a GPU should not pay. Libraries once opened stay open: CUDA
 * does not survive being unloaded. */
#include "build_id.h"
#include "engine/base/lock.h"
#include "engine/base/sibling.h"
#include "engine/cuda/entry.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MISSING(...) TC_FAIL(TERCEL_ERROR_DEVICE, __VA_ARGS__)

/* For CUDA 13 and for CUDA 12. An installation has either or both. */
static const char *const LIBRARIES[] = {"libtercel_cuda.so", "libtercel_cuda12.so"};

/* From cuda.h, which the core is built without. */
enum { NOT_INITIALIZED = 3, STUB_LIBRARY = 34, NO_DEVICE = 100 };

/* The driver's state does not follow a process through fork(), and cannot be started again. */
static tc_status refuse_after_fork(void) {
    return MISSING("CUDA was started before fork(), so this process cannot use it: fork first, or "
                   "start a new program");
}

static tc_status count_gpus(void *driver, int *count) {
    static atomic_uint started_in; /* one more than the fork generation that did, or 0 */
    int (*init)(unsigned) = (int (*)(unsigned))dlsym(driver, "cuInit");
    int (*get_count)(int *) = (int (*)(int *))dlsym(driver, "cuDeviceGetCount");
    if (!init || !get_count) return MISSING("libcuda.so.1 is not NVIDIA's driver");
    if (started_in != 0 && started_in != tc_fork_generation() + 1) return refuse_after_fork();
    int error = init(0);
    if (error == 0) error = get_count(count);
    if (error == NOT_INITIALIZED) return refuse_after_fork(); /* another library had started it */
    if (error == NO_DEVICE || error == STUB_LIBRARY)
        *count = 0;
    else if (error != 0)
        return MISSING("the NVIDIA driver does not start (CUDA error %d)", error);
    if (*count > 0) started_in = tc_fork_generation() + 1;
    return TERCEL_OK;
}

static void *open_driver(void) {
    return dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
}

static tc_status find_gpus(int *count) {
    void *driver = open_driver();
    if (!driver) return MISSING("no NVIDIA driver is installed (%s)", dlerror());
    TC_TRY(count_gpus(driver, count));
    return *count ? TERCEL_OK : MISSING("the NVIDIA driver finds no GPU");
}

static tc_status check_driver(int index) {
    int count = 0;
    TC_TRY(find_gpus(&count));
    return index < count ? TERCEL_OK
                         : MISSING("this machine's GPUs are numbered 0 to %d", count - 1);
}

/* It gives the same answer, and so leaves the same message, as the check_driver() before it. */
static bool has_gpu(void) {
    void *driver = open_driver();
    /* A container can be given the card without the driver's library. */
    if (!driver) return access("/dev/nvidiactl", F_OK) == 0;
    int count = 0;
    return count_gpus(driver, &count) != TERCEL_OK || count > 0;
}

typedef struct request {
    tc_pool *pool;
    const tc_settings *settings;
    int index;
    tc_device **device;
} request;

static tc_status open_backend(void *library, const char *name, const request *r) {
    if (!library) return MISSING("the CUDA backend cannot be loaded (%s)", dlerror());
    tc_cuda_entry *entry = (tc_cuda_entry *)dlsym(library, TC_CUDA_ENTRY);
    tc_open_function *open = entry ? entry(TC_BUILD_ID, tc_message_buffer) : NULL;
    if (!open) return MISSING("%s is not from this build of Tercel, %s", name, TC_BUILD_ID);
    return open(r->pool, r->settings, r->index, r->device);
}

/* A backend refuses a driver that is too old for it, or a machine that lacks its libraries. */
static tc_status open_either_backend(const request *r) {
    const tc_status status = open_backend(tc_open_sibling(LIBRARIES[0]), LIBRARIES[0], r);
    if (status != TERCEL_ERROR_DEVICE) return status;
    char first[TC_MESSAGE_BYTES];
    memcpy(first, tc_message_buffer(), sizeof first);
    const tc_status second = open_backend(tc_open_sibling(LIBRARIES[1]), LIBRARIES[1], r);
    if (second == TERCEL_OK || strcmp(first, tc_message_buffer()) == 0) return second;
    char other[TC_MESSAGE_BYTES];
    memcpy(other, tc_message_buffer(), sizeof other);
    return TC_FAIL(second, "%s; and with CUDA 12, %s", first, other);
}

static tc_status open_cuda(tc_pool *pool, const tc_settings *settings, int index,
                           tc_device **device) {
    TC_TRY(check_driver(index));
    const request r = {.pool = pool, .settings = settings, .index = index, .device = device};
    const char *named = secure_getenv("TERCEL_CUDA_LIBRARY");
    if (!named || !*named) return open_either_backend(&r);
    return open_backend(dlopen(named, RTLD_NOW | RTLD_LOCAL), named, &r);
}

TC_DEVICE_KIND(cuda, .open = open_cuda, .is_present = has_gpu, .count = find_gpus);
