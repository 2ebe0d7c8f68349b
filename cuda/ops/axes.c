/* The operators that work along an axis: reductions, softmax, normalization, ArgMax and CumSum. */
#include "cuda/ops/support.h"

static tc_status prepare_reduce(tc_setup *setup) {
    const tc_operands *o = &setup->operands;
    setup->workspace_bytes = tc_reduce_workspace(o->params, &o->inputs[0]->shape);
    return TERCEL_OK;
}

static tc_status run_reduce(const tc_launch *launch) {
    const tc_operands *o = &launch->operands;
    return tc_cuda_launched(tc_launch_reduce(o->params, o->inputs[0], o->outputs[0],
                                             launch->workspace, tc_cuda_stream(launch)));
}

static tc_status run_softmax(const tc_launch *launch) {
    const tc_operands *o = &launch->operands;
    const int axis = (int)((const tc_axis_params *)o->params)->axis;
    return tc_cuda_launched(tc_launch_softmax(axis, tc_node_is(o->node, TC_PRIM_LogSoftmax),
                                              o->inputs[0], o->outputs[0], tc_cuda_stream(launch)));
}

static tc_status run_normalize(const tc_launch *launch) {
    const tc_operands *o = &launch->operands;
    const tc_tensor *scale = tc_operand(o, 1), *bias = tc_operand(o, 2);
    return tc_cuda_launched(tc_launch_normalize(o->params, o->inputs[0], scale ? scale->data : NULL,
                                                bias ? bias->data : NULL, o->outputs[0],
                                                tc_cuda_stream(launch)));
}

static tc_status run_arg_extreme(const tc_launch *launch) {
    const tc_operands *o = &launch->operands;
    const tc_arg_params *arg = o->params;
    return tc_cuda_launched(tc_launch_arg_extreme(
        tc_axis_in(o->inputs[0], arg->axis), tc_node_is(o->node, TC_ONNX_ArgMax), arg->last,
        o->inputs[0], o->outputs[0]->data, tc_cuda_stream(launch)));
}

static bool supports_cumulative_sum(const tc_device *device, const tc_node *node) {
    return tc_supports_scalars(device, node) && node->inputs[1]->constant;
}

static tc_status prepare_cumulative_sum(tc_setup *setup) {
    const tc_operands *o = &setup->operands;
    const int axis = tc_axis_in(o->inputs[0], tc_integer_at(o->inputs[1], 0));
    setup->baked_inputs = TC_BIT(1);
    TC_TRY_MEMORY(setup->state = tc_pool_copy(setup->pool, &axis, 1, sizeof axis));
    return TERCEL_OK;
}

static tc_status run_cumulative_sum(const tc_launch *launch) {
    const tc_operands *o = &launch->operands;
    return tc_cuda_launched(tc_launch_cumulative_sum(*(const int *)launch->state, o->params,
                                                     o->inputs[0], o->outputs[0],
                                                     tc_cuda_stream(launch)));
}

TC_CUDA_KERNELS(
    axes,
    TC_KERNEL(TC_PRIM_Reduce, "reduce", .supports = tc_supports_floats, .prepare = prepare_reduce,
              .run = run_reduce),
    TC_KERNEL(TC_PRIM_Softmax, "softmax", .supports = tc_supports_floats, .run = run_softmax),
    TC_KERNEL(TC_PRIM_LogSoftmax, "softmax", .supports = tc_supports_floats, .run = run_softmax),
    TC_KERNEL(TC_PRIM_Normalize, "normalize", .supports = tc_supports_floats, .run = run_normalize),
    TC_KERNEL(TC_ONNX_ArgMax, "arg_extreme", .supports = tc_supports_scalars,
              .run = run_arg_extreme),
    TC_KERNEL(TC_ONNX_ArgMin, "arg_extreme", .supports = tc_supports_scalars,
              .run = run_arg_extreme),
    TC_KERNEL(TC_ONNX_CumSum, "cumulative_sum", .supports = supports_cumulative_sum,
              .prepare = prepare_cumulative_sum, .run = run_cumulative_sum));
