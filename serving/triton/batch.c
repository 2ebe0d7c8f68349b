/* Runs the requests that Triton's batcher has put together, and answers each. */
#include "serving/triton/instance.h"
#include "serving/triton/translate.h"

#include <time.h>

typedef struct batch {
    tc_instance *instance;
    triton_request **requests;
    size_t count;
    tc_rows rows; /* of the request that is being answered */
    uint64_t received, started, computed;
} batch;

static uint64_t now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

static triton_error compute(batch *b) {
    for (size_t i = 0; i < b->count; i++) {
        int64_t rows;
        TC_PASS(tc_count_rows(b->instance, b->requests[i], &rows));
        TC_DEMAND(rows > 0, TRITON_BAD_ARGUMENT, "the request's batch is empty");
        b->rows.total += rows;
    }
    TC_PASS(tc_gather_inputs(b->instance, b->requests, b->count));
    b->started = now_ns();
    const tercel_status status = tercel_context_run(b->instance->context);
    b->computed = now_ns();
    return tc_triton_status(status);
}

static triton_error advance_to(batch *b, triton_request *request) {
    b->rows.first += b->rows.count;
    return tc_count_rows(b->instance, request, &b->rows.count);
}

/* `failure` is the whole batch's, and stays the caller's. */
static void answer(batch *b, triton_request *request, triton_error failure) {
    triton_response *response = NULL;
    triton_error own = failure ? NULL : advance_to(b, request);
    if (!own) own = TRITONBACKEND_ResponseNew(&response, request);
    if (!own && !failure) own = tc_scatter_outputs(b->instance, request, b->rows, response);
    if (response)
        tc_triton_report(
            TRITONBACKEND_ResponseSend(response, TRITON_LAST_RESPONSE, failure ? failure : own));
    tc_triton_report(TRITONBACKEND_ModelInstanceReportStatistics(
        b->instance->handle, request, !failure && !own, b->received, b->started, b->computed,
        now_ns()));
    tc_triton_report(own);
    tc_triton_report(TRITONBACKEND_RequestRelease(request, TRITON_RELEASE_ALL));
}

static void serve_singly(tc_instance *instance, triton_request **requests, size_t count) {
    for (size_t i = 0; i < count; i++) tc_instance_serve(instance, &requests[i], 1);
}

void tc_instance_serve(tc_instance *instance, triton_request **requests, size_t count) {
    if (count > 1 && !instance->batches) {
        serve_singly(instance, requests, count);
        return;
    }
    batch b = {instance, requests, count, .received = now_ns()};
    const triton_error failure = compute(&b);
    /* One client's request must not fail the others that happened to share its batch, whether by
     * its data, its memory or the time that it takes. */
    if (failure && count > 1)
        serve_singly(instance, requests, count);
    else
        for (size_t i = 0; i < count; i++) answer(&b, requests[i], failure);
    if (failure)
        TRITONSERVER_ErrorDelete(failure);
    else
        tc_triton_report(TRITONBACKEND_ModelInstanceReportBatchStatistics(
            instance->handle, b.rows.total, b.received, b.started, b.computed, now_ns()));
}
