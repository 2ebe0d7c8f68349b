/* The operators that work along an axis: reductions, softmax, normalization, ArgMax and scans. */
#include "cuda/kernels/axes.h"
#include "cuda/ops/estimates.h"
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

/* Softmax and normalization each have a kernel for any line, which reads it three times, and one
 * that holds a short line in registers. */
static double estimate_passes(const tc_device *device, const tc_node *node,
                              unsigned variant TC_UNUSED) {
    const double elements = (double)tc_count(&node->outputs[0]->tensor);
    return tc_cost_of_threads(device, node,
                              (tc_threads){.count = elements / 8, .instructions = 700, .reads = 3});
}

static double estimate_held(const tc_device *device, const tc_node *node,
                            unsigned variant TC_UNUSED) {
    const double elements = (double)tc_count(&node->outputs[0]->tensor);
    return tc_cost_of_threads(device, node,
                              (tc_threads){.count = elements / 8, .instructions = 300, .reads = 1});
}

static int softmax_axis(const tc_node *node) {
    return (int)((const tc_axis_params *)node->params)->axis;
}

static bool supports_held_softmax(const tc_device *device, const tc_node *node) {
    return tc_supports_floats(device, node) &&
           tc_can_hold_lines(&node->inputs[0]->tensor.shape, softmax_axis(node));
}

static tc_status launch_softmax(const tc_launch *launch, tc_line_access access) {
    const tc_operands *o = &launch->operands;
    return tc_cuda_launched(tc_launch_softmax(access, softmax_axis(o->node),
                                              tc_node_is(o->node, TC_PRIM_LogSoftmax), o->inputs[0],
                                              o->outputs[0], tc_cuda_stream(launch)));
}

static tc_status run_softmax(const tc_launch *launch) {
    return launch_softmax(launch, TC_REREAD_LINES);
}

static tc_status run_held_softmax(const tc_launch *launch) {
    return launch_softmax(launch, TC_HOLD_LINES);
}

static bool supports_normalize(const tc_device *device, const tc_node *node) {
    return tc_supports_floats(device, node) && !tc_node_input(node, TC_NORM_ADDEND);
}

static bool supports_held_normalize(const tc_device *device, const tc_node *node) {
    const tc_shape *shape = &node->inputs[TC_NORM_X]->tensor.shape;
    return tc_supports_floats(device, node) &&
           ((const tc_normalize_params *)node->params)->groups == 0 &&
           tc_can_hold_lines(shape, shape->rank - 1);
}

static tc_status launch_normalize(const tc_launch *launch, tc_line_access access) {
    const tc_operands *o = &launch->operands;
    const tc_tensor *inputs[TC_NORM_INPUTS];
    for (size_t i = 0; i < TC_NORM_INPUTS; i++) inputs[i] = tc_operand(o, i);
    return tc_cuda_launched(tc_launch_normalize(access, o->params, inputs, o->outputs[0],
                                                tc_cuda_overflow(launch), tc_cuda_stream(launch)));
}

static tc_status run_normalize(const tc_launch *launch) {
    return launch_normalize(launch, TC_REREAD_LINES);
}

static tc_status run_held_normalize(const tc_launch *launch) {
    return launch_normalize(launch, TC_HOLD_LINES);
}

static tc_status run_arg_extreme(const tc_launch *launch) {
    const tc_operands *o = &launch->operands;
    const tc_arg_params *arg = o->params;
    return tc_cuda_launched(tc_launch_arg_extreme(
        tc_axis_in(o->inputs[0], arg->axis), tc_node_is(o->node, TC_ONNX_ArgMax), arg->last,
        o->inputs[0], o->outputs[0]->data, tc_cuda_stream(launch)));
}

static bool supports_cumulative(const tc_device *device, const tc_node *node) {
    return tc_supports_scalars(device, node) && node->inputs[1]->constant;
}

static tc_status prepare_cumulative(tc_setup *setup) {
    const tc_operands *o = &setup->operands;
    const int axis = tc_axis_in(o->inputs[0], tc_integer_at(o->inputs[1], 0));
    setup->baked_inputs = TC_BIT(1);
    TC_TRY_MEMORY(setup->state = tc_pool_copy(setup->pool, &axis, 1, sizeof axis));
    return TERCEL_OK;
}

static tc_status run_cumulative(const tc_launch *launch) {
    const tc_operands *o = &launch->operands;
    const tc_scalar_code fold =
        tc_node_is(o->node, TC_ONNX_CumSum) ? TC_SCALAR_ADD : TC_SCALAR_MULTIPLY;
    return tc_cuda_launched(tc_launch_cumulative(*(const int *)launch->state, fold, o->params,
                                                 o->inputs[0], o->outputs[0],
                                                 tc_cuda_stream(launch)));
}

#define SOFTMAX_KERNELS(op)                                                                        \
    TC_KERNEL(op, "softmax", .supports = tc_supports_floats, .run = run_softmax,                   \
              .estimate = estimate_passes),                                                        \
        TC_KERNEL(op, "softmax_in_registers", .flags = TC_ON_TRIAL,                                \
                  .supports = supports_held_softmax, .run = run_held_softmax,                      \
                  .estimate = estimate_held)

TC_CUDA_KERNELS(axes,
                TC_KERNEL(TC_PRIM_Reduce, "reduce", .supports = tc_supports_floats,
                          .prepare = prepare_reduce, .run = run_reduce),
                SOFTMAX_KERNELS(TC_PRIM_Softmax), SOFTMAX_KERNELS(TC_PRIM_LogSoftmax),
                TC_KERNEL(TC_PRIM_Normalize, "normalize", .flags = TC_PITCHED,
                          .supports = supports_normalize, .run = run_normalize,
                          .estimate = estimate_passes),
                TC_KERNEL(TC_PRIM_Normalize, "normalize_in_registers",
                          .flags = TC_PITCHED | TC_ON_TRIAL, .supports = supports_held_normalize,
                          .run = run_held_normalize, .estimate = estimate_held),
                TC_KERNEL(TC_ONNX_ArgMax, "arg_extreme", .supports = tc_supports_scalars,
                          .run = run_arg_extreme),
                TC_KERNEL(TC_ONNX_ArgMin, "arg_extreme", .supports = tc_supports_scalars,
                          .run = run_arg_extreme),
                TC_KERNEL(TC_ONNX_CumSum, "cumulative_sum", .supports = supports_cumulative,
                          .prepare = prepare_cumulative, .run = run_cumulative),
                TC_KERNEL(TC_ONNX_CumProd, "cumulative_product", .supports = supports_cumulative,
                          .prepare = prepare_cumulative, .run = run_cumulative));
