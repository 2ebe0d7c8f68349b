/* Data is made and compared on the device, and kernels are timed as they would run: in a graph. */
#include "cuda/trials.h"

#include "cuda/cost.h"
#include "cuda/kernels/check.h"
#include "cuda/kernels/plain_product.h"
#include "cuda/recording.h"

#include <math.h>

enum { TIMINGS = 3 };

#define TUNE(call) TC_TRY(tc_cuda_status((call), "tuning"))

static cudaStream_t stream_of(const tc_queue *queue) {
    return ((const tc_cuda_queue *)queue)->stream;
}

static tc_status poison(tc_queue *queue, void *memory, size_t bytes) {
    TUNE(cudaMemsetAsync(memory, TC_POISON, bytes, stream_of(queue)));
    return TERCEL_OK;
}

static tc_status randomize(tc_queue *queue, const tc_tensor *tensor, uint32_t seed) {
    const bool is_float = tc_cuda_is_float(tensor->type);
    TUNE(tc_launch_noise(is_float ? tensor->type : TERCEL_INT8, tensor->data, tc_count(tensor),
                         is_float ? 1 : INT8_MAX, seed, stream_of(queue)));
    return TERCEL_OK;
}

static tc_status check(tc_queue *queue, const tc_output_check *c, bool *agrees) {
    _Static_assert(sizeof(tc_findings) <= TC_CHECK_SCRATCH_BYTES, "the findings need more room");
    cudaStream_t stream = stream_of(queue);
    tc_findings found = {0};
    TUNE(cudaMemsetAsync(c->scratch, 0, sizeof found, stream));
    TUNE(tc_launch_guard_check(c->actual, TC_GUARD_BYTES, c->scratch, stream));
    if (c->expected)
        TUNE(tc_launch_comparison(c->actual, c->expected, c->rounded, !c->has_products, c->scratch,
                                  stream));
    TUNE(cudaMemcpyAsync(&found, c->scratch, sizeof found, cudaMemcpyDeviceToHost, stream));
    TUNE(cudaStreamSynchronize(stream));
    *agrees = !found.is_wrong;
    return TERCEL_OK;
}

typedef struct series {
    tc_status (*enqueue)(void *);
    void *argument;
    int calls;
} series;

static tc_status enqueue_series(const series *s) {
    for (int i = 0; i < s->calls; i++) TC_TRY(s->enqueue(s->argument));
    return TERCEL_OK;
}

static tc_status enqueue_strand(const tc_strand *strand) {
    return enqueue_series(strand->steps);
}

/* Without a recording, the calls are made one by one. The first round only warms up. */
static tc_status time_rounds(tc_queue *queue, series *s, void *recording, cudaEvent_t *marks,
                             double *microseconds) {
    for (int i = 0; i <= TIMINGS; i++) TUNE(cudaEventCreate(&marks[i]));
    for (int i = 0; i <= TIMINGS; i++) {
        TC_TRY(recording ? tc_cuda_replay(queue, recording) : enqueue_series(s));
        TUNE(cudaEventRecord(marks[i], stream_of(queue)));
    }
    TUNE(cudaEventSynchronize(marks[TIMINGS]));
    *microseconds = INFINITY;
    for (int i = 0; i < TIMINGS; i++) {
        float milliseconds;
        TUNE(cudaEventElapsedTime(&milliseconds, marks[i], marks[i + 1]));
        *microseconds = fmin(*microseconds, 1000.0 * milliseconds / s->calls);
    }
    return TERCEL_OK;
}

static tc_status time_calls(tc_queue *queue, tc_status (*enqueue)(void *), void *argument,
                            int calls, double *microseconds) {
    series s = {.enqueue = enqueue, .argument = argument, .calls = calls};
    cudaEvent_t marks[TIMINGS + 1] = {0};
    void *recording = NULL;
    if (!tc_is_disabled(queue->device->settings, "cuda-graphs"))
        TC_TRY(tc_cuda_record(queue, enqueue_strand, &(tc_strand){.steps = &s}, 1, &recording));
    const tc_status status = time_rounds(queue, &s, recording, marks, microseconds);
    for (int i = 0; i <= TIMINGS && marks[i]; i++) (void)cudaEventDestroy(marks[i]);
    tc_cuda_forget(queue->device, recording);
    return status;
}

const tc_trial_tools tc_cuda_trial_tools = {.poison = poison,
                                            .randomize = randomize,
                                            .check = check,
                                            .time = time_calls,
                                            .estimate = tc_cost_of_moving};
