/* How a kernel reports bad data without stopping: it leaves one word for the host to find. */
#pragma once

#include <stdint.h>

typedef enum tc_fault {
    TC_FAULT_NONE,
    TC_FAULT_GATHER_INDEX,
    TC_FAULT_SCATTER_INDEX,
    TC_FAULT_BATCH_INDEX,   /* a region names an image that the batch lacks */
    TC_FAULT_IOU_THRESHOLD, /* of NonMaxSuppression, outside [0,1] */
    TC_FAULT_LENGTH,        /* more elements are wanted than an axis has, or fewer than none */
    TC_FAULT_ZERO_DIVISOR
} tc_fault;

/* The offending value times TC_FAULT_KINDS, plus the tc_fault. One store writes both, so threads
 * that report at once cannot mix their reports. */
typedef int64_t tc_fault_word;
enum { TC_FAULT_KINDS = 16 };
#define TC_FAULT_LARGEST_VALUE (INT64_MAX / TC_FAULT_KINDS)
