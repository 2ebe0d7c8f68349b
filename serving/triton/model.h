/* A model of Triton's repository: one tercel_model for each device that has an instance of it. */
#pragma once

#include "serving/common/gpu_memory.h"
#include "serving/common/settings.h"
#include "serving/triton/server.h"

#include <limits.h>
#include <pthread.h>

typedef struct tc_served_model {
    char path[PATH_MAX];
    bool batches; /* axis 0 of every input and output is the batch */
    tc_serving_settings parameters;
    tc_gpus *gpus;
    pthread_mutex_t lock; /* of `loaded` */
    struct tc_loaded *loaded;
} tc_served_model;

/* `model` starts as zeros, and is closed even if this fails. */
triton_error tc_served_model_open(tc_served_model *model, triton_model *handle);
void tc_served_model_close(tc_served_model *model);

/* Loads it for "cpu" or "cuda:N", unless an earlier instance has. */
triton_error tc_served_model_on(tc_served_model *model, const char *device,
                                const tercel_model **loaded);
