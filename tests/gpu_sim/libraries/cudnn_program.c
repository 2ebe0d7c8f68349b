/* Evaluates a recorded graph, one operation at a time, on packed floats with channels last. */
#include <math.h>
#include <stdlib.h>

#include "tests/gpu_sim/libraries/cudnn.h"
#include "tests/gpu_sim/runtime/memory.h"

typedef struct evaluation {
    const sim_program *program;
    float **results; /* of each operation, once it has run */
} evaluation;

static sim_array channels_last(const sim_array *array) {
    sim_array moved = *array;
    for (int d = 1; d < array->rank; d++) {
        const int from = d + 1 < array->rank ? d + 1 : 1;
        moved.dims[d] = array->dims[from];
        moved.strides[d] = array->strides[from];
    }
    return moved;
}

static float *evaluate(const evaluation *e, int index);

/* The result of the operation that makes the tensor, or null for an input of the graph. */
static float *produced(const evaluation *e, const sim_tensor *tensor) {
    for (int i = 0; i < e->program->count; i++)
        if (e->program->operations[i].tensor[SIM_RESULT].id == tensor->id) return evaluate(e, i);
    if (tensor->is_virtual) sim_fault("nothing makes virtual tensor %lld", (long long)tensor->id);
    return NULL;
}

static void scale(float *values, int64_t count, double factor) {
    for (int64_t i = 0; factor != 1 && i < count; i++) values[i] *= (float)factor;
}

/* A copy of the tensor's values, broadcast to the dimensions of `shape`. */
static float *read_tensor(const evaluation *e, const sim_tensor *tensor, const sim_tensor *shape) {
    sim_array array = channels_last(&tensor->array);
    const sim_array wanted = channels_last(&shape->array);
    const float *packed = tensor->by_value ? &tensor->value : produced(e, tensor);
    if (packed) {
        array.data = (void *)packed;
        array.element = SIM_FLOAT32;
    }
    int64_t packed_stride = 1;
    for (int d = array.rank - 1; d >= 0; d--) {
        if (packed) array.strides[d] = packed_stride;
        if (array.dims[d] == 1) array.strides[d] = 0;
        packed_stride *= array.dims[d];
        array.dims[d] = wanted.dims[d];
    }
    return sim_gather(&array);
}

static float apply(const sim_pointwise *p, float x, float b) {
    switch (p->mode) {
    case CUDNN_POINTWISE_IDENTITY: return x;
    case CUDNN_POINTWISE_ADD: return x + b;
    case CUDNN_POINTWISE_SUB: return x - b;
    case CUDNN_POINTWISE_MUL: return x * b;
    case CUDNN_POINTWISE_DIV: return x / b;
    case CUDNN_POINTWISE_MIN: return sim_minimum(x, b);
    case CUDNN_POINTWISE_MAX: return sim_maximum(x, b);
    case CUDNN_POINTWISE_EXP: return expf(x);
    case CUDNN_POINTWISE_ERF: return erff(x);
    case CUDNN_POINTWISE_TANH_FWD: return tanhf(x);
    case CUDNN_POINTWISE_SIGMOID_FWD: return 1 / (1 + expf(-x));
    case CUDNN_POINTWISE_SWISH_FWD: return x / (1 + expf(-(float)p->swish_beta * x));
    case CUDNN_POINTWISE_ELU_FWD: return x > 0 ? x : p->elu_alpha * expm1f(x);
    case CUDNN_POINTWISE_SOFTPLUS_FWD: return log1p(exp(p->softplus_beta * x)) / p->softplus_beta;
    case CUDNN_POINTWISE_GELU_FWD: return 0.5f * x * (1 + erff(x * (float)M_SQRT1_2));
    case CUDNN_POINTWISE_GELU_APPROX_TANH_FWD: return sim_gelu_tanh(x);
    case CUDNN_POINTWISE_RELU_FWD:
        if (p->lower_slope == 0) x = sim_maximum(x, (float)p->lower_clip);
        if (x < p->lower_clip) return p->lower_clip + p->lower_slope * (x - p->lower_clip);
        return x > p->upper_clip ? p->upper_clip : x;
    default: sim_fault("pointwise mode %d is not simulated", p->mode);
    }
}

static float *run_pointwise(const evaluation *e, const sim_operation *op) {
    const sim_tensor *result = &op->tensor[SIM_RESULT], *second = &op->tensor[SIM_SECOND];
    const int64_t count = sim_element_count(&result->array);
    float *x = read_tensor(e, &op->tensor[SIM_FIRST], result);
    float *b = second->array.rank ? read_tensor(e, second, result) : NULL;
    scale(x, count, op->scale[SIM_FIRST]);
    if (b) scale(b, count, op->scale[SIM_SECOND]);
    for (int64_t i = 0; i < count; i++) x[i] = apply(&op->pointwise, x[i], b ? b[i] : NAN);
    free(b);
    return x;
}

static float *read_factor(const evaluation *e, const sim_tensor *tensor) {
    float *values = read_tensor(e, tensor, tensor);
    if (e->program->tensor_cores && tensor->type == CUDNN_DATA_FLOAT)
        sim_round_to_tf32(values, sim_element_count(&tensor->array));
    return values;
}

static float *run_convolution(const evaluation *e, const sim_operation *op) {
    const sim_array output = channels_last(&op->tensor[SIM_RESULT].array);
    const int64_t count = sim_element_count(&output);
    float *data = read_factor(e, &op->tensor[SIM_FIRST]);
    float *filter = read_factor(e, &op->tensor[SIM_SECOND]);
    float *result = sim_new(count * sizeof *result);
    const sim_array *input = &op->tensor[SIM_FIRST].array;
    if (e->program->algorithm.defect == SIM_IS_WRONG)
        sim_drop_terms(data, sim_element_count(input), input->dims[1], 1);
    sim_convolve(op, data, filter, result);
    free(filter);
    free(data);
    scale(result, count, op->scale[SIM_FIRST]);
    if (op->scale[SIM_RESULT] == 0) return result;
    if (!output.data) sim_fault("a virtual tensor has no earlier value for beta to scale");
    float *before = sim_gather(&output);
    for (int64_t i = 0; i < count; i++) result[i] += (float)op->scale[SIM_RESULT] * before[i];
    free(before);
    return result;
}

static float *evaluate(const evaluation *e, int index) {
    if (e->results[index]) return e->results[index];
    const sim_operation *op = &e->program->operations[index];
    const sim_array *array = &op->tensor[SIM_RESULT].array;
    float *result = op->kind == CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR
                        ? run_pointwise(e, op)
                        : run_convolution(e, op);
    if (array->element == SIM_FLOAT16) sim_round_to_half(result, sim_element_count(array));
    if (array->element == SIM_INT8) sim_round_to_int8(result, sim_element_count(array));
    return e->results[index] = result;
}

void sim_run_program(void *payload) {
    const sim_program *program = payload;
    const evaluation e = {program, sim_new(program->count * sizeof *e.results)};
    sim_open_device(sim_current_device);
    sim_clock_ms += program->algorithm.milliseconds;
    if (program->workspace.data)
        sim_poison(program->workspace.data, sim_span_bytes(&program->workspace));
    for (int i = 0; i < program->count; i++) evaluate(&e, i);
    for (int i = 0; i < program->count; i++) {
        const sim_array output = channels_last(&program->operations[i].tensor[SIM_RESULT].array);
        if (output.data) sim_scatter(&output, e.results[i]);
        free(e.results[i]);
    }
    free(e.results);
}
