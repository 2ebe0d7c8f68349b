/* Runs a convolution's plan, or our own kernel if cuDNN refuses to. */
#include "cuda/libraries/cudnn_plan.h"
#include "cuda/libraries/imports.h"
#include "cuda/libraries/proof.h"

static cudnnStatus_t bind(tc_descriptor pack, const tc_cudnn_plan *plan,
                          const tc_buffers *buffers) {
    enum { CAPACITY = TC_ID_FIRST_SCALAR + TC_GRAPH_SCALARS };
    const void *by_id[CAPACITY] = {[TC_ID_X] = buffers->x,
                                   [TC_ID_W] = buffers->w,
                                   [TC_ID_Y] = buffers->y,
                                   [TC_ID_BIAS] = buffers->bias,
                                   [TC_ID_RESIDUAL] = buffers->residual,
                                   [TC_ID_SCALE] = buffers->scale};
    for (int i = 0; buffers->scalars && i < TC_INTEGER_SCALARS; i++)
        by_id[TC_ID_FIRST_GIVEN + i] = &buffers->scalars[i];
    for (int i = 0; i < plan->graph.scalar_count; i++)
        by_id[TC_ID_FIRST_SCALAR + i] = &plan->graph.scalars[i];
    const void *addresses[CAPACITY];
    int64_t ids[CAPACITY], count = 0;
    for (int id = 0; id < CAPACITY; id++) {
        if (!(plan->graph.bound >> id & 1)) continue;
        ids[count] = id;
        addresses[count++] = by_id[id];
    }
    cudnnStatus_t status = tc_nvidia.cudnnBackendSetAttribute(
        pack, CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64, count, ids);
    if (status == CUDNN_STATUS_SUCCESS)
        status = tc_nvidia.cudnnBackendSetAttribute(pack, CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS,
                                                    CUDNN_TYPE_VOID_PTR, count, addresses);
    if (status == CUDNN_STATUS_SUCCESS)
        status = tc_nvidia.cudnnBackendSetAttribute(pack, CUDNN_ATTR_VARIANT_PACK_WORKSPACE,
                                                    CUDNN_TYPE_VOID_PTR, 1, &buffers->workspace);
    return status == CUDNN_STATUS_SUCCESS ? tc_nvidia.cudnnBackendFinalize(pack) : status;
}

static tc_status status_of(cudnnStatus_t status) {
    return tc_cudnn_status(status, "running a convolution");
}

tc_status tc_cudnn_call(cudnnHandle_t handle, tc_cudnn_plan *plan, const tc_buffers *buffers) {
    tc_descriptor pack;
    TC_TRY(status_of(
        tc_nvidia.cudnnBackendCreateDescriptor(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR, &pack)));
    cudnnStatus_t status = bind(pack, plan, buffers);
    pthread_mutex_lock(&plan->lock);
    if (status == CUDNN_STATUS_SUCCESS)
        status = tc_nvidia.cudnnBackendExecute(handle, plan->plan, pack);
    pthread_mutex_unlock(&plan->lock);
    (void)tc_nvidia.cudnnBackendDestroyDescriptor(pack);
    return status_of(status);
}

static tc_status call_on(tc_cuda_queue *queue, cudaStream_t stream, tc_cudnn_plan *plan,
                         const tc_buffers *buffers) {
    if (queue->cudnn_stream != stream)
        TC_TRY(status_of(tc_nvidia.cudnnSetStream(queue->cudnn, stream)));
    queue->cudnn_stream = stream;
    return tc_cudnn_call(queue->cudnn, plan, buffers);
}

tc_status tc_cudnn_execute(tc_cuda_queue *queue, tc_cudnn_plan *plan, const tc_buffers *buffers) {
    if (tc_only_count_call(&queue->base)) return TERCEL_OK;
    cudaStream_t stream;
    TC_TRY(tc_cuda_lend_stream(queue, &stream));
    if (!plan->refused && call_on(queue, stream, plan, buffers) == TERCEL_OK) return TERCEL_OK;
    return tc_stand_in(tc_cuda_device_of(&queue->base), &plan->product, buffers, stream,
                       &plan->refused);
}
