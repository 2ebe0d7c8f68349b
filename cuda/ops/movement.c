/* TC_PRIM_Copy, TC_PRIM_Pad, Concat, OneHot and Trilu. */
#include "cuda/ops/support.h"
#include "engine/ops/tensor/params.h"

static bool supports_movement(const tc_device *device TC_UNUSED, const tc_node *node) {
    return tc_all_types(node, tc_cuda_is_movable);
}

static tc_status run_copy(const tc_launch *launch) {
    const tc_operands *o = &launch->operands;
    return tc_cuda_launched(
        tc_launch_copy(o->params, o->inputs[0], o->outputs[0], tc_cuda_stream(launch)));
}

static tc_status run_pad(const tc_launch *launch) {
    const tc_operands *o = &launch->operands;
    const tc_tensor *fill = tc_operand(o, 1);
    return tc_cuda_launched(tc_launch_pad(o->params, o->inputs[0], fill ? fill->data : NULL,
                                          o->outputs[0], tc_cuda_stream(launch)));
}

static tc_status run_concat(const tc_launch *launch) {
    const tc_operands *o = &launch->operands;
    const int axis = tc_axis_in(o->outputs[0], ((const tc_axis_params *)o->params)->axis);
    return tc_cuda_launched(
        tc_launch_concat(axis, o->inputs, o->input_count, o->outputs[0], tc_cuda_stream(launch)));
}

static bool supports_one_hot(const tc_device *device, const tc_node *node) {
    return supports_movement(device, node) && tc_is_scalar_operand(node->inputs[0]->tensor.type);
}

static tc_status run_one_hot(const tc_launch *launch) {
    const tc_operands *o = &launch->operands;
    const tc_one_hot_params *hot = o->params;
    return tc_cuda_launched(tc_launch_one_hot(tc_axis_in(o->outputs[0], hot->axis), hot->wraps,
                                              o->inputs[0], o->inputs[2], o->outputs[0],
                                              tc_cuda_stream(launch)));
}

static bool supports_triangle(const tc_device *device, const tc_node *node) {
    const tc_value *diagonal = tc_node_input(node, 1);
    return supports_movement(device, node) && (!diagonal || diagonal->tensor.type == TERCEL_INT64);
}

static tc_status run_triangle(const tc_launch *launch) {
    const tc_operands *o = &launch->operands;
    return tc_cuda_launched(tc_launch_triangle(((const tc_triangle_params *)o->params)->upper,
                                               o->inputs[0], tc_operand(o, 1), o->outputs[0],
                                               tc_cuda_stream(launch)));
}

TC_CUDA_KERNELS(movement,
                TC_KERNEL(TC_PRIM_Copy, "copy", .flags = TC_PITCHED, .supports = supports_movement,
                          .run = run_copy),
                TC_KERNEL(TC_PRIM_Pad, "pad", .supports = supports_movement, .run = run_pad),
                TC_KERNEL(TC_ONNX_Concat, "concat", .flags = TC_PITCHED,
                          .supports = supports_movement, .run = run_concat),
                TC_KERNEL(TC_ONNX_OneHot, "one_hot", .supports = supports_one_hot,
                          .run = run_one_hot),
                TC_KERNEL(TC_ONNX_Trilu, "triangle", .supports = supports_triangle,
                          .run = run_triangle));
