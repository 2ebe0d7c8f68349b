/* cuDNN's handle, errors and descriptors, in the engine's terms. */
#include "cuda/handles.h"
#include "cuda/libraries/cudnn_graph.h"
#include "cuda/libraries/imports.h"
#include "cuda/libraries/proof.h"

/* A later cuDNN returns this status, though the header of 9.0 has no name for it. */
enum { SUBLIBRARY_LOADING_FAILED = 1008 };

tc_status tc_cudnn_status(cudnnStatus_t status, const char *doing) {
    if (status == CUDNN_STATUS_SUCCESS) return TERCEL_OK;
    char reason[512] = "";
    tc_nvidia.cudnnGetLastErrorString(reason, sizeof reason);
    if (CUDNN_STATUS_CATEGORY(status) != CUDNN_STATUS_NOT_SUPPORTED) TC_TRY(tc_check_device(doing));
    tc_message_set("cuDNN failed while %s: %s%s%s", doing, tc_nvidia.cudnnGetErrorString(status),
                   reason[0] ? ", " : "", reason);
    switch ((int)status) {
    case CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED:
    case CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED: return TERCEL_ERROR_MEMORY;
    case SUBLIBRARY_LOADING_FAILED:
    case CUDNN_STATUS_SUBLIBRARY_VERSION_MISMATCH:
        tc_message_append("; the libcudnn_*.so.9 files must all be on the library path, and all of "
                          "one release");
        return TERCEL_ERROR_DEVICE;
    default: return TERCEL_ERROR_UNSUPPORTED;
    }
}

size_t tc_cudnn_version(void) {
    return tc_nvidia.cudnnGetVersion();
}

static tc_status create_handle(void **handle) {
    cudnnHandle_t made = NULL;
    const tc_status status = tc_cudnn_status(tc_nvidia.cudnnCreate(&made), "starting");
    *handle = made;
    return status == TERCEL_ERROR_UNSUPPORTED ? TERCEL_ERROR_DEVICE : status;
}

/* Any 9.x will do, even one for CUDA 12: beside PyTorch, the process has only PyTorch's. So nothing
 * newer than 9.0 may be called, and nothing may be set that is global to the library. */
tc_status tc_cudnn_open(tc_pool *pool, const tc_cuda_device *device, cudnnHandle_t *handle) {
    const size_t version = tc_cudnn_version();
    if (version / 10000 != CUDNN_MAJOR)
        return TC_FAIL(TERCEL_ERROR_DEVICE,
                       "cuDNN 9 is needed, but the library found has version %zu", version);
    void *borrowed;
    TC_TRY(tc_cuda_borrow_handle(pool, device, create_handle, &borrowed));
    *handle = borrowed;
    return TERCEL_OK;
}

static void destroy_descriptor(void *descriptor) {
    (void)tc_nvidia.cudnnBackendDestroyDescriptor(descriptor);
}

static void note(tc_describer *d, cudnnStatus_t status) {
    d->status = tc_cudnn_status(status, "planning a convolution");
}

tc_descriptor tc_describe(tc_describer *d, cudnnBackendDescriptorType_t type) {
    tc_descriptor descriptor = NULL;
    if (d->status == TERCEL_OK) note(d, tc_nvidia.cudnnBackendCreateDescriptor(type, &descriptor));
    if (d->status == TERCEL_OK) d->status = tc_pool_defer(d->pool, destroy_descriptor, descriptor);
    return descriptor;
}

tc_descriptor tc_describe_end(tc_describer *d, tc_descriptor descriptor) {
    if (d->status == TERCEL_OK) note(d, tc_nvidia.cudnnBackendFinalize(descriptor));
    return descriptor;
}

void tc_describe_set(tc_describer *d, tc_descriptor descriptor, cudnnBackendAttributeName_t name,
                     cudnnBackendAttributeType_t type, int64_t count, const void *values) {
    if (d->status == TERCEL_OK)
        note(d, tc_nvidia.cudnnBackendSetAttribute(descriptor, name, type, count, values));
}

int64_t tc_describe_get(tc_describer *d, tc_descriptor descriptor, cudnnBackendAttributeName_t name,
                        cudnnBackendAttributeType_t type, int64_t capacity, void *values) {
    int64_t count = 0;
    if (d->status == TERCEL_OK)
        note(d,
             tc_nvidia.cudnnBackendGetAttribute(descriptor, name, type, capacity, &count, values));
    return d->status == TERCEL_OK ? TC_MIN(count, capacity) : 0;
}

/* These attributes are marked as deprecated in favour of device properties, which serve to plan
 * for a card that is elsewhere. They are what every cuDNN 9 takes for the card that is here. */
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
void tc_describe_handle(tc_describer *d, tc_descriptor descriptor, bool is_plan,
                        cudnnHandle_t handle) {
    tc_describe_set(d, descriptor,
                    is_plan ? CUDNN_ATTR_EXECUTION_PLAN_HANDLE : CUDNN_ATTR_OPERATIONGRAPH_HANDLE,
                    CUDNN_TYPE_HANDLE, 1, &handle);
}
