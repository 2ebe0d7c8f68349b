/* Records attributes as they are set, and checks what the real cuDNN does not. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "tests/gpu_sim/libraries/cudnn.h"
#include "tests/gpu_sim/runtime/call.h"

#define ATTRIBUTE(name) CUDNN_ATTR_##name

typedef struct attribute {
    cudnnBackendAttributeName_t name;
    cudnnBackendAttributeType_t type;
    int64_t count;
    const void *values;
} attribute;

static double as_real(const attribute *a) {
    return a->type == CUDNN_TYPE_FLOAT ? *(const float *)a->values : *(const double *)a->values;
}

static const sim_descriptor *as_descriptor(const attribute *a, int64_t index) {
    return ((const sim_descriptor *const *)a->values)[index];
}

/* Pointers and 64-bit integers alike. */
static void copy_list(void *list, int64_t capacity, const attribute *a) {
    if (a->count > capacity) sim_fault("attribute %d has more values than is simulated", a->name);
    memcpy(list, a->values, a->count * sizeof(int64_t));
}

size_t sim_program_bytes(int count) {
    return sizeof(sim_program) + count * sizeof(sim_operation);
}

sim_program *sim_clone_program(const sim_program *program) {
    return sim_clone(program, sim_program_bytes(program->count));
}

void sim_inherit_program(sim_descriptor *heir, const sim_descriptor *from) {
    free(heir->program);
    heir->program = from->program ? sim_clone_program(from->program) : NULL;
    /* A plan needs a handle of its own. */
    if (!from->has_handle || heir->type == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR) return;
    heir->has_handle = true;
    heir->device = from->device;
}

void sim_record_defaults(sim_descriptor *descriptor) {
    descriptor->operation = (sim_operation){
        .kind = descriptor->type,
        .scale = {1, 1, 0},
        .pointwise = {.upper_clip = INFINITY, .elu_alpha = 1, .softplus_beta = 1, .swish_beta = 1},
    };
}

static void record_tensor(sim_tensor *tensor, const attribute *a) {
    switch (a->name) {
    case ATTRIBUTE(TENSOR_DIMENSIONS):
        copy_list(tensor->array.dims, SIM_MAX_RANK, a);
        tensor->array.rank = (int)a->count;
        break;
    case ATTRIBUTE(TENSOR_DATA_TYPE):
        tensor->type = *(const cudnnDataType_t *)a->values;
        tensor->array.element = tensor->type == CUDNN_DATA_INT8   ? SIM_INT8
                                : tensor->type == CUDNN_DATA_HALF ? SIM_FLOAT16
                                                                  : SIM_FLOAT32;
        break;
    case ATTRIBUTE(TENSOR_STRIDES): copy_list(tensor->array.strides, SIM_MAX_RANK, a); break;
    case ATTRIBUTE(TENSOR_UNIQUE_ID): copy_list(&tensor->id, 1, a); break;
    case ATTRIBUTE(TENSOR_BYTE_ALIGNMENT): copy_list(&tensor->alignment, 1, a); break;
    case ATTRIBUTE(TENSOR_IS_VIRTUAL): tensor->is_virtual = *(const bool *)a->values; break;
    case ATTRIBUTE(TENSOR_IS_BY_VALUE): tensor->by_value = *(const bool *)a->values; break;
    default: sim_fault("tensor attribute %d is not simulated", a->name);
    }
}

static void record_convolution(sim_convolution *c, const attribute *a) {
    switch (a->name) {
    case ATTRIBUTE(CONVOLUTION_CONV_MODE): memcpy(&c->mode, a->values, sizeof c->mode); break;
    case ATTRIBUTE(CONVOLUTION_COMP_TYPE): c->compute_type = *(cudnnDataType_t *)a->values; break;
    case ATTRIBUTE(CONVOLUTION_PRE_PADDINGS): copy_list(c->padding, SIM_MAX_SPATIAL, a); break;
    case ATTRIBUTE(CONVOLUTION_FILTER_STRIDES): copy_list(c->stride, SIM_MAX_SPATIAL, a); break;
    case ATTRIBUTE(CONVOLUTION_DILATIONS): copy_list(c->dilation, SIM_MAX_SPATIAL, a); break;
    default: break; /* the rest follows from the tensors' sizes */
    }
}

static void record_pointwise(sim_pointwise *p, const attribute *a) {
    switch (a->name) {
    case ATTRIBUTE(POINTWISE_MODE): p->mode = *(const cudnnPointwiseMode_t *)a->values; break;
    case ATTRIBUTE(POINTWISE_RELU_LOWER_CLIP): p->lower_clip = as_real(a); break;
    case ATTRIBUTE(POINTWISE_RELU_UPPER_CLIP): p->upper_clip = as_real(a); break;
    case ATTRIBUTE(POINTWISE_RELU_LOWER_CLIP_SLOPE): p->lower_slope = as_real(a); break;
    case ATTRIBUTE(POINTWISE_ELU_ALPHA): p->elu_alpha = as_real(a); break;
    case ATTRIBUTE(POINTWISE_SOFTPLUS_BETA): p->softplus_beta = as_real(a); break;
    case ATTRIBUTE(POINTWISE_SWISH_BETA): p->swish_beta = as_real(a); break;
    default: break;
    }
}

static void record_operation(sim_operation *op, const attribute *a) {
    switch (a->name) {
    case ATTRIBUTE(OPERATION_CONVOLUTION_FORWARD_X):
    case ATTRIBUTE(OPERATION_CONVOLUTION_BWD_DATA_DY):
    case ATTRIBUTE(OPERATION_POINTWISE_XDESC):
        op->tensor[SIM_FIRST] = as_descriptor(a, 0)->tensor;
        break;
    case ATTRIBUTE(OPERATION_CONVOLUTION_FORWARD_W):
    case ATTRIBUTE(OPERATION_CONVOLUTION_BWD_DATA_W):
    case ATTRIBUTE(OPERATION_POINTWISE_BDESC):
        op->tensor[SIM_SECOND] = as_descriptor(a, 0)->tensor;
        break;
    case ATTRIBUTE(OPERATION_CONVOLUTION_FORWARD_Y):
    case ATTRIBUTE(OPERATION_CONVOLUTION_BWD_DATA_DX):
    case ATTRIBUTE(OPERATION_POINTWISE_YDESC):
        op->tensor[SIM_RESULT] = as_descriptor(a, 0)->tensor;
        break;
    case ATTRIBUTE(OPERATION_CONVOLUTION_FORWARD_ALPHA):
    case ATTRIBUTE(OPERATION_CONVOLUTION_BWD_DATA_ALPHA):
    case ATTRIBUTE(OPERATION_POINTWISE_ALPHA1): op->scale[SIM_FIRST] = as_real(a); break;
    case ATTRIBUTE(OPERATION_POINTWISE_ALPHA2): op->scale[SIM_SECOND] = as_real(a); break;
    case ATTRIBUTE(OPERATION_CONVOLUTION_FORWARD_BETA):
    case ATTRIBUTE(OPERATION_CONVOLUTION_BWD_DATA_BETA): op->scale[SIM_RESULT] = as_real(a); break;
    case ATTRIBUTE(OPERATION_CONVOLUTION_FORWARD_CONV_DESC):
    case ATTRIBUTE(OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC):
        op->convolution = as_descriptor(a, 0)->operation.convolution;
        break;
    case ATTRIBUTE(OPERATION_POINTWISE_PW_DESCRIPTOR):
        op->pointwise = as_descriptor(a, 0)->operation.pointwise;
        break;
    default: break;
    }
}

static void record_graph(sim_descriptor *graph, const attribute *a) {
    free(graph->program);
    graph->program = sim_new(sim_program_bytes((int)a->count));
    graph->program->count = (int)a->count;
    for (int i = 0; i < a->count; i++)
        graph->program->operations[i] = as_descriptor(a, i)->operation;
}

static void record_other(sim_descriptor *d, const attribute *a) {
    switch (a->name) {
    case ATTRIBUTE(OPERATIONGRAPH_OPS): record_graph(d, a); break;
    case ATTRIBUTE(ENGINEHEUR_OPERATION_GRAPH):
    case ATTRIBUTE(ENGINE_OPERATION_GRAPH):
    case ATTRIBUTE(ENGINECFG_ENGINE):
    case ATTRIBUTE(EXECUTION_PLAN_ENGINE_CONFIG):
        sim_inherit_program(d, as_descriptor(a, 0));
        break;
    case ATTRIBUTE(ENGINEHEUR_MODE): memcpy(&d->mode, a->values, sizeof d->mode); break;
    case ATTRIBUTE(ENGINEHEUR_DEVICEPROP):
    case ATTRIBUTE(ENGINE_DEVICEPROP):
    case ATTRIBUTE(EXECUTION_PLAN_DEVICEPROP):
    case ATTRIBUTE(DEVICEPROP_JSON_REPRESENTATION): d->has_device = true; break;
    case ATTRIBUTE(VARIANT_PACK_UNIQUE_IDS):
        copy_list(d->pack.ids, SIM_MAX_BINDINGS, a);
        d->pack.count = a->count;
        break;
    case ATTRIBUTE(VARIANT_PACK_DATA_POINTERS):
        copy_list(d->pack.pointers, SIM_MAX_BINDINGS, a);
        break;
    case ATTRIBUTE(VARIANT_PACK_WORKSPACE): copy_list(&d->pack.workspace, 1, a); break;
    case ATTRIBUTE(EXECUTION_PLAN_JSON_REPRESENTATION):
        free(d->program);
        d->program = sim_program_from_json(a->values, a->count);
        break;
    case ATTRIBUTE(EXECUTION_PLAN_KERNEL_CACHE): d->kernel_cache = as_descriptor(a, 0)->real; break;
    default: record_operation(&d->operation, a);
    }
}

void sim_record_attribute(sim_descriptor *d, cudnnBackendAttributeName_t name,
                          cudnnBackendAttributeType_t type, int64_t count, const void *values) {
    const attribute a = {name, type, count, values};
    if (count == 0) return;
    switch (d->type) {
    case CUDNN_BACKEND_TENSOR_DESCRIPTOR: record_tensor(&d->tensor, &a); break;
    case CUDNN_BACKEND_POINTWISE_DESCRIPTOR: record_pointwise(&d->operation.pointwise, &a); break;
    case CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR:
        record_convolution(&d->operation.convolution, &a);
        break;
    default: record_other(d, &a);
    }
}

static cudnnStatus_t check_strides(const sim_array *array) {
    for (int d = 0; d < array->rank; d++)
        if (array->strides[d] == 0 && array->dims[d] > 1)
            return SIM_REJECT(CUDNN_STATUS_BAD_PARAM, "dimension %d has a stride of 0", d);
    return CUDNN_STATUS_SUCCESS;
}

static cudnnStatus_t check_broadcast(const sim_array *input, const sim_array *result) {
    if (input->rank != 0 && input->rank != result->rank)
        return SIM_REJECT(CUDNN_STATUS_BAD_PARAM, "a pointwise operation mixes ranks");
    for (int d = 0; d < input->rank; d++)
        if (input->dims[d] != 1 && input->dims[d] != result->dims[d])
            return SIM_REJECT(CUDNN_STATUS_BAD_PARAM, "dimension %d cannot broadcast %lld to %lld",
                              d, (long long)input->dims[d], (long long)result->dims[d]);
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t sim_check_descriptor(const sim_descriptor *d) {
    if (d->type == CUDNN_BACKEND_TENSOR_DESCRIPTOR) return check_strides(&d->tensor.array);
    if (d->type != CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR) return CUDNN_STATUS_SUCCESS;
    const sim_tensor *tensor = d->operation.tensor;
    SIM_TRY(check_broadcast(&tensor[SIM_FIRST].array, &tensor[SIM_RESULT].array));
    return check_broadcast(&tensor[SIM_SECOND].array, &tensor[SIM_RESULT].array);
}
