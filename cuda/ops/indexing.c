/* The gathers and scatters, which share one pair of kernels. */
#include "cuda/ops/support.h"
#include "engine/ops/tensor/selected.h"

static bool supports_gather(const tc_device *device TC_UNUSED, const tc_node *node) {
    return tc_cuda_is_movable(node->inputs[0]->tensor.type) &&
           tc_is_scalar_operand(node->inputs[1]->tensor.type);
}

static bool supports_scatter(const tc_device *device, const tc_node *node) {
    const tercel_type type = node->inputs[0]->tensor.type;
    const tc_scatter_reduction reduction = ((const tc_scatter_params *)node->params)->reduction;
    return supports_gather(device, node) && reduction != TC_SCATTER_MEAN &&
           (reduction == TC_SCATTER_REPLACE || tc_cuda_is_float(type) || type == TERCEL_FLOAT64 ||
            type == TERCEL_INT32 || type == TERCEL_INT64);
}

static tc_status run_gather(const tc_launch *launch) {
    const tc_operands *o = &launch->operands;
    const tc_indexing indexing = tc_selected_by(o->node);
    return tc_cuda_launched(tc_launch_gather(&indexing, o->inputs[0], o->inputs[1],
                                             o->outputs[0]->data, tc_cuda_fault(launch),
                                             tc_cuda_stream(launch)));
}

static tc_status prepare_scatter(tc_setup *setup) {
    if (((const tc_scatter_params *)setup->operands.params)->reduction == TC_SCATTER_REPLACE)
        setup->workspace_bytes = (size_t)tc_count(setup->operands.outputs[0]) * sizeof(uint64_t);
    return TERCEL_OK;
}

static tc_status run_scatter(const tc_launch *launch) {
    const tc_operands *o = &launch->operands;
    const tc_indexing indexing = tc_selected_by(o->node);
    const tc_copy_params whole = tc_copy_whole(&o->outputs[0]->shape);
    cudaStream_t stream = tc_cuda_stream(launch);
    TC_TRY(tc_cuda_launched(tc_launch_copy(&whole, o->inputs[0], o->outputs[0], stream)));
    if (tc_count(o->inputs[2]) == 0) return TERCEL_OK;
    return tc_cuda_launched(tc_launch_scatter(
        &indexing, ((const tc_scatter_params *)o->params)->reduction, o->outputs[0], o->inputs[1],
        o->inputs[2]->data, launch->workspace, tc_cuda_fault(launch), stream));
}

#define GATHER(op) TC_KERNEL(op, "gather", .supports = supports_gather, .run = run_gather)
#define SCATTER(op)                                                                                \
    TC_KERNEL(op, "scatter", .supports = supports_scatter, .prepare = prepare_scatter,             \
              .run = run_scatter)
TC_CUDA_KERNELS(indexing, GATHER(TC_ONNX_Gather), GATHER(TC_ONNX_GatherElements),
                GATHER(TC_ONNX_GatherND), SCATTER(TC_ONNX_ScatterElements),
                SCATTER(TC_ONNX_ScatterND));
