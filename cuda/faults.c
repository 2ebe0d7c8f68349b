/* Taking faults from their words, and putting them into words for people. */
#include "cuda/faults.h"

#include <inttypes.h>

static tc_status explain_fault(tc_fault_word word) {
    const tc_fault fault = (tc_fault)(word & (TC_FAULT_KINDS - 1));
    const int64_t value = (word - fault) / TC_FAULT_KINDS;
    if (fault == TC_FAULT_ZERO_DIVISOR)
        tc_message_set("an integer is divided by zero");
    else if (fault == TC_FAULT_IOU_THRESHOLD)
        tc_message_set("iou_threshold must be from 0 to 1");
    else if (fault == TC_FAULT_LENGTH)
        tc_message_set("%" PRId64 " elements are wanted of an axis that does not have them", value);
    else if (fault == TC_FAULT_BATCH_INDEX)
        tc_message_set("a region's batch index %" PRId64 " is out of range", value);
    else
        tc_message_set("index %" PRId64 " of a %s is out of range", value,
                       fault == TC_FAULT_GATHER_INDEX ? "gather" : "scatter");
    tc_message_append("; a run on the CPU would name the node");
    return TERCEL_ERROR_INVALID;
}

static tc_fault_word empty(tc_fault_word *word) {
    return __atomic_exchange_n(word, TC_FAULT_NONE, __ATOMIC_ACQ_REL);
}

static tc_status take(tc_fault_word *word) {
    const tc_fault_word fault = empty(word);
    return fault == TC_FAULT_NONE ? TERCEL_OK : explain_fault(fault);
}

/* The earliest is kept, since later ones may follow from it. */
static void CUDART_CB set_aside(void *argument) {
    tc_fault_words *words = argument;
    const tc_fault_word fault = empty(&words->current);
    if (words->queued == TC_FAULT_NONE) words->queued = fault;
}

tc_status tc_take_fault(tc_cuda_queue *queue) {
    if (queue->base.has_queued_runs) set_aside(queue->faults);
    queue->base.has_queued_runs = false;
    return take(&queue->faults->current);
}

tc_status tc_cuda_set_faults_aside(tc_queue *queue) {
    const tc_cuda_queue *q = (tc_cuda_queue *)queue;
    TC_TRY(tc_cuda_status(cudaLaunchHostFunc(q->stream, set_aside, q->faults),
                          "marking the end of the queued runs"));
    queue->has_queued_runs = false;
    return TERCEL_OK;
}

tc_status tc_cuda_check_queued(tc_queue *queue) {
    TC_TRY_IN(take(&((tc_cuda_queue *)queue)->faults->queued), "a run that was only queued");
    return TERCEL_OK;
}

tc_status tc_cuda_check_captured(tc_queue *queue) {
    TC_TRY_IN(take(&((tc_cuda_queue *)queue)->faults->captured), "a run in the caller's graph");
    return TERCEL_OK;
}
