/* Passes every descriptor to the real cuDNN, which can plan for a device that is only described.
 * Where the caller names a handle or a device, the simulated card's description goes instead. */
#include <stdio.h>
#include <stdlib.h>

#include "tests/gpu_sim/libraries/cudnn.h"
#include "tests/gpu_sim/runtime/call.h"
#include "tests/gpu_sim/runtime/nvidia.h"

#define REAL(name) SIM_REAL("libcudnn.so.9", name)

enum { MAX_NOTES = 32 };

size_t cudnnGetVersion(void) {
    return sim_library_version("TERCEL_SIM_CUDNN_VERSION", REAL(cudnnGetVersion)());
}

const char *cudnnGetErrorString(cudnnStatus_t status) {
    return REAL(cudnnGetErrorString)(status);
}

void cudnnGetLastErrorString(char *message, size_t capacity) {
    REAL(cudnnGetLastErrorString)(message, capacity);
}

/* cuDNN 9.28 requires every one of these keys. */
static cudnnStatus_t describe_card(cudnnBackendDescriptor_t real) {
    const sim_card *card = sim_setting.card;
    char json[1024];
    const int length = snprintf(
        json, sizeof json,
        "{\"deviceName\":\"%s\",\"deviceVer\":%d,\"multiProcessorCount\":%d,"
        "\"maxSharedMemoryPerBlockOptin\":%d,\"l2CacheSize\":%d,\"smClockRateKHz\":%d,"
        "\"memClockRateKHz\":%d,\"driverVer\":%d,\"totalGlobalMem\":85000000000,\"warpSize\":32,"
        "\"maxSharedMemoryPerBlock\":49152,\"reservedSharedMemoryPerBlock\":%d,"
        "\"maxRegistersPerSM\":65536,\"regsPerBlock\":65536,\"maxCtasPerSM\":%d,"
        "\"maxThreadsPerSM\":%d,\"maxThreadsPerBlock\":1024,\"maxBlockSize\":[1024,1024,64],"
        "\"maxGridSize\":[2147483647,65535,65535],\"supportCoopLaunch\":1,\"pciDeviceId\":0,"
        "\"isTccDriver\":0,\"cudaDeviceId\":0,\"memoryBusWidth\":5120,"
        "\"oversizedSharedMemoryPerBlock\":0}",
        card->name, card->major * 100 + card->minor * 10, card->multiprocessors,
        card->shared_bytes_opt_in, card->l2_bytes, card->clock_khz, card->memory_clock_khz,
        CUDART_VERSION, card->reserved_shared_bytes, card->blocks_per_multiprocessor,
        card->threads_per_multiprocessor);
    return REAL(cudnnBackendSetAttribute)(real, CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION,
                                          CUDNN_TYPE_CHAR, length + 1, json);
}

static cudnnStatus_t attach_card(sim_descriptor *d, cudnnBackendAttributeName_t name) {
    static cudnnBackendDescriptor_t card;
    if (!card && (REAL(cudnnBackendCreateDescriptor)(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR, &card) ||
                  describe_card(card) || REAL(cudnnBackendFinalize)(card)))
        sim_fault("this version of cuDNN does not accept the card's description");
    return REAL(cudnnBackendSetAttribute)(d->real, name, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &card);
}

static cudnnStatus_t stand_in_for_handle(sim_descriptor *d) {
    if (!d->has_handle || d->has_device) return CUDNN_STATUS_SUCCESS;
    switch (d->type) {
    case CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR: return describe_card(d->real);
    case CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR:
        return attach_card(d, CUDNN_ATTR_ENGINEHEUR_DEVICEPROP);
    case CUDNN_BACKEND_ENGINE_DESCRIPTOR: return attach_card(d, CUDNN_ATTR_ENGINE_DEVICEPROP);
    case CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR:
        return attach_card(d, CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP);
    default: return CUDNN_STATUS_SUCCESS;
    }
}

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t type,
                                           cudnnBackendDescriptor_t *descriptor) {
    SIM_LIBRARY_CALL(CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED);
    cudnnBackendDescriptor_t real;
    SIM_TRY(REAL(cudnnBackendCreateDescriptor)(type, &real));
    sim_descriptor *d = *descriptor = sim_new_object(sizeof *d);
    d->type = type;
    d->real = real;
    sim_record_defaults(d);
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t descriptor) {
    SIM_RELEASE();
    sim_descriptor *d = descriptor;
    const cudnnStatus_t status = REAL(cudnnBackendDestroyDescriptor)(d ? d->real : NULL);
    if (d) free(d->program);
    sim_delete_object(d);
    return status;
}

/* The real descriptors behind a list of ours, or null for another type. The caller frees it. */
static void *unwrap(cudnnBackendAttributeType_t type, int64_t count, const void *values) {
    if (type != CUDNN_TYPE_BACKEND_DESCRIPTOR || !values || count <= 0) return NULL;
    const sim_descriptor *const *ours = values;
    cudnnBackendDescriptor_t *real = sim_new(count * sizeof *real);
    for (int64_t i = 0; i < count; i++) real[i] = ours[i] ? ours[i]->real : NULL;
    return real;
}

static bool has_note(cudnnBackendDescriptor_t engine, cudnnBackendAttributeName_t name,
                     cudnnBackendAttributeType_t type, int note) {
    int notes[MAX_NOTES];
    int64_t count = 0;
    if (REAL(cudnnBackendGetAttribute)(engine, name, type, MAX_NOTES, &count, notes))
        sim_fault("cuDNN does not give the engine's notes");
    while (count > 0 && notes[count - 1] != note) count--;
    return count > 0;
}

static void read_engine_notes(sim_program *program, const sim_descriptor *config) {
    cudnnBackendDescriptor_t engine;
    int64_t count;
    if (REAL(cudnnBackendCreateDescriptor)(CUDNN_BACKEND_ENGINE_DESCRIPTOR, &engine) ||
        REAL(cudnnBackendGetAttribute)(config->real, CUDNN_ATTR_ENGINECFG_ENGINE,
                                       CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &count, &engine))
        sim_fault("cuDNN does not give the configuration's engine");
    program->tensor_cores = has_note(engine, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE,
                                     CUDNN_TYPE_NUMERICAL_NOTE, CUDNN_NUMERICAL_NOTE_TENSOR_CORE);
    program->compiled_at_run_time =
        has_note(engine, CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_TYPE_BEHAVIOR_NOTE,
                 CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION);
    REAL(cudnnBackendDestroyDescriptor)(engine);
}

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
static bool takes_handle(cudnnBackendDescriptorType_t type, cudnnBackendAttributeName_t name) {
    switch (type) {
    case CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR: return name == CUDNN_ATTR_OPERATIONGRAPH_HANDLE;
    case CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR: return name == CUDNN_ATTR_EXECUTION_PLAN_HANDLE;
    case CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR: return name == CUDNN_ATTR_DEVICEPROP_HANDLE;
    default: return false;
    }
}

/* The real cuDNN cannot be shown the rig's handles, so its checks are made here. */
static cudnnStatus_t set_handle(sim_descriptor *d, cudnnBackendAttributeName_t name, int64_t count,
                                const cudnnHandle_t *handle) {
    if (d->finalized) return SIM_REJECT(CUDNN_STATUS_BAD_PARAM, "the descriptor is finalized");
    if (!takes_handle(d->type, name))
        return SIM_REJECT(CUDNN_STATUS_BAD_PARAM, "attribute %d is no handle of this descriptor",
                          name);
    if (count != 1 || !handle || !*handle)
        return SIM_REJECT(CUDNN_STATUS_BAD_PARAM, "the attribute takes one handle");
    d->device = sim_handle_device(*handle);
    d->has_handle = true;
    return CUDNN_STATUS_SUCCESS;
}

static bool names_a_device(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
                           const void *value) {
    return name == CUDNN_ATTR_DEVICEPROP_DEVICE_ID && type == CUDNN_TYPE_INT32 &&
           *(const uint32_t *)value < (uint32_t)sim_setting.device_count;
}

cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t descriptor,
                                       cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, int64_t count,
                                       const void *values) {
    SIM_LIBRARY_CALL(CUDNN_STATUS_INTERNAL_ERROR);
    sim_descriptor *d = descriptor;
    if (!d) return SIM_REJECT(CUDNN_STATUS_BAD_PARAM_NULL_POINTER, "the descriptor is null");
    if (type == CUDNN_TYPE_HANDLE) return set_handle(d, name, count, values);
    if (values && count == 1 && names_a_device(name, type, values)) {
        d->has_handle = true;
        d->device = *(const int32_t *)values;
        return CUDNN_STATUS_SUCCESS;
    }
    void *real = unwrap(type, count, values);
    const cudnnStatus_t status =
        REAL(cudnnBackendSetAttribute)(d->real, name, type, count, real ? real : values);
    free(real);
    if (status || !values) return status;
    sim_record_attribute(d, name, type, count, values);
    if (name == CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG && d->program) {
        const sim_descriptor *config = *(const sim_descriptor *const *)values;
        read_engine_notes(d->program, config);
        d->config = config->real;
    }
    return CUDNN_STATUS_SUCCESS;
}

/* Without `json` it gives only the length. */
static cudnnStatus_t get_json(const sim_descriptor *plan, cudnnBackendAttributeType_t type,
                              int64_t capacity, int64_t *count, char *json) {
    const cudnnBackendAttributeName_t name = CUDNN_ATTR_EXECUTION_PLAN_JSON_REPRESENTATION;
    int64_t length;
    SIM_TRY(REAL(cudnnBackendGetAttribute)(plan->real, name, type, 0, &length, NULL));
    const int64_t whole = length + (int64_t)sim_json_growth(plan->program);
    if (count) *count = whole;
    if (!json) return CUDNN_STATUS_SUCCESS;
    if (capacity < whole) return SIM_REJECT(CUDNN_STATUS_BAD_PARAM, "the JSON needs more room");
    SIM_TRY(REAL(cudnnBackendGetAttribute)(plan->real, name, type, length, &length, json));
    sim_add_program_to_json(plan->program, json, length);
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t const descriptor,
                                       cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, int64_t capacity,
                                       int64_t *count, void *values) {
    SIM_LIBRARY_CALL(CUDNN_STATUS_INTERNAL_ERROR);
    const sim_descriptor *d = descriptor;
    if (!d) return SIM_REJECT(CUDNN_STATUS_BAD_PARAM_NULL_POINTER, "the descriptor is null");
    if (name == CUDNN_ATTR_EXECUTION_PLAN_JSON_REPRESENTATION)
        return get_json(d, type, capacity, count, values);
    void *real = unwrap(type, capacity, values);
    int64_t found = 0;
    const cudnnStatus_t status = REAL(cudnnBackendGetAttribute)(
        d->real, name, type, capacity, count ? count : &found, real ? real : values);
    if (count && !status) found = *count;
    for (int64_t i = 0; real && !status && i < found && i < capacity; i++) {
        sim_descriptor *heir = ((sim_descriptor **)values)[i];
        sim_inherit_program(heir, d);
        if (name != CUDNN_ATTR_ENGINEHEUR_RESULTS) continue;
        heir->program->heuristics = d->mode;
        heir->program->place = (int)i;
    }
    free(real);
    return status;
}

static void report_plan(const sim_program *program) {
    const sim_operation *op = &program->operations[0];
    const sim_tensor *data = &op->tensor[SIM_FIRST], *filter = &op->tensor[SIM_SECOND];
    const bool forward = op->kind == CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR;
    const int64_t channels = op->tensor[forward ? SIM_FIRST : SIM_RESULT].array.dims[1];
    const int64_t group_channels = filter->array.dims[1];
    sim_count.cudnn_plans++;
    sim_count.cudnn_tensor_core_plans += program->tensor_cores;
    sim_report("{\"event\": \"cudnn_plan\", \"operations\": %d, \"half\": %s, \"groups\": %lld, "
               "\"tensor_cores\": %s, \"compiled_at_run_time\": %s}",
               program->count, data->type == CUDNN_DATA_HALF ? "true" : "false",
               (long long)(group_channels ? channels / group_channels : 1),
               program->tensor_cores ? "true" : "false",
               program->compiled_at_run_time ? "true" : "false");
}

static cudnnStatus_t check_device(const sim_descriptor *d) {
    if (d->type == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR && !d->has_handle && !d->has_device)
        return SIM_REJECT(CUDNN_STATUS_BAD_PARAM, "a plan needs a handle or device properties");
    if (d->has_handle && d->type != CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR &&
        d->device != sim_current_device)
        return SIM_REJECT(CUDNN_STATUS_BAD_PARAM, "its handle is not of the current device");
    return CUDNN_STATUS_SUCCESS;
}

/* A plan that came from JSON has no configuration, and brings its machine code. */
static bool will_compile(const sim_descriptor *plan) {
    cudnnBackendDescriptor_t config = plan->config;
    int64_t is_cached = 0;
    if (!config || !plan->program->compiled_at_run_time) return false;
    if (plan->kernel_cache &&
        REAL(cudnnBackendGetAttribute)(plan->kernel_cache,
                                       CUDNN_ATTR_KERNEL_CACHE_IS_ENGINECFG_KERNEL_CACHED,
                                       CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &is_cached, &config))
        sim_fault("cuDNN does not say whether it has the kernel");
    return !is_cached;
}

cudnnStatus_t cudnnBackendFinalize(cudnnBackendDescriptor_t descriptor) {
    SIM_LIBRARY_CALL(CUDNN_STATUS_INTERNAL_ERROR);
    sim_descriptor *d = descriptor;
    if (!d) return SIM_REJECT(CUDNN_STATUS_BAD_PARAM_NULL_POINTER, "the descriptor is null");
    SIM_TRY(sim_check_descriptor(d));
    SIM_TRY(check_device(d));
    SIM_TRY(stand_in_for_handle(d));
    sim_count.cudnn_compilations += will_compile(d);
    SIM_TRY(REAL(cudnnBackendFinalize)(d->real));
    d->finalized = true;
    if (d->type != CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR) return CUDNN_STATUS_SUCCESS;
    if (!d->program) return SIM_REJECT(CUDNN_STATUS_BAD_PARAM, "the plan is not this rig's");
    report_plan(d->program);
    return REAL(cudnnBackendGetAttribute)(d->real, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE,
                                          CUDNN_TYPE_INT64, 1, &(int64_t){0}, &d->workspace_bytes);
}
