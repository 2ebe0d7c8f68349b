/* Memory on the machine's GPUs, and copies to and from it, apart from any model. A GPU is opened
 * when it is first needed. All of this is safe from any thread. */
#pragma once

#include <tercel/devices.h>

enum { TC_ON_HOST = -1 };

/* `gpu` is an index, or TC_ON_HOST. */
typedef struct tc_place {
    void *data;
    int gpu;
} tc_place;

static inline tercel_memory tc_memory_of(tc_place place) {
    return place.gpu == TC_ON_HOST ? TERCEL_HOST : TERCEL_DEVICE;
}

typedef struct tc_gpus tc_gpus;

/* NULL if there is no memory. */
tc_gpus *tc_gpus_create(void);
void tc_gpus_free(tc_gpus *gpus);

tercel_status tc_gpus_allocate(tc_gpus *gpus, int gpu, size_t bytes, tercel_buffer **buffer);

/* Follows the work on CUDA's default stream, and is complete when it returns. */
tercel_status tc_gpus_copy(tc_gpus *gpus, tc_place target, tc_place source, size_t bytes);

/* The index of a model's GPU, or TC_ON_HOST. */
int tc_gpu_of(const tercel_model *model);
