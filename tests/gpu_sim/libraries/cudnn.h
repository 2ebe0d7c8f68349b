/* The rig's record of what was said to cuDNN, which cannot be read back from the real one. */
#pragma once

#include <cudnn.h>

#include "tests/gpu_sim/libraries/algorithms.h"
#include "tests/gpu_sim/libraries/array.h"

enum { SIM_MAX_SPATIAL = 3, SIM_MAX_BINDINGS = 64 };

typedef struct sim_tensor {
    sim_array array; /* dimensions in cuDNN's order: batch, channels, then space */
    int64_t id, alignment;
    cudnnDataType_t type;
    bool is_virtual, by_value;
    float value; /* of a tensor passed by value, once bound */
} sim_tensor;

typedef struct sim_convolution {
    cudnnConvolutionMode_t mode;
    cudnnDataType_t compute_type;
    int64_t padding[SIM_MAX_SPATIAL], stride[SIM_MAX_SPATIAL], dilation[SIM_MAX_SPATIAL];
} sim_convolution;

typedef struct sim_pointwise {
    cudnnPointwiseMode_t mode;
    double lower_clip, upper_clip, lower_slope, elu_alpha, softplus_beta, swish_beta;
} sim_pointwise;

/* A convolution reads its data and its filter. A pointwise operation reads one or two tensors; an
 * absent one has rank 0. */
enum { SIM_FIRST, SIM_SECOND, SIM_RESULT, SIM_ROLES };

typedef struct sim_operation {
    cudnnBackendDescriptorType_t kind;
    sim_tensor tensor[SIM_ROLES];
    double scale[SIM_ROLES]; /* alpha for the inputs, and beta for what the result held */
    sim_convolution convolution;
    sim_pointwise pointwise;
} sim_operation;

typedef struct sim_program {
    bool tensor_cores, compiled_at_run_time;
    cudnnBackendHeurMode_t heuristics; /* which offered its engine, and at which place */
    int place;
    sim_algorithm algorithm; /* once it is executed */
    sim_array workspace;
    int count;
    sim_operation operations[];
} sim_program;

/* Which fields matter depends on the type. */
typedef struct sim_descriptor {
    cudnnBackendDescriptorType_t type;
    cudnnBackendDescriptor_t real;
    bool finalized;
    bool has_handle, has_device; /* how it, or its graph, was told about the device */
    int device;                  /* of that handle */
    cudnnBackendHeurMode_t mode; /* of heuristics */
    sim_tensor tensor;
    sim_operation operation;
    sim_program *program; /* from a graph onwards */
    /* Of a plan: its workspace, and the real descriptors that it was given, if any. */
    int64_t workspace_bytes;
    cudnnBackendDescriptor_t config, kernel_cache;
    struct {
        int64_t count, ids[SIM_MAX_BINDINGS];
        void *pointers[SIM_MAX_BINDINGS], *workspace;
    } pack;
} sim_descriptor;

/* The device of a handle. Faults if it is none, or was destroyed. */
int sim_handle_device(cudnnHandle_t handle);

void sim_record_defaults(sim_descriptor *descriptor);

/* Notes an attribute that the real cuDNN has accepted. */
void sim_record_attribute(sim_descriptor *descriptor, cudnnBackendAttributeName_t name,
                          cudnnBackendAttributeType_t type, int64_t count, const void *values);

/* Passes a graph's program on to the heuristics, engines, configurations and plans made of it. */
void sim_inherit_program(sim_descriptor *heir, const sim_descriptor *from);

/* Refuses the mistakes that the real cuDNN lets through. */
cudnnStatus_t sim_check_descriptor(const sim_descriptor *descriptor);

size_t sim_program_bytes(int count);
sim_program *sim_clone_program(const sim_program *program);

/* The real cuDNN's JSON for a plan grows by so many bytes when the program is added to it. */
size_t sim_json_growth(const sim_program *program);
void sim_add_program_to_json(const sim_program *program, char *json, size_t length);
/* Null if this rig did not write it. */
sim_program *sim_program_from_json(const char *json, size_t length);

/* Runs a program whose tensors have been bound. */
void sim_run_program(void *program);

/* All three have packed floats, channels last. */
void sim_convolve(const sim_operation *operation, const float *data, const float *filter,
                  float *result);
