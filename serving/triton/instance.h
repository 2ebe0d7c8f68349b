/* An instance of a model: a context, which runs several requests as one batch. */
#pragma once

#include "serving/triton/model.h"

typedef struct tc_gathered {
    tercel_buffer *buffer;
    size_t capacity;
    int gpu;
} tc_gathered;

typedef struct tc_instance {
    triton_instance *handle;
    const tercel_model *model;
    tercel_context *context;
    tc_gpus *gpus;
    int gpu; /* its own, or TC_ON_HOST */
    bool batches;
    tc_gathered *inputs; /* for each of the model's: the requests' data, end to end */
} tc_instance;

/* `instance` starts as zeros, and is closed even if this fails. */
triton_error tc_instance_open(tc_instance *instance, triton_instance *handle,
                              tc_served_model *model);
void tc_instance_close(tc_instance *instance);

/* ---- batch.c ---- */

/* Answers and releases every request. */
void tc_instance_serve(tc_instance *instance, triton_request **requests, size_t count);

/* ---- tensors.c ---- */

/* Rows [first, first + count) of a batch of `total`. Without batching, a request is one row. */
typedef struct tc_rows {
    int64_t first, count, total;
} tc_rows;

triton_error tc_count_rows(const tc_instance *instance, triton_request *request, int64_t *rows);

/* Joins the requests' inputs along axis 0, and binds them to the context. */
triton_error tc_gather_inputs(tc_instance *instance, triton_request **requests, size_t count);

/* Copies a request's rows of the outputs that it asks for. */
triton_error tc_scatter_outputs(const tc_instance *instance, triton_request *request, tc_rows rows,
                                triton_response *response);
