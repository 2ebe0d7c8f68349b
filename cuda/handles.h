/* The libraries' handles, which belong to the process and are lent to models and contexts. Making
 * one is slow. Destroying one waits for the whole device, which voids any thread's capture, so none
 * ever is: there are as many as were once in use together. */
#pragma once

#include "cuda/device.h"

/* Gives a handle that nobody else has until `pool` is freed: an idle one that the same `create`
 * made for this device, or else a new one. It keeps what its last borrower set, such as a stream
 * that may be gone. The device must be current. */
tc_status tc_cuda_borrow_handle(tc_pool *pool, const tc_cuda_device *device,
                                tc_status (*create)(void **handle), void **handle);
