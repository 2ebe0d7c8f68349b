/* An algorithm that a library offers may still refuse to run, or be wrong. Each is therefore proved
 * before a plan takes it, and has a kernel of ours behind it in case it refuses later.
 *
 * Here and in both libraries' files, TERCEL_ERROR_UNSUPPORTED means that the library has failed
 * while the device is sound, so that something else can be tried. */
#pragma once

#include "cuda/libraries/libraries.h"

/* Fails if the device has a sticky error, which a library reports as just another failure. */
tc_status tc_check_device(const char *doing);

typedef struct tc_proof {
    const tc_plain_product *product;
    size_t workspace_bytes;
    bool rounds; /* the algorithm may round float32 to TF32 */
    tc_status (*call)(const void *algorithm, const tc_buffers *buffers, cudaStream_t stream);
    const void *algorithm;
} tc_proof;

/* Calls the algorithm on made-up data, waits, and holds a sample of its outputs to our own kernel.
 * If there is no room for that data, the algorithm is trusted. It uses the device's own stream, so
 * the cache's lock must be held. */
tc_status tc_prove(tc_cuda_device *device, const tc_proof *trial);

/* Warns that an algorithm is not used, for the reason in the thread's message. */
void tc_warn_of_algorithm(const tc_cuda_device *device, const tc_plain_product *product);

/* Queues our kernel in place of a call that was refused. Sets `refused`, and the first time has the
 * model's plans made anew, so that they take the next candidate. */
tc_status tc_stand_in(tc_cuda_device *device, const tc_plain_product *product,
                      const tc_buffers *buffers, cudaStream_t stream, atomic_bool *refused);
