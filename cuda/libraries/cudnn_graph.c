/* States a convolution and its epilogue as a graph of cuDNN's operations. */
#include "cuda/libraries/cudnn_graph.h"

enum { MAX_OPERATIONS = 14, FIRST_VIRTUAL_ID = 100 };

typedef struct builder {
    tc_describer d;
    const tc_cudnn_problem *problem;
    tc_cudnn_graph *graph;
    /* Each operation is held back until the next shows that its result is not the output. */
    tc_descriptor operations[MAX_OPERATIONS];
    int count;
    cudnnBackendAttributeName_t result_attribute; /* of the last operation */
} builder;

static bool is_integer(const builder *b) {
    return b->problem->type == TERCEL_INT8;
}

static cudnnDataType_t type_of(const builder *b, int64_t id) {
    if (!is_integer(b))
        return b->problem->type == TERCEL_FLOAT16 && id < TC_ID_FIRST_GIVEN ? CUDNN_DATA_HALF
                                                                            : CUDNN_DATA_FLOAT;
    if (id == FIRST_VIRTUAL_ID + 1) return CUDNN_DATA_INT32; /* the sums */
    const bool is_levels = id == TC_ID_X || id == TC_ID_W || id == TC_ID_RESIDUAL ||
                           (id == TC_ID_Y && b->problem->integer_output == TERCEL_INT8);
    return is_levels ? CUDNN_DATA_INT8 : CUDNN_DATA_FLOAT;
}

/* `shape` is channels-last. cuDNN lists dimensions as N, C, H, W whatever the strides say. */
static tc_descriptor tensor(builder *b, int64_t id, tc_shape shape, int64_t pitch) {
    const int64_t *size = shape.dims;
    const int64_t dims[] = {size[0], size[3], size[1], size[2]};
    const int64_t strides[] = {size[1] * size[2] * pitch, 1, size[2] * pitch, pitch};
    const bool is_virtual = id >= FIRST_VIRTUAL_ID,
               by_value = id >= TC_ID_FIRST_GIVEN && !is_virtual;
    const cudnnDataType_t type = type_of(b, id);
    const int64_t alignment = id < TC_ID_FIRST_GIVEN ? b->problem->alignment : 16;
    if (!is_virtual) b->graph->bound |= 1U << id;
    tc_descriptor t = tc_describe(&b->d, CUDNN_BACKEND_TENSOR_DESCRIPTOR);
    TC_SET(&b->d, t, TENSOR_DATA_TYPE, DATA_TYPE, 1, &type);
    TC_SET(&b->d, t, TENSOR_DIMENSIONS, INT64, 4, dims);
    TC_SET(&b->d, t, TENSOR_STRIDES, INT64, 4, strides);
    TC_SET(&b->d, t, TENSOR_UNIQUE_ID, INT64, 1, &id);
    TC_SET(&b->d, t, TENSOR_BYTE_ALIGNMENT, INT64, 1, by_value ? &(int64_t){4} : &alignment);
    if (is_virtual) TC_SET(&b->d, t, TENSOR_IS_VIRTUAL, BOOLEAN, 1, &is_virtual);
    if (by_value) TC_SET(&b->d, t, TENSOR_IS_BY_VALUE, BOOLEAN, 1, &by_value);
    return tc_describe_end(&b->d, t);
}

static tc_descriptor dense(builder *b, int64_t id, tc_shape shape) {
    return tensor(b, id, shape, shape.dims[3]);
}

static tc_descriptor scalar(builder *b, float value) {
    b->graph->scalars[b->graph->scalar_count] = value;
    return dense(b, TC_ID_FIRST_SCALAR + b->graph->scalar_count++, TC_SHAPE(1, 1, 1, 1));
}

static tc_descriptor end_operation(builder *b, tc_descriptor result) {
    tc_descriptor operation = b->operations[b->count - 1];
    tc_describe_set(&b->d, operation, b->result_attribute, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1,
                    &result);
    tc_describe_end(&b->d, operation);
    return result;
}

/* The padding at the end of an axis that takes cuDNN's formula from `wide` positions to `narrow`.
 * Its fastest engines want the same padding at both ends, so that is chosen if it fits. */
static int64_t end_padding(const tc_window2d *window, int axis, int64_t wide, int64_t narrow) {
    const int64_t begin = window->pad_begin[axis], stride = window->stride[axis];
    const int64_t reach = (window->kernel[axis] - 1) * window->dilation[axis] + 1;
    const int64_t least = (narrow - 1) * stride + reach - begin - wide;
    return begin >= least && begin < least + stride ? begin : TC_MAX(least, 0);
}

static tc_descriptor describe_window(builder *b, const tc_shape *wide, const tc_shape *narrow) {
    const tc_window2d *window = &b->problem->window;
    const int64_t ends[] = {end_padding(window, 0, wide->dims[1], narrow->dims[1]),
                            end_padding(window, 1, wide->dims[2], narrow->dims[2])};
    const cudnnConvolutionMode_t mode = CUDNN_CROSS_CORRELATION;
    tc_descriptor conv = tc_describe(&b->d, CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR);
    const cudnnDataType_t sums = is_integer(b) ? CUDNN_DATA_INT32 : CUDNN_DATA_FLOAT;
    TC_SET(&b->d, conv, CONVOLUTION_COMP_TYPE, DATA_TYPE, 1, &sums);
    TC_SET(&b->d, conv, CONVOLUTION_CONV_MODE, CONVOLUTION_MODE, 1, &mode);
    TC_SET(&b->d, conv, CONVOLUTION_SPATIAL_DIMS, INT64, 1, &(int64_t){2});
    TC_SET(&b->d, conv, CONVOLUTION_PRE_PADDINGS, INT64, 2, window->pad_begin);
    TC_SET(&b->d, conv, CONVOLUTION_POST_PADDINGS, INT64, 2, ends);
    TC_SET(&b->d, conv, CONVOLUTION_FILTER_STRIDES, INT64, 2, window->stride);
    TC_SET(&b->d, conv, CONVOLUTION_DILATIONS, INT64, 2, window->dilation);
    return tc_describe_end(&b->d, conv);
}

typedef struct convolution_names {
    cudnnBackendDescriptorType_t operation;
    cudnnBackendAttributeName_t window, x, w, y, alpha, beta;
} convolution_names;

#define NAME(name) CUDNN_ATTR_OPERATION_CONVOLUTION_##name
static const convolution_names forward = {CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
                                          NAME(FORWARD_CONV_DESC),
                                          NAME(FORWARD_X),
                                          NAME(FORWARD_W),
                                          NAME(FORWARD_Y),
                                          NAME(FORWARD_ALPHA),
                                          NAME(FORWARD_BETA)};
/* A transposed convolution is the gradient of one that goes the other way. */
static const convolution_names backward = {
    CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
    NAME(BWD_DATA_CONV_DESC),
    NAME(BWD_DATA_DY),
    NAME(BWD_DATA_W),
    NAME(BWD_DATA_DX),
    NAME(BWD_DATA_ALPHA),
    NAME(BWD_DATA_BETA)};

static void begin_convolution(builder *b) {
    const tc_cudnn_problem *p = b->problem;
    const tc_shape *wide = p->transposed ? &p->y : &p->x, *narrow = p->transposed ? &p->x : &p->y;
    tc_descriptor window = describe_window(b, wide, narrow), x = dense(b, TC_ID_X, p->x);
    tc_descriptor w = dense(b, TC_ID_W,
                            TC_SHAPE(narrow->dims[3], p->window.kernel[0], p->window.kernel[1],
                                     wide->dims[3] / p->groups));
    const convolution_names *names = p->transposed ? &backward : &forward;
    tc_descriptor op = tc_describe(&b->d, names->operation);
    tc_describe_set(&b->d, op, names->window, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &window);
    tc_describe_set(&b->d, op, names->x, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &x);
    tc_describe_set(&b->d, op, names->w, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &w);
    tc_describe_set(&b->d, op, names->alpha, CUDNN_TYPE_FLOAT, 1, &(float){1});
    tc_describe_set(&b->d, op, names->beta, CUDNN_TYPE_FLOAT, 1, &(float){0});
    b->result_attribute = names->y;
    b->operations[b->count++] = op;
}

/* Applies `mode` to the result so far, and returns that earlier result. `slope` is for a ReLU. */
static tc_descriptor then_sloped(builder *b, cudnnPointwiseMode_t mode, tc_descriptor operand,
                                 double slope) {
    tc_descriptor so_far = end_operation(b, dense(b, FIRST_VIRTUAL_ID + b->count, b->problem->y));
    tc_descriptor how = tc_describe(&b->d, CUDNN_BACKEND_POINTWISE_DESCRIPTOR);
    TC_SET(&b->d, how, POINTWISE_MODE, POINTWISE_MODE, 1, &mode);
    TC_SET(&b->d, how, POINTWISE_MATH_PREC, DATA_TYPE, 1, &(cudnnDataType_t){CUDNN_DATA_FLOAT});
    if (slope != 0) TC_SET(&b->d, how, POINTWISE_RELU_LOWER_CLIP_SLOPE, DOUBLE, 1, &slope);
    if (mode == CUDNN_POINTWISE_SWISH_FWD)
        TC_SET(&b->d, how, POINTWISE_SWISH_BETA, DOUBLE, 1, &(double){1});
    tc_descriptor op = tc_describe(&b->d, CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR);
    TC_LINK(&b->d, op, OPERATION_POINTWISE_PW_DESCRIPTOR, tc_describe_end(&b->d, how));
    TC_LINK(&b->d, op, OPERATION_POINTWISE_XDESC, so_far);
    if (operand) TC_LINK(&b->d, op, OPERATION_POINTWISE_BDESC, operand);
    b->result_attribute = CUDNN_ATTR_OPERATION_POINTWISE_YDESC;
    b->operations[b->count++] = op;
    return so_far;
}

static tc_descriptor then(builder *b, cudnnPointwiseMode_t mode, tc_descriptor operand) {
    return then_sloped(b, mode, operand, 0);
}

/* A ReLU's own upper clip would cost the tensor cores. */
static void then_clamp(builder *b, float low, float high) {
    if (low == 0)
        then(b, CUDNN_POINTWISE_RELU_FWD, NULL);
    else if (low != -INFINITY)
        then(b, CUDNN_POINTWISE_MAX, scalar(b, low));
    if (high != INFINITY) then(b, CUDNN_POINTWISE_MIN, scalar(b, high));
}

static void then_hard_sigmoid(builder *b, tc_activation activation) {
    tc_descriptor x = then(b, CUDNN_POINTWISE_MUL, scalar(b, activation.alpha));
    then(b, CUDNN_POINTWISE_ADD, scalar(b, activation.beta));
    then_clamp(b, 0, 1);
    if (activation.code == TC_HARD_SWISH) then(b, CUDNN_POINTWISE_MUL, x);
}

static void then_activate(builder *b, tc_activation activation) {
    switch (activation.code) {
    case TC_CLAMP: then_clamp(b, activation.alpha, activation.beta); break;
    case TC_LEAKY_RELU: then_sloped(b, CUDNN_POINTWISE_RELU_FWD, NULL, activation.alpha); break;
    case TC_SIGMOID: then(b, CUDNN_POINTWISE_SIGMOID_FWD, NULL); break;
    case TC_SILU: then(b, CUDNN_POINTWISE_SWISH_FWD, NULL); break;
    case TC_HARD_SIGMOID:
    case TC_HARD_SWISH: then_hard_sigmoid(b, activation); break;
    case TC_GELU: then(b, CUDNN_POINTWISE_GELU_FWD, NULL); break;
    case TC_GELU_TANH: then(b, CUDNN_POINTWISE_GELU_APPROX_TANH_FWD, NULL); break;
    case TC_TANH: then(b, CUDNN_POINTWISE_TANH_FWD, NULL); break;
    default: break;
    }
}

static tc_descriptor per_channel(builder *b, int64_t id) {
    return dense(b, id, TC_SHAPE(1, 1, 1, b->problem->y.dims[3]));
}

static tc_descriptor given(builder *b, int index) {
    return dense(b, TC_ID_FIRST_GIVEN + index, TC_SHAPE(1, 1, 1, 1));
}

static void then_float_epilogue(builder *b, const tc_fusion *fusion, tc_descriptor residual) {
    /* The residual goes before the bias: only that order matches a precompiled engine. */
    if (residual && !fusion->epilogue.residual_last) then(b, CUDNN_POINTWISE_ADD, residual);
    if (fusion->bias) then(b, CUDNN_POINTWISE_ADD, per_channel(b, TC_ID_BIAS));
    then_activate(b, fusion->epilogue.activation);
    if (residual && fusion->epilogue.residual_last) then(b, CUDNN_POINTWISE_ADD, residual);
}

static void then_integer_epilogue(builder *b, const tc_fusion *fusion, tc_descriptor residual) {
    const bool adds_last = residual && fusion->epilogue.residual_last;
    then(b, CUDNN_POINTWISE_MUL, per_channel(b, TC_ID_SCALE));
    then(b, CUDNN_POINTWISE_ADD, per_channel(b, TC_ID_BIAS));
    if (residual && !adds_last) then(b, CUDNN_POINTWISE_ADD, residual);
    if (adds_last) then_activate(b, fusion->epilogue.activation);
    if (residual) then(b, CUDNN_POINTWISE_MUL, given(b, TC_RESIDUAL_FACTOR));
    if (adds_last)
        then(b, CUDNN_POINTWISE_ADD, residual);
    else
        then_activate(b, fusion->epilogue.activation);
    then(b, CUDNN_POINTWISE_MUL, given(b, TC_OUTPUT_FACTOR));
    then(b, CUDNN_POINTWISE_ADD, given(b, TC_OUTPUT_OFFSET));
}

tc_status tc_cudnn_describe_graph(tc_pool *pool, cudnnHandle_t handle,
                                  const tc_cudnn_problem *problem, bool dynamic,
                                  tc_cudnn_graph *graph) {
    const tc_fusion *fusion = &problem->fusion;
    *graph = (tc_cudnn_graph){0};
    builder b = {{pool}, problem, graph};
    begin_convolution(&b);
    tc_descriptor residual = fusion->residual ? dense(&b, TC_ID_RESIDUAL, problem->y) : NULL;
    (is_integer(&b) ? then_integer_epilogue : then_float_epilogue)(&b, fusion, residual);
    end_operation(&b, tensor(&b, TC_ID_Y, problem->y, problem->y_pitch));

    graph->descriptor = tc_describe(&b.d, CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
    tc_describe_handle(&b.d, graph->descriptor, false, handle);
    TC_SET(&b.d, graph->descriptor, OPERATIONGRAPH_OPS, BACKEND_DESCRIPTOR, b.count, b.operations);
#if TC_CUDNN_HAS_KERNEL_CACHES
    if (dynamic)
        TC_SET(&b.d, graph->descriptor, OPERATIONGRAPH_IS_DYNAMIC_SHAPE_ENABLED, BOOLEAN, 1,
               &dynamic);
#else
    (void)dynamic;
#endif
    tc_describe_end(&b.d, graph->descriptor);
    return b.d.status;
}

void tc_cudnn_digest_form(tc_digest *digest, const tc_cudnn_problem *problem) {
    const tc_fusion *fusion = &problem->fusion;
    tc_digest_add(digest, &fusion->epilogue.activation, sizeof fusion->epilogue.activation);
    TC_DIGEST_INTEGERS(digest, problem->type, problem->integer_output, problem->transposed,
                       problem->alignment, fusion->bias, fusion->residual,
                       fusion->epilogue.residual_last);
}
