/* TC_PRIM_Copy, TC_PRIM_Pad and Concat. */
#include "cuda/ops/support.h"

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

TC_CUDA_KERNELS(movement,
                TC_KERNEL(TC_PRIM_Copy, "copy", .flags = TC_PITCHED, .supports = supports_movement,
                          .run = run_copy),
                TC_KERNEL(TC_PRIM_Pad, "pad", .supports = supports_movement, .run = run_pad),
                TC_KERNEL(TC_ONNX_Concat, "concat", .flags = TC_PITCHED,
                          .supports = supports_movement, .run = run_concat));
