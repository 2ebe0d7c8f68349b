/* The Reduce operators and the global pools, where they have not been expanded. */
#include "cuda/kernels/exact_reduce.h"

#include "cuda/ops/support.h"

static bool supports(const tc_device *device, const tc_node *node) {
    return tc_supports_scalars(device, node) && tc_count(&node->inputs[0]->tensor) > 0;
}

static tc_status prepare(tc_setup *setup) {
    const tc_node *node = setup->operands.node;
    const tc_exact_reduction reduction = {.what = *(const tc_reduction *)node->op->variant,
                                          .norm = ((const tc_reduction_params *)node->params)->norm,
                                          .shapes = tc_reduced_shapes_of(node)};
    setup->workspace_bytes = tc_exact_reduce_workspace(&reduction);
    setup->baked_inputs = TC_BIT(1);
    TC_TRY_MEMORY(setup->state = tc_pool_copy(setup->pool, &reduction, 1, sizeof reduction));
    return TERCEL_OK;
}

static tc_status run(const tc_launch *launch) {
    const tc_operands *o = &launch->operands;
    return tc_cuda_launched(tc_launch_exact_reduce(launch->state, o->inputs[0], o->outputs[0],
                                                   launch->workspace, tc_cuda_stream(launch)));
}

#define KERNEL(op)                                                                                 \
    TC_KERNEL(TC_ONNX_##op, "exact_reduce", .supports = supports, .prepare = prepare, .run = run)
TC_CUDA_KERNELS(exact_reduce, KERNEL(ReduceSum), KERNEL(ReduceMean), KERNEL(ReduceProd),
                KERNEL(ReduceMax), KERNEL(ReduceMin), KERNEL(ReduceL1), KERNEL(ReduceL2),
                KERNEL(ReduceSumSquare), KERNEL(ReduceLogSum), KERNEL(ReduceLogSumExp),
                KERNEL(GlobalAveragePool), KERNEL(GlobalMaxPool), KERNEL(GlobalLpPool));
