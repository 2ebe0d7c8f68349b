/* cuDNN's descriptors, and the graph of them that states a convolution with its epilogue. */
#pragma once

#include "cuda/libraries/cudnn.h"

#include <cudnn.h>

/* In its headers. Whether they are used also depends on the library that is found. */
#define TC_CUDNN_HAS_KERNEL_CACHES (CUDNN_VERSION >= 90500)

typedef cudnnBackendDescriptor_t tc_descriptor;

/* TERCEL_ERROR_UNSUPPORTED when cuDNN fails on a sound device, so another way can be tried. */
tc_status tc_cudnn_status(cudnnStatus_t status, const char *doing);

/* Makes descriptors that go with `pool`. The first failure sticks, and later calls do nothing. */
typedef struct tc_describer {
    tc_pool *pool;
    tc_status status;
} tc_describer;

tc_descriptor tc_describe(tc_describer *d, cudnnBackendDescriptorType_t type);
tc_descriptor tc_describe_end(tc_describer *d, tc_descriptor descriptor);
void tc_describe_set(tc_describer *d, tc_descriptor descriptor, cudnnBackendAttributeName_t name,
                     cudnnBackendAttributeType_t type, int64_t count, const void *values);
/* Returns how many values there were. */
int64_t tc_describe_get(tc_describer *d, tc_descriptor descriptor, cudnnBackendAttributeName_t name,
                        cudnnBackendAttributeType_t type, int64_t capacity, void *values);

#define TC_SET(d, descriptor, name, type, count, values)                                           \
    tc_describe_set((d), (descriptor), CUDNN_ATTR_##name, CUDNN_TYPE_##type, (count), (values))
#define TC_GET(d, descriptor, name, type, capacity, values)                                        \
    tc_describe_get((d), (descriptor), CUDNN_ATTR_##name, CUDNN_TYPE_##type, (capacity), (values))
#define TC_LINK(d, descriptor, name, other)                                                        \
    TC_SET(d, descriptor, name, BACKEND_DESCRIPTOR, 1, &(tc_descriptor){(other)})

/* Tells an operation graph or an execution plan which device it is for. */
void tc_describe_handle(tc_describer *d, tc_descriptor descriptor, bool is_plan,
                        cudnnHandle_t handle);

/* The numbers by which a run binds the graph's tensors. */
enum {
    TC_ID_X = 1,
    TC_ID_W,
    TC_ID_Y,
    TC_ID_BIAS,
    TC_ID_RESIDUAL,
    TC_ID_SCALE,
    TC_ID_FIRST_GIVEN, /* of tc_buffers.scalars */
    TC_ID_FIRST_SCALAR = TC_ID_FIRST_GIVEN + TC_INTEGER_SCALARS
};
enum { TC_GRAPH_SCALARS = 3 };

typedef struct tc_cudnn_graph {
    tc_descriptor descriptor;
    unsigned bound; /* a bit for each tensor that a run must bind */
    int scalar_count;
    float scalars[TC_GRAPH_SCALARS]; /* passed by value */
} tc_cudnn_graph;

/* A `dynamic` graph can share a compiled kernel with others of its form. */
tc_status tc_cudnn_describe_graph(tc_pool *pool, cudnnHandle_t handle,
                                  const tc_cudnn_problem *problem, bool dynamic,
                                  tc_cudnn_graph *graph);

/* Mixes in what decides the graph's operations and types, but none of its sizes. */
void tc_cudnn_digest_form(tc_digest *digest, const tc_cudnn_problem *problem);
