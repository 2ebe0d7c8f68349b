/* Uploads of frames. Those that are not pinned go through pinned memory that grows to hold them
 * all: unlike the ring of staging.h, it never has the host wait for a slot. */
#pragma once

#include "cuda/device.h"

/* Sets the queue's `bulk`, which has no memory until it is used. */
tc_status tc_bulk_create(tc_pool *pool, tc_cuda_queue *queue);

tc_status tc_cuda_upload_rows(tc_queue *queue, const tc_row_upload *pieces, size_t count);
tc_status tc_cuda_upload_rows_ahead(tc_queue *queue, const tc_row_upload *pieces, size_t count);

/* The stream has been waited for, so the memory may be written again. */
void tc_bulk_settle(struct tc_bulk *bulk);
