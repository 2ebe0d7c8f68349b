/* Convolutions through cuDNN's graph API. */
#pragma once

#include "cuda/libraries/libraries.h"

/* Images are channels-last, and weights are as in ONNX with axis 1 moved to the end. */
typedef struct tc_cudnn_problem {
    tercel_type type;
    bool transposed;
    tc_shape x, y;
    int64_t y_pitch, groups;
    int64_t alignment; /* of every address, in bytes */
    tc_window2d window;
    tc_fusion fusion;
    bool pinned;                /* to strict float32 */
    tercel_type integer_output; /* int8 or float32, if `type` is int8 */
} tc_cudnn_problem;

/* Which of the engines that cuDNN's heuristics offer will do. */
typedef struct tc_cudnn_search {
    bool needs_tensor_cores;
    bool may_compile; /* which takes about a second */
    unsigned skip;    /* so many of the best */
} tc_cudnn_search;

typedef struct tc_cudnn_plan tc_cudnn_plan;

/* Finds the plan in the model's cache or makes it; `holder` keeps it. It has the best engine that
 * passes its proof and has not refused since, and is NULL if there is none. */
tc_status tc_cudnn_find_plan(tc_cuda_device *device, tc_pool *holder,
                             const tc_cudnn_problem *problem, tc_cudnn_search search,
                             tc_cudnn_plan **plan);

size_t tc_cudnn_workspace(const tc_cudnn_plan *plan);
bool tc_cudnn_uses_tensor_cores(const tc_cudnn_plan *plan);

tc_status tc_cudnn_execute(tc_cuda_queue *queue, tc_cudnn_plan *plan, const tc_buffers *buffers);
