/* CUDA graphs: the entries of tc_backend that record work and replay it. */
#pragma once

#include "cuda/device.h"

/* `recording` may be NULL after success: see tc_backend. */
tc_status tc_cuda_record(tc_queue *queue, tc_enqueue_function *enqueue, tc_strand *strands,
                         size_t count, void **recording);
tc_status tc_cuda_replay(tc_queue *queue, void *recording);
void tc_cuda_forget(tc_device *device, void *recording);
