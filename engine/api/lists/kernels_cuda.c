/* The entry point of libtercel_cuda.so, with the list of its kernels. */
#include "build_id.h"
#include "cuda/device.h"
#include "engine/cuda/entry.h"

#include <string.h>

#define KERNELS(family) extern const tc_kernel tc_cuda_kernels_##family[];
#include "engine/api/lists/cuda_kernels.def"
#undef KERNELS

#define KERNELS(family) tc_cuda_kernels_##family,
static const tc_kernel *const kernels[] = {
#include "engine/api/lists/cuda_kernels.def"
    NULL};

static tc_status open_cuda(tc_pool *pool, const tc_settings *settings, int index,
                           tc_device **device) {
    return tc_open_cuda(pool, settings, index, kernels, device);
}

TERCEL_API tc_cuda_entry tercel_cuda_backend;

tc_open_function *tercel_cuda_backend(const char *build, char *(*message_buffer)(void)) {
    if (strcmp(build, TC_BUILD_ID) != 0) return NULL;
    tc_message_share(message_buffer);
    return open_cuda;
}
