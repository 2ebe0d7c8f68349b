/* The gathers and scatters: describes what each one's indices select, for one pair of kernels. */
#include "cuda/ops/support.h"

static bool supports_gather(const tc_device *device TC_UNUSED, const tc_node *node) {
    return tc_cuda_is_movable(node->inputs[0]->tensor.type) &&
           tc_cuda_is_scalar(node->inputs[1]->tensor.type);
}

static bool supports_scatter(const tc_device *device, const tc_node *node) {
    const tercel_type type = node->inputs[0]->tensor.type;
    const tc_scatter_reduction reduction = ((const tc_scatter_params *)node->params)->reduction;
    return supports_gather(device, node) && reduction != TC_SCATTER_MEAN &&
           (reduction == TC_SCATTER_REPLACE || type == TERCEL_FLOAT32 || type == TERCEL_INT32 ||
            type == TERCEL_INT64);
}

static tc_indexing select_slices(const tc_operands *o, int64_t given_axis) {
    const tc_shape *data = &o->inputs[0]->shape;
    const int axis = tc_axis_in(o->inputs[0], given_axis);
    const int64_t size = data->dims[axis], inner = tc_shape_span(data, axis + 1, data->rank);
    return (tc_indexing){TC_SHAPE(tc_shape_span(data, 0, axis), tc_count(o->inputs[1]), inner),
                         .data_strides = {size * inner, 0, 1},
                         .index_strides = {0, 1, 0},
                         .depth = 1,
                         .sizes = {size},
                         .steps = {inner}};
}

static tc_indexing select_elements(const tc_operands *o, int64_t given_axis) {
    const tc_shape *data = &o->inputs[0]->shape, *indices = &o->inputs[1]->shape;
    const int axis = tc_axis_in(o->inputs[0], given_axis);
    tc_indexing indexing = {*indices, .depth = 1, .sizes = {data->dims[axis]}};
    tc_shape_strides(indices, indexing.index_strides);
    tc_shape_strides(data, indexing.data_strides);
    indexing.steps[0] = indexing.data_strides[axis];
    indexing.data_strides[axis] = 0;
    return indexing;
}

static tc_indexing select_tuples(const tc_operands *o, int batch_axes) {
    const tc_shape *data = &o->inputs[0]->shape, *indices = &o->inputs[1]->shape;
    const int depth = (int)tc_shape_last(indices);
    const int64_t tuples = tc_shape_span(indices, batch_axes, indices->rank - 1);
    tc_indexing indexing = {TC_SHAPE(tc_shape_span(data, 0, batch_axes), tuples,
                                     tc_shape_span(data, batch_axes + depth, data->rank)),
                            .data_strides = {tc_shape_span(data, batch_axes, data->rank), 0, 1},
                            .index_strides = {tuples * depth, depth, 0}, .depth = depth};
    for (int k = 0; k < depth; k++) {
        indexing.sizes[k] = data->dims[batch_axes + k];
        indexing.steps[k] = tc_shape_span(data, batch_axes + k + 1, data->rank);
    }
    return indexing;
}

static tc_status gather(const tc_launch *launch, tc_indexing indexing) {
    const tc_operands *o = &launch->operands;
    return tc_cuda_launched(tc_launch_gather(&indexing, o->inputs[0], o->inputs[1],
                                             o->outputs[0]->data, tc_cuda_fault(launch),
                                             tc_cuda_stream(launch)));
}

static tc_status run_gather(const tc_launch *launch) {
    const tc_axis_params *params = launch->operands.params;
    return gather(launch, select_slices(&launch->operands, params->axis));
}

static tc_status run_gather_elements(const tc_launch *launch) {
    const tc_axis_params *params = launch->operands.params;
    return gather(launch, select_elements(&launch->operands, params->axis));
}

static tc_status run_gather_nd(const tc_launch *launch) {
    const tc_gather_nd_params *params = launch->operands.params;
    return gather(launch, select_tuples(&launch->operands, (int)params->batch_dims));
}

static tc_status prepare_scatter(tc_setup *setup) {
    if (((const tc_scatter_params *)setup->operands.params)->reduction == TC_SCATTER_REPLACE)
        setup->workspace_bytes = (size_t)tc_count(setup->operands.outputs[0]) * sizeof(uint64_t);
    return TERCEL_OK;
}

static tc_status scatter(const tc_launch *launch, tc_indexing indexing) {
    const tc_operands *o = &launch->operands;
    const tc_copy_params whole = tc_copy_whole(&o->outputs[0]->shape);
    cudaStream_t stream = tc_cuda_stream(launch);
    TC_TRY(tc_cuda_launched(tc_launch_copy(&whole, o->inputs[0], o->outputs[0], stream)));
    if (tc_count(o->inputs[2]) == 0) return TERCEL_OK;
    return tc_cuda_launched(tc_launch_scatter(
        &indexing, ((const tc_scatter_params *)o->params)->reduction, o->outputs[0], o->inputs[1],
        o->inputs[2]->data, launch->workspace, tc_cuda_fault(launch), stream));
}

static tc_status run_scatter_elements(const tc_launch *launch) {
    const tc_scatter_params *params = launch->operands.params;
    return scatter(launch, select_elements(&launch->operands, params->axis));
}

static tc_status run_scatter_nd(const tc_launch *launch) {
    return scatter(launch, select_tuples(&launch->operands, 0));
}

TC_CUDA_KERNELS(indexing,
                TC_KERNEL(TC_ONNX_Gather, "gather", .supports = supports_gather, .run = run_gather),
                TC_KERNEL(TC_ONNX_GatherElements, "gather", .supports = supports_gather,
                          .run = run_gather_elements),
                TC_KERNEL(TC_ONNX_GatherND, "gather", .supports = supports_gather,
                          .run = run_gather_nd),
                TC_KERNEL(TC_ONNX_ScatterElements, "scatter", .supports = supports_scatter,
                          .prepare = prepare_scatter, .run = run_scatter_elements),
                TC_KERNEL(TC_ONNX_ScatterND, "scatter", .supports = supports_scatter,
                          .prepare = prepare_scatter, .run = run_scatter_nd));
