/* cuDNN's handle, and cudnnBackendExecute up to the point where the work is queued. */
#include <stdio.h>
#include <stdlib.h>

#include "tests/gpu_sim/libraries/cudnn.h"
#include "tests/gpu_sim/runtime/memory.h"
#include "tests/gpu_sim/runtime/stream.h"

enum { WORKSPACE_ALIGNMENT = 16 };

struct cudnnContext {
    int device;
    cudaStream_t stream;
    cudnnHandle_t next;
};

static cudnnHandle_t handles;

static cudnnHandle_t *link_to(cudnnHandle_t handle) {
    cudnnHandle_t *link = &handles;
    while (*link && *link != handle) link = &(*link)->next;
    if (!*link) sim_fault("%p is not a handle, or was destroyed", (void *)handle);
    return link;
}

int sim_handle_device(cudnnHandle_t handle) {
    return (*link_to(handle))->device;
}

cudnnStatus_t cudnnCreate(cudnnHandle_t *handle) {
    SIM_LIBRARY_CALL(CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED);
    if (sim_check_unsafe_call()) return CUDNN_STATUS_NOT_INITIALIZED;
    sim_count.library_handles++;
    *handle = sim_new(sizeof **handle);
    **handle = (struct cudnnContext){.device = sim_current_device, .next = handles};
    handles = *handle;
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnDestroy(cudnnHandle_t handle) {
    SIM_RELEASE();
    if (!handle) return CUDNN_STATUS_SUCCESS;
    *link_to(handle) = handle->next;
    const cudaError_t error = sim_wait_for_device(handle->device);
    free(handle);
    return error ? CUDNN_STATUS_INTERNAL_ERROR : CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
    SIM_LIBRARY_CALL(CUDNN_STATUS_INTERNAL_ERROR);
    if (!handle) return SIM_REJECT(CUDNN_STATUS_BAD_PARAM_NULL_POINTER, "the handle is null");
    if (sim_find_stream(stream)->queue.device != sim_handle_device(handle))
        return SIM_REJECT(CUDNN_STATUS_BAD_PARAM_STREAM_MISMATCH, "a stream of another device");
    handle->stream = stream;
    return CUDNN_STATUS_SUCCESS;
}

static void require_simulated(const sim_operation *op) {
    const bool pointwise = op->kind == CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR;
    if (!pointwise && op->kind != CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR &&
        op->kind != CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR)
        sim_fault("operations of type %d are not simulated", op->kind);
    const bool integers = op->tensor[SIM_FIRST].type == CUDNN_DATA_INT8;
    if (!pointwise &&
        op->convolution.compute_type != (integers ? CUDNN_DATA_INT32 : CUDNN_DATA_FLOAT))
        sim_fault("only convolutions that accumulate in float32, or int8 in int32, are simulated");
    for (const sim_tensor *t = op->tensor; t < op->tensor + SIM_ROLES; t++)
        if (t->type != CUDNN_DATA_FLOAT && t->type != CUDNN_DATA_HALF &&
            t->type != CUDNN_DATA_INT8 && !(t->type == CUDNN_DATA_INT32 && t->is_virtual))
            sim_fault("tensors of type %d are not simulated", t->type);
}

static cudnnStatus_t bind_tensor(sim_tensor *tensor, const sim_descriptor *pack) {
    if (tensor->array.rank == 0 || tensor->is_virtual) return CUDNN_STATUS_SUCCESS;
    char name[32];
    snprintf(name, sizeof name, "tensor %lld", (long long)tensor->id);
    void *data = NULL;
    for (int64_t i = 0; i < pack->pack.count; i++)
        if (pack->pack.ids[i] == tensor->id) data = pack->pack.pointers[i];
    if (!data) return SIM_REJECT(CUDNN_STATUS_BAD_PARAM, "%s has no pointer", name);
    tensor->array.data = data;
    if (!tensor->by_value) {
        sim_require_array(&tensor->array, tensor->alignment, name);
        return CUDNN_STATUS_SUCCESS;
    }
    /* Read now, on the host: a device pointer faults. */
    float *value = sim_gather(&tensor->array);
    tensor->value = *value;
    tensor->array.data = NULL;
    free(value);
    return CUDNN_STATUS_SUCCESS;
}

/* An output may replace a pointwise input element for element, but never a convolution's. */
static void require_no_overlap(const sim_program *program, const sim_tensor *output) {
    for (int i = 0; i < program->count; i++) {
        const sim_operation *op = &program->operations[i];
        for (int role = 0; role < SIM_ROLES; role++) {
            const sim_tensor *other = &op->tensor[role];
            const bool in_place = op->kind == CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR &&
                                  other->array.data == output->array.data;
            if (sim_arrays_overlap(&other->array, &program->workspace))
                sim_fault("the workspace overlaps tensor %lld", (long long)other->id);
            if (role != SIM_RESULT && other->id != output->id && !in_place &&
                sim_arrays_overlap(&other->array, &output->array))
                sim_fault("output %lld overlaps input %lld", (long long)output->id,
                          (long long)other->id);
        }
    }
}

static cudnnStatus_t bind(sim_program *program, size_t workspace_bytes,
                          const sim_descriptor *pack) {
    program->workspace = sim_workspace_array(pack->pack.workspace, workspace_bytes);
    if (workspace_bytes > 0)
        sim_require_array(&program->workspace, WORKSPACE_ALIGNMENT, "the workspace");
    for (int i = 0; i < program->count; i++) {
        require_simulated(&program->operations[i]);
        for (int role = 0; role < SIM_ROLES; role++)
            SIM_TRY(bind_tensor(&program->operations[i].tensor[role], pack));
    }
    for (int i = 0; i < program->count; i++)
        require_no_overlap(program, &program->operations[i].tensor[SIM_RESULT]);
    return CUDNN_STATUS_SUCCESS;
}

static bool is_finalized(const sim_descriptor *d, cudnnBackendDescriptorType_t type) {
    return d && d->type == type && d->finalized;
}

static sim_algorithm call_algorithm(const sim_program *program) {
    uint64_t problem = sim_mix(0, &program->heuristics, sizeof program->heuristics);
    for (const sim_operation *op = program->operations; op < program->operations + program->count;
         op++) {
        problem = sim_mix(problem, &op->pointwise.mode, sizeof op->pointwise.mode);
        for (const sim_tensor *t = op->tensor; t < op->tensor + SIM_ROLES; t++) {
            problem = sim_mix(problem, &t->type, sizeof t->type);
            problem = sim_mix(problem, t->array.dims, sizeof t->array.dims);
        }
    }
    return sim_call_algorithm(problem, program->place);
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, cudnnBackendDescriptor_t execution_plan,
                                  cudnnBackendDescriptor_t pack) {
    SIM_LIBRARY_CALL(CUDNN_STATUS_EXECUTION_FAILED);
    const sim_descriptor *plan = execution_plan;
    if (!handle || sim_handle_device(handle) != sim_current_device)
        return SIM_REJECT(CUDNN_STATUS_BAD_PARAM, "not a handle of the current device");
    if (!is_finalized(plan, CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR) ||
        !is_finalized(pack, CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR))
        return SIM_REJECT(CUDNN_STATUS_BAD_PARAM_NOT_FINALIZED, "needs a finalized plan and pack");
    if (plan->has_handle && plan->device != handle->device)
        return SIM_REJECT(CUDNN_STATUS_BAD_PARAM, "the plan was made for another device");
    const sim_algorithm algorithm = call_algorithm(plan->program);
    if (algorithm.defect == SIM_REFUSES) return CUDNN_STATUS_NOT_SUPPORTED;
    sim_program *program = sim_clone_program(plan->program);
    program->algorithm = algorithm;
    /* So that a compiled fusion can win a contest. */
    if (program->compiled_at_run_time) program->algorithm.milliseconds /= 4;
    const sim_work work = {.run = sim_run_program, .payload = program, .kernels = 1};
    const cudnnStatus_t status = bind(work.payload, plan->workspace_bytes, pack);
    if (status) {
        sim_discard_work(work);
        return status;
    }
    if (sim_submit(sim_find_stream(handle->stream), work))
        return CUDNN_STATUS_EXECUTION_FAILED_CUDART;
    sim_count.cudnn_executions++;
    return CUDNN_STATUS_SUCCESS;
}
