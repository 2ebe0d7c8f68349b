/* TC_PRIM_Conv with one constant filter for each channel, on our own kernel. */
#include "cuda/ops/linear.h"

static bool supports_depthwise(const tc_device *device, const tc_node *node) {
    const int64_t groups = ((const tc_conv_params *)node->params)->groups;
    return tc_supports_floats(device, node) && node->inputs[TC_IN_W]->constant &&
           groups == tc_shape_last(&node->inputs[TC_IN_X]->tensor.shape) &&
           groups == tc_shape_last(&node->outputs[0]->tensor.shape);
}

static tc_status prepare_depthwise(tc_setup *setup) {
    const tc_shape *w = &setup->operands.inputs[TC_IN_W]->shape;
    const tc_weight_layout taps_first = {.type = TERCEL_FLOAT32,
                                         .rows = w->dims[0],
                                         .columns = w->dims[2] * w->dims[3],
                                         .channel = TC_BY_ROW};
    const void *weights;
    TC_TRY(tc_pack_weights(setup, taps_first, &weights));
    setup->state = (void *)weights;
    return TERCEL_OK;
}

static tc_status run_depthwise(const tc_launch *launch) {
    const tc_operands *o = &launch->operands;
    const tc_epilogue_operands finish = tc_finish_after(launch, NULL);
    return tc_cuda_launched(tc_launch_depthwise(&((const tc_conv_params *)o->params)->window,
                                                &finish, o->inputs[TC_IN_X], launch->state,
                                                o->outputs[0], tc_cuda_stream(launch)));
}

TC_CUDA_KERNELS(depthwise,
                TC_KERNEL(TC_PRIM_Conv, "depthwise", .flags = TC_PITCHED | TC_PACKS_WEIGHTS,
                          .supports = supports_depthwise, .prepare = prepare_depthwise,
                          .run = run_depthwise));
