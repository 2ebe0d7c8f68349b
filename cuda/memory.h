/* Device memory. These may be called whichever context is current, and leave that as it was. */
#pragma once

#include "cuda/device.h"

/* Like tc_pool_defer(), through tc_cuda_clean_up(). The device must outlast the pool's cleanups. */
tc_status tc_cuda_defer(tc_pool *pool, const tc_cuda_device *device, void (*cleanup)(void *),
                        void *argument);

tc_status tc_cuda_allocate(tc_device *device, size_t bytes, void **memory);
void tc_cuda_release(tc_device *device, void *memory, size_t bytes);
