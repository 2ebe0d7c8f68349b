/* A context's stream: the entries of tc_backend that order work and wait for it. */
#pragma once

#include "cuda/device.h"
#include "cuda/recording.h"

/* A stream that goes with `pool`, and waits for the legacy default stream only if told to. */
tc_status tc_cuda_create_stream(tc_pool *pool, const tc_cuda_device *device, cudaStream_t *stream);

tc_status tc_cuda_create_queue(tc_pool *pool, tc_device *device, void *stream, tc_queue **queue);
tc_status tc_cuda_enclose(tc_queue *queue, tc_status (*work)(void *), void *argument);
tc_status tc_cuda_follow_caller(tc_queue *queue);
tc_status tc_cuda_copy(tc_queue *queue, void *target, const void *source, size_t bytes);
tc_status tc_cuda_wait(tc_queue *queue);
