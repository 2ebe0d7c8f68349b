/* Page-locked host memory, which the GPU copies from and to by itself. */
#pragma once

#include "cuda/device.h"

/* It counts as the host's. These may be called whichever context is current. */
tc_status tc_cuda_allocate_pinned(tc_device *device, size_t bytes, void **memory);
void tc_cuda_release_pinned(tc_device *device, void *memory, size_t bytes);
bool tc_cuda_reaches(tc_device *device, const void *host, size_t bytes);

/* Each queues a copy straight from or to the host's memory, and sets `*queued`, if that memory is
 * pinned and the copy is large enough to gain by it. */
tc_status tc_upload_if_pinned(const tc_row_upload *rows, cudaStream_t stream, bool *queued);
tc_status tc_download_if_pinned(void *target, const void *source, size_t bytes, cudaStream_t stream,
                                bool *queued);
