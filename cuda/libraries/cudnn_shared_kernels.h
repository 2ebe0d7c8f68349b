/* Layers that differ only in their sizes can run one compiled kernel, if cuDNN is told that their
 * shapes are dynamic and is given a place to keep its kernels. */
#pragma once

#include "cuda/libraries/cudnn_graph.h"

/* That place for layers like this one, which `holder` keeps; NULL where they cannot share. It may
 * be used only under the lock of the model's cache. */
tc_status tc_cudnn_find_kernel_cache(tc_cuda_device *device, tc_pool *holder,
                                     const tc_cudnn_problem *problem, tc_descriptor *kernels);
