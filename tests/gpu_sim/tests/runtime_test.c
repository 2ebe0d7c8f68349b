/* The runtime double: memory, the ordering of streams, capture, and injected failures. */
#include <cuda.h>
#include <pthread.h>
#include <string.h>

#include "tests/gpu_sim/runtime/create_context.h"
#include "tests/gpu_sim/tests/kernels.h"
#include "tests/gpu_sim/tests/support.h"

TestSuite(runtime, .init = cr_redirect_stderr);

static int *upload_int(int value) {
    return upload(&value, sizeof value);
}

static int read_after(cudaStream_t stream, const int *device) {
    int value;
    OK(cudaMemcpyAsync(&value, device, sizeof value, cudaMemcpyDeviceToHost, stream));
    OK(cudaStreamSynchronize(stream));
    return value;
}

static void order_after(cudaStream_t waiter, cudaStream_t producer) {
    cudaEvent_t event;
    OK(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
    OK(cudaEventRecord(event, producer));
    OK(cudaStreamWaitEvent(waiter, event, 0));
    OK(cudaEventDestroy(event));
}

static void read_device_memory(void) {
    (void)*(volatile int *)upload_int(1);
}

Test(runtime, the_host_cannot_read_device_memory) {
    expect_fault(read_device_memory, "host access to device memory");
}

Test(runtime, fresh_memory_is_aligned_and_poisoned) {
    float value, *device = upload(NULL, 12);
    cr_expect_eq((uintptr_t)device % 256, 0);
    download(&value, device + 2, sizeof value);
    cr_expect(__builtin_isnan(value));
}

Test(runtime, copies_check_their_direction_and_range) {
    int host[2] = {0}, *device = upload_int(1);
    GIVES(cudaMemcpy(host, device, 4, cudaMemcpyHostToDevice), cudaErrorInvalidValue);
    GIVES(cudaMemcpy(host, device, 8, cudaMemcpyDeviceToHost), cudaErrorInvalidValue);
    GIVES(cudaMemset(host, 0, 4), cudaErrorInvalidValue);
    OK(cudaFree(device));
    GIVES(cudaFree(device), cudaErrorInvalidValue);
    GIVES(cudaGetLastError(), cudaErrorInvalidValue);
    OK(cudaGetLastError());
}

Test(runtime, pitched_copies_skip_the_gaps) {
    char result[9], *device = upload("........", sizeof result);
    OK(cudaMemcpy2DAsync(device, 4, "ab-cd-", 3, 2, 2, cudaMemcpyDefault, NULL));
    OK(cudaMemset2DAsync(device + 3, 4, '!', 1, 2, NULL));
    download(result, device, sizeof result);
    cr_expect_str_eq(result, "ab.!cd.!");
}

Test(runtime, a_missing_stream_wait_reads_the_old_value) {
    cudaStream_t producer = new_stream(), consumer = new_stream();
    int *value = upload_int(1);
    OK(launch_add(value, value, 10, 1, producer));
    cr_expect_eq(read_after(consumer, value), 1);
    order_after(consumer, producer);
    cr_expect_eq(read_after(consumer, value), 11);
}

Test(runtime, the_default_stream_orders_blocking_streams_only) {
    cudaStream_t blocking;
    OK(cudaStreamCreate(&blocking));
    int *value = upload_int(1);
    OK(cudaMemcpy(value, &(int){2}, sizeof *value, cudaMemcpyHostToDevice));
    cr_expect_eq(read_after(new_stream(), value), 1);
    cr_expect_eq(read_after(blocking, value), 2);
    OK(launch_add(value, value, 1, 1, blocking));
    cr_expect_eq(read_after(NULL, value), 3);
}

Test(runtime, pinned_memory_is_read_and_written_late) {
    cudaStream_t stream = new_stream();
    int *pinned, *device = upload_int(0);
    OK(cudaMallocHost((void **)&pinned, 2 * sizeof *pinned));
    pinned[0] = pinned[1] = 1;
    OK(cudaMemcpyAsync(device, pinned, sizeof *pinned, cudaMemcpyHostToDevice, stream));
    OK(cudaMemcpyAsync(pinned + 1, device, sizeof *pinned, cudaMemcpyDeviceToHost, stream));
    pinned[0] = 2;
    GIVES(cudaStreamQuery(stream), cudaErrorNotReady);
    cr_expect_eq(pinned[1], 1);
    OK(cudaStreamQuery(stream));
    cr_expect_eq(pinned[1], 2);
}

static cudaStream_t begin_capture(enum cudaStreamCaptureMode mode) {
    cudaStream_t stream = new_stream();
    OK(cudaStreamBeginCapture(stream, mode));
    return stream;
}

static cudaError_t end_capture(cudaStream_t stream) {
    cudaGraph_t graph;
    const cudaError_t error = cudaStreamEndCapture(stream, &graph);
    return error ? error : cudaGraphDestroy(graph);
}

Test(runtime, a_forked_graph_replays_and_leaves_nothing_behind) {
    int *a = upload_int(0), *b = upload_int(0);
    cudaStream_t side = new_stream(), origin = begin_capture(cudaStreamCaptureModeThreadLocal);
    cudaGraph_t graph;
    cudaGraphExec_t instance;
    OK(launch_add(a, a, 1, 1, origin));
    order_after(side, origin);
    OK(launch_add(b, a, 10, 1, side));
    order_after(origin, side);
    OK(launch_add(a, b, 100, 1, origin));
    OK(cudaStreamEndCapture(origin, &graph));
    OK(cudaGraphInstantiate(&instance, graph, 0));
    OK(cudaGraphDestroy(graph));
    cr_expect_eq(download_int(a), 0);
    OK(cudaGraphLaunch(instance, origin));
    OK(cudaGraphLaunch(instance, side));
    OK(cudaGraphExecDestroy(instance));
    cr_expect_eq(read_after(side, a), 222);
    OK(cudaStreamDestroy(side) || cudaStreamDestroy(origin) || cudaFree(a) || cudaFree(b));
    cr_expect_eq(counters().graph_launches, 2);
    cr_expect_eq(counters().live_objects, 0);
    cr_expect_eq(counters().device_bytes, 0);
}

static void *allocate(void *error) {
    *(cudaError_t *)error = cudaMalloc(&(void *){0}, 4);
    return NULL;
}

Test(runtime, an_allocation_voids_a_capture_according_to_its_mode) {
    for (int mode = cudaStreamCaptureModeGlobal; mode <= cudaStreamCaptureModeRelaxed; mode++)
        for (int same_thread = 0; same_thread < 2; same_thread++) {
            const bool allowed = same_thread ? mode == cudaStreamCaptureModeRelaxed
                                             : mode != cudaStreamCaptureModeGlobal;
            cudaStream_t stream = begin_capture(mode);
            cudaError_t error;
            pthread_t thread;
            if (same_thread)
                allocate(&error);
            else
                OK(pthread_create(&thread, NULL, allocate, &error) || pthread_join(thread, NULL));
            GIVES(error, allowed ? cudaSuccess : cudaErrorStreamCaptureUnsupported);
            GIVES(end_capture(stream), allowed ? cudaSuccess : cudaErrorStreamCaptureInvalidated);
        }
}

Test(runtime, a_capture_allows_no_waiting_no_outside_events_and_no_loose_forks) {
    int *value = upload_int(0);
    cudaStream_t side = new_stream(), stream = begin_capture(cudaStreamCaptureModeRelaxed);
    GIVES(cudaStreamSynchronize(stream), cudaErrorStreamCaptureUnsupported);
    GIVES(launch_add(value, value, 1, 1, stream), cudaErrorStreamCaptureInvalidated);
    GIVES(end_capture(stream), cudaErrorStreamCaptureInvalidated);

    cudaEvent_t outside;
    OK(cudaEventCreate(&outside) || cudaEventRecord(outside, side));
    stream = begin_capture(cudaStreamCaptureModeRelaxed);
    GIVES(cudaStreamWaitEvent(stream, outside, 0), cudaErrorStreamCaptureIsolation);
    GIVES(end_capture(stream), cudaErrorStreamCaptureInvalidated);
    OK(cudaEventDestroy(outside));

    stream = begin_capture(cudaStreamCaptureModeRelaxed);
    order_after(side, stream);
    OK(launch_add(value, value, 1, 1, side));
    GIVES(end_capture(stream), cudaErrorStreamCaptureUnjoined);
    GIVES(cudaStreamBeginCapture(NULL, 0), cudaErrorStreamCaptureUnsupported);
}

static void *wait_for_device(void *error) {
    *(cudaError_t *)error = cudaDeviceSynchronize();
    return NULL;
}

static void *free_memory(void *error) {
    *(cudaError_t *)error = cudaFree(upload(NULL, 4));
    return NULL;
}

Test(runtime, a_device_wide_wait_of_another_thread_fails_and_voids_any_capture) {
    void *(*const waits[])(void *) = {wait_for_device, free_memory};
    for (int i = 0; i < 2; i++) {
        cudaStream_t stream = begin_capture(cudaStreamCaptureModeRelaxed);
        cudaError_t error;
        pthread_t thread;
        OK(pthread_create(&thread, NULL, waits[i], &error) || pthread_join(thread, NULL));
        GIVES(error, cudaErrorStreamCaptureUnsupported);
        GIVES(end_capture(stream), cudaErrorStreamCaptureInvalidated);
    }
}

Test(runtime, the_runtime_gives_a_thread_a_context_and_replaces_the_callers) {
    CUcontext own, primary, current;
    OK(cuCtxGetCurrent(&current));
    cr_expect_null(current);
    OK(cudaFree(NULL) || cuCtxGetCurrent(&primary));
    OK(cuCtxCreate_v2(&own, 0, 0));
    cudaStream_t of_own = new_stream();
    OK(cudaSetDevice(0) || cuCtxGetCurrent(&current));
    cr_expect(current == primary && primary && primary != own);
    int *value = upload_int(0);
    GIVES(launch_add(value, value, 1, 1, of_own), cudaErrorInvalidResourceHandle);
}

Test(runtime, devices_have_their_own_memory_and_streams) {
    struct cudaDeviceProp properties;
    struct cudaPointerAttributes pointer;
    cudaStream_t first = new_stream();
    sim_set_memory_limit(1000);
    upload(NULL, 600);
    GIVES(cudaMalloc(&(void *){0}, 600), cudaErrorMemoryAllocation);
    OK(cudaSetDevice(1));
    int *values = upload(NULL, 600);
    OK(cudaPointerGetAttributes(&pointer, values + 1));
    cr_expect(pointer.type == cudaMemoryTypeDevice && pointer.device == 1);
    GIVES(launch_add(values, values, 1, 1, first), cudaErrorInvalidResourceHandle);
    GIVES(cudaSetDevice(2), cudaErrorInvalidDevice);
    OK(cudaGetDeviceProperties(&properties, 1));
    cr_expect_eq(strncmp(properties.name, "Simulated ", 10), 0);
}

Test(runtime, an_injected_failure_comes_once_unless_it_is_sticky) {
    void *memory;
    sim_fail_call("cudaMalloc", 2, cudaErrorMemoryAllocation);
    OK(cudaMalloc(&memory, 4) || cudaDeviceSynchronize());
    GIVES(cudaMalloc(&memory, 4), cudaErrorMemoryAllocation);
    OK(cudaMalloc(&memory, 4));
    sim_fail_call(NULL, 1, cudaErrorIllegalAddress);
    GIVES(cudaDeviceSynchronize(), cudaErrorIllegalAddress);
    GIVES(cudaGetLastError(), cudaErrorIllegalAddress);
    GIVES(cudaMalloc(&memory, 4), cudaErrorIllegalAddress);
    cr_expect_eq(counters().injected_failures, 2);
    cr_expect_str_eq(cudaGetErrorName(cudaErrorIllegalAddress), "cudaErrorIllegalAddress");
}
