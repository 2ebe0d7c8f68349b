/* The driver's names for what the runtime does too, so that one test serves a real GPU and this
 * one. They differ in giving no context to a thread that has none. */
#include <cuda.h>

#include "tests/gpu_sim/runtime/context.h"

#define IN_CONTEXT(call) (sim_current_context() ? (CUresult)(call) : CUDA_ERROR_INVALID_CONTEXT)

static void *pointer(CUdeviceptr address) {
    return (void *)address; /* NOLINT(performance-no-int-to-ptr): the driver's type for it */
}

CUresult cuCtxSynchronize(void) {
    return IN_CONTEXT(cudaDeviceSynchronize());
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t bytes) {
    void *memory = NULL;
    const CUresult result = IN_CONTEXT(cudaMalloc(&memory, bytes));
    *address = (CUdeviceptr)memory;
    return result;
}

CUresult cuMemFree(CUdeviceptr address) {
    return IN_CONTEXT(cudaFree(pointer(address)));
}

CUresult cuMemcpyAsync(CUdeviceptr target, CUdeviceptr source, size_t bytes, CUstream stream) {
    return IN_CONTEXT(
        cudaMemcpyAsync(pointer(target), pointer(source), bytes, cudaMemcpyDefault, stream));
}

CUresult cuMemcpyHtoD(CUdeviceptr target, const void *source, size_t bytes) {
    return IN_CONTEXT(cudaMemcpy(pointer(target), source, bytes, cudaMemcpyHostToDevice));
}

CUresult cuMemcpyDtoH(void *target, CUdeviceptr source, size_t bytes) {
    return IN_CONTEXT(cudaMemcpy(target, pointer(source), bytes, cudaMemcpyDeviceToHost));
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr target, CUdeviceptr source, size_t bytes, CUstream stream) {
    return IN_CONTEXT(
        cudaMemcpyAsync(pointer(target), pointer(source), bytes, cudaMemcpyDeviceToDevice, stream));
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags) {
    return IN_CONTEXT(cudaStreamWaitEvent(stream, event, flags));
}

CUresult cuLaunchHostFunc(CUstream stream, CUhostFn function, void *argument) {
    return IN_CONTEXT(cudaLaunchHostFunc(stream, function, argument));
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
    return IN_CONTEXT(cudaStreamCreateWithFlags(stream, flags));
}

CUresult cuStreamDestroy(CUstream stream) {
    return IN_CONTEXT(cudaStreamDestroy(stream));
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode) {
    return IN_CONTEXT(cudaStreamBeginCapture(stream, (enum cudaStreamCaptureMode)mode));
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph) {
    return IN_CONTEXT(cudaStreamEndCapture(stream, graph));
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *instance, CUgraph graph,
                                     unsigned long long flags) {
    return IN_CONTEXT(cudaGraphInstantiate(instance, graph, flags));
}

CUresult cuGraphLaunch(CUgraphExec instance, CUstream stream) {
    return IN_CONTEXT(cudaGraphLaunch(instance, stream));
}

CUresult cuGraphDestroy(CUgraph graph) {
    return IN_CONTEXT(cudaGraphDestroy(graph));
}

CUresult cuGraphExecDestroy(CUgraphExec instance) {
    return IN_CONTEXT(cudaGraphExecDestroy(instance));
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus *status) {
    return IN_CONTEXT(cudaStreamIsCapturing(stream, (enum cudaStreamCaptureStatus *)status));
}

CUresult cuStreamSynchronize(CUstream stream) {
    return IN_CONTEXT(cudaStreamSynchronize(stream));
}

CUresult cuEventCreate(CUevent *event, unsigned flags) {
    return IN_CONTEXT(cudaEventCreateWithFlags(event, flags));
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
    return IN_CONTEXT(cudaEventRecord(event, stream));
}

CUresult cuEventDestroy(CUevent event) {
    return IN_CONTEXT(cudaEventDestroy(event));
}
