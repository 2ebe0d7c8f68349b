/* Copies between the caller's pageable memory and the device, through a ring of pinned slots. The
 * host fills or empties one slot while the GPU works on another, and no copy ever allocates.
 * Memory that is pinned already needs no slot. */
#pragma once

#include "cuda/device.h"

/* Sets the queue's `staging`, and its fault words and overflow flags, which lie in the same pinned
 * memory. */
tc_status tc_staging_create(tc_pool *pool, tc_cuda_queue *queue);

tc_status tc_cuda_upload(tc_queue *queue, void *target, const void *source, size_t bytes);
tc_status tc_cuda_upload_lent(tc_queue *queue, void *target, const void *source, size_t bytes);
tc_status tc_cuda_download(tc_queue *queue, void *target, const void *source, size_t bytes);

/* Waits for the downloads, and writes their targets. */
tc_status tc_staging_deliver(struct tc_staging *staging);

/* After a failure: the targets of downloads that nobody waited for may be about to go. */
void tc_staging_abandon(struct tc_staging *staging);
