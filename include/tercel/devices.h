/* Devices apart from any model: what the machine has, and moving data to and from a GPU. The rules
 * at the top of tercel.h hold here too. This puts some numbers into a GPU's memory:
 *
 *     tercel_status upload(const float *numbers, size_t bytes, tercel_buffer **buffer) {
 *         const tercel_options options = {TERCEL_INIT(tercel_options), .device = "cuda:0"};
 *         tercel_model *gpu = NULL;
 *         tercel_context *context = NULL;
 *         tercel_status status = tercel_model_create_empty(&options, &gpu);
 *         if (!status) status = tercel_context_create(gpu, NULL, &context);
 *         if (!status) status = tercel_buffer_create(gpu, bytes, buffer);
 *         if (!status)
 *             status = tercel_context_copy(context, tercel_buffer_data(*buffer), TERCEL_DEVICE,
 *                                          numbers, TERCEL_HOST, bytes);
 *         tercel_context_free(context);
 *         tercel_model_free(gpu);
 *         return status;
 *     }
 */
#ifndef TERCEL_DEVICES_H
#define TERCEL_DEVICES_H

#include "tercel/tercel.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Counts the GPUs that NVIDIA's driver shows, usable or not, which starts CUDA. With none, the
 * status is TERCEL_ERROR_DEVICE and the message says why. */
TERCEL_API TERCEL_CHECKED tercel_status tercel_gpu_count(size_t *count);

/* A model with no inputs and no outputs. It shows whether a device can be used, and it can own
 * buffers and contexts. */
TERCEL_API TERCEL_CHECKED tercel_status tercel_model_create_empty(const tercel_options *options,
                                                                  tercel_model **model);

/* Copies between any two kinds of memory, and returns when that is done. It follows what is queued
 * on the context's stream and, if that is the context's own, on CUDA's default stream. */
TERCEL_API TERCEL_CHECKED tercel_status tercel_context_copy(tercel_context *context, void *target,
                                                            tercel_memory target_memory,
                                                            const void *source,
                                                            tercel_memory source_memory,
                                                            size_t bytes);

#ifdef __cplusplus
}
#endif

#endif
