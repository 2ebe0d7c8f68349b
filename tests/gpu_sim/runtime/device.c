/* Choosing a device and asking about it. */
#include <stdio.h>

#include "tests/gpu_sim/runtime/context.h"

static cudaError_t check_device(int device) {
    if (sim_setting.device_count == 0) return sim_error(cudaErrorNoDevice);
    const bool exists = device >= 0 && device < sim_setting.device_count;
    return exists ? cudaSuccess : sim_error(cudaErrorInvalidDevice);
}

cudaError_t cudaGetDeviceCount(int *count) {
    SIM_CALL();
    *count = sim_setting.device_count;
    return check_device(0);
}

cudaError_t cudaSetDevice(int device) {
    SIM_CALL();
    SIM_TRY(check_device(device));
    sim_select_device(device);
    return cudaSuccess;
}

cudaError_t cudaGetDevice(int *device) {
    SIM_CALL();
    *device = sim_current_device;
    return check_device(0);
}

cudaError_t cudaDriverGetVersion(int *version) {
    *version = CUDART_VERSION;
    return cudaSuccess;
}

cudaError_t cudaRuntimeGetVersion(int *version) {
    return cudaDriverGetVersion(version);
}

static struct cudaDeviceProp describe(int device) {
    const sim_card *card = sim_setting.card;
    struct cudaDeviceProp properties = {
        .uuid = {{'s', 'i', 'm', (char)card->major, (char)card->minor, (char)device}},
        .major = card->major,
        .minor = card->minor,
        .multiProcessorCount = card->multiprocessors,
        .totalGlobalMem = sim_setting.memory_limit,
        .totalConstMem = 64 << 10,
        .l2CacheSize = card->l2_bytes,
        .memPitch = INT32_MAX,
        .sharedMemPerBlock = 48 << 10,
        .sharedMemPerBlockOptin = card->shared_bytes_opt_in,
        .reservedSharedMemPerBlock = card->reserved_shared_bytes,
        .sharedMemPerMultiprocessor = card->shared_bytes_opt_in + card->reserved_shared_bytes,
        .regsPerBlock = 65536,
        .regsPerMultiprocessor = 65536,
        .warpSize = 32,
        .maxThreadsPerBlock = 1024,
        .maxThreadsPerMultiProcessor = card->threads_per_multiprocessor,
        .maxBlocksPerMultiProcessor = card->blocks_per_multiprocessor,
        .maxThreadsDim = {1024, 1024, 64},
        .maxGridSize = {INT32_MAX, 65535, 65535},
        .unifiedAddressing = 1,
        .integrated = card->is_integrated,
        .canMapHostMemory = 1,
        .concurrentKernels = 1,
        .pciBusID = device,
    };
    snprintf(properties.name, sizeof properties.name, "Simulated %s", card->name);
    return properties;
}

cudaError_t cudaGetDeviceProperties(struct cudaDeviceProp *properties, int device) {
    SIM_CALL();
    SIM_TRY(check_device(device));
    *properties = describe(device);
    return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int *value, enum cudaDeviceAttr attribute, int device) {
    SIM_CALL();
    SIM_TRY(check_device(device));
    const struct cudaDeviceProp p = describe(device);
    switch (attribute) {
    case cudaDevAttrComputeCapabilityMajor: *value = p.major; break;
    case cudaDevAttrComputeCapabilityMinor: *value = p.minor; break;
    case cudaDevAttrMultiProcessorCount: *value = p.multiProcessorCount; break;
    case cudaDevAttrWarpSize: *value = p.warpSize; break;
    case cudaDevAttrL2CacheSize: *value = p.l2CacheSize; break;
    case cudaDevAttrMaxThreadsPerBlock: *value = p.maxThreadsPerBlock; break;
    case cudaDevAttrMaxThreadsPerMultiProcessor: *value = p.maxThreadsPerMultiProcessor; break;
    case cudaDevAttrMaxSharedMemoryPerBlock: *value = (int)p.sharedMemPerBlock; break;
    case cudaDevAttrMaxSharedMemoryPerBlockOptin: *value = (int)p.sharedMemPerBlockOptin; break;
    default: sim_fault("device attribute %d is not simulated", attribute);
    }
    return cudaSuccess;
}
