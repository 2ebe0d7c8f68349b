/* cuDNN wants a kernel cache for each form of graph. They are entries in the model's cache. */
#include "cuda/libraries/cudnn_shared_kernels.h"

#include "cuda/memory.h"

#if TC_CUDNN_HAS_KERNEL_CACHES

/* The oldest in which a shared kernel is known to be the one that each layer would get alone. */
enum { OLDEST_VERSION = 91900 };

typedef struct request {
    tc_cuda_device *device;
    const tc_cudnn_problem *problem;
} request;

/* Only the engine for Ampere takes dynamic shapes. Where cuDNN would choose that anyway, the
 * machine code is the same. Turing would lose its tensor cores, and Hopper in int8 and the B200
 * their own engines. */
static bool can_share(const tc_cuda_device *device, tercel_type type) {
    const int generation = device->properties.major;
    return tc_cudnn_version() >= OLDEST_VERSION &&
           (generation == 8 || generation == 12 || (generation == 9 && type == TERCEL_FLOAT16));
}

static tc_status build_kernel_cache(void *argument, tc_cached *cached) {
    const request *r = argument;
    tc_pool *descriptors;
    TC_NEW(descriptors, &cached->pool, 1);
    descriptors->allocator = cached->pool.allocator;
    TC_TRY(tc_cuda_defer(&cached->pool, r->device, tc_pool_cleanup, descriptors));
    tc_cudnn_graph form;
    tc_describer d = {.pool = descriptors};
    d.status = tc_cudnn_describe_graph(descriptors, r->device->planner, r->problem, true, &form);
    tc_descriptor kernels = tc_describe(&d, CUDNN_BACKEND_KERNEL_CACHE_DESCRIPTOR);
    TC_LINK(&d, kernels, KERNEL_CACHE_OPERATION_GRAPH, form.descriptor);
    tc_describe_end(&d, kernels);
    if (d.status == TERCEL_OK) cached->item = kernels;
    return d.status == TERCEL_ERROR_UNSUPPORTED ? TERCEL_OK : d.status;
}

tc_status tc_cudnn_find_kernel_cache(tc_cuda_device *device, tc_pool *holder,
                                     const tc_cudnn_problem *problem, tc_descriptor *kernels) {
    *kernels = NULL;
    if (!can_share(device, problem->type)) return TERCEL_OK;
    tc_digest key = {0};
    tc_digest_add_text(&key, "cudnn kernels");
    tc_cudnn_digest_form(&key, problem);
    return tc_cache_get(device->base.cache, holder, key, build_kernel_cache,
                        &(request){.device = device, .problem = problem}, kernels);
}

#else

tc_status tc_cudnn_find_kernel_cache(tc_cuda_device *device TC_UNUSED, tc_pool *holder TC_UNUSED,
                                     const tc_cudnn_problem *problem TC_UNUSED,
                                     tc_descriptor *kernels) {
    *kernels = NULL;
    return TERCEL_OK;
}

#endif
