/* What planning a convolution leaves for running it. */
#pragma once

#include "cuda/libraries/cudnn_graph.h"

#include <pthread.h>

struct tc_cudnn_plan {
    tc_pool descriptors;
    tc_cudnn_graph graph;
    tc_descriptor plan;
    tc_plain_product product;
    unsigned rank;
    size_t workspace_bytes;
    bool tensor_cores;
    atomic_bool refused;  /* in a run, after it had passed its proof */
    pthread_mutex_t lock; /* contexts share plans, and not every engine may be called at once */
};

/* Queues the engine on the handle's stream, with nothing to stand in for it. */
tc_status tc_cudnn_call(cudnnHandle_t handle, tc_cudnn_plan *plan, const tc_buffers *buffers);
