/* TC_PRIM_Conv with one constant filter for each channel, on our own kernels. */
#include "cuda/kernels/squares.h"
#include "cuda/ops/estimates.h"
#include "cuda/ops/linear.h"

#include <math.h>

static const tc_window2d *window_of(const tc_node *node) {
    return &((const tc_conv_params *)node->params)->window;
}

static bool supports_depthwise(const tc_device *device, const tc_node *node) {
    const int64_t groups = ((const tc_conv_params *)node->params)->groups;
    return tc_supports_floats(device, node) && node->inputs[TC_IN_W]->constant &&
           groups == tc_shape_last(&node->inputs[TC_IN_X]->tensor.shape) &&
           groups == tc_shape_last(&node->outputs[0]->tensor.shape);
}

static tc_status pack_filters(tc_setup *setup, tercel_type type) {
    const tc_shape *w = &setup->operands.inputs[TC_IN_W]->shape;
    const tc_weight_layout taps_first = {
        .type = type, .rows = w->dims[0], .columns = w->dims[2] * w->dims[3], .channel = TC_BY_ROW};
    const void *weights;
    TC_TRY(tc_pack_weights(setup, taps_first, &weights));
    setup->state = (void *)weights;
    return TERCEL_OK;
}

/* ---- Any window and either type -------------------------------------------------------------- */

/* A thread has 16 outputs, and waits for each row of the window and then for the bias. */
static double estimate_depthwise(const tc_device *device, const tc_node *node,
                                 unsigned variant TC_UNUSED) {
    const int64_t *size = window_of(node)->kernel;
    return tc_cost_of_threads(
        device, node,
        (tc_threads){.count = (double)tc_count(&node->outputs[0]->tensor) / 16,
                     .instructions = 800 + 40 * (double)(size[0] * size[1]),
                     .reads = (double)size[0] + 1});
}

static tc_status prepare_depthwise(tc_setup *setup) {
    return pack_filters(setup, TERCEL_FLOAT32);
}

static tc_status run_depthwise(const tc_launch *launch) {
    const tc_operands *o = &launch->operands;
    const tc_epilogue_operands finish = tc_finish_after(launch, NULL);
    return tc_cuda_launched(tc_launch_depthwise(window_of(o->node), &finish, o->inputs[TC_IN_X],
                                                launch->state, o->outputs[0],
                                                tc_cuda_stream(launch)));
}

/* ---- Square windows of float16; in variant v, a thread has 2^v pixels ------------------------ */

enum { SPANS = 3, LANES = 8 };

static bool supports_halves(const tc_device *device, const tc_node *node) {
    const tc_tensor *x = &node->inputs[TC_IN_X]->tensor;
    return supports_depthwise(device, node) && x->type == TERCEL_FLOAT16 && tc_is_vector_image(x) &&
           tc_is_vector_image(&node->outputs[0]->tensor) &&
           tc_has_half_depthwise(window_of(node), 1);
}

/* Each load is followed by a conversion for each lane. */
static double estimate_halves(const tc_device *device, const tc_node *node, unsigned variant) {
    const tc_window2d *window = window_of(node);
    const int span = 1 << variant;
    if (!tc_has_half_depthwise(window, span)) return INFINITY;
    const int64_t *dims = node->outputs[0]->tensor.shape.dims, side = window->kernel[0];
    const int64_t threads = dims[0] * dims[1] * tc_divide_up(dims[2], span) * (dims[3] / LANES);
    const int64_t loads = side * ((span - 1) * window->stride[1] + 2 * side);
    const int64_t instructions = 60 + loads * (LANES + 4) + span * (side * side * LANES + 200);
    return tc_cost_of_threads(
        device, node,
        (tc_threads){.count = (double)threads,
                     .instructions = (double)instructions,
                     .reads = (double)tc_divide_up(side, TC_DEPTHWISE_ROWS_AT_ONCE(side, span))});
}

static tc_status prepare_halves(tc_setup *setup) {
    return pack_filters(setup, TERCEL_FLOAT16);
}

static tc_status run_halves(const tc_launch *launch) {
    const tc_operands *o = &launch->operands;
    const tc_epilogue_operands finish = tc_finish_after(launch, NULL);
    return tc_cuda_launched(tc_launch_half_depthwise(window_of(o->node), 1 << o->node->variant,
                                                     &finish, o->inputs[TC_IN_X], launch->state,
                                                     o->outputs[0], tc_cuda_stream(launch)));
}

enum { FLAGS = TC_PITCHED | TC_PACKS_WEIGHTS };

TC_CUDA_KERNELS(depthwise,
                TC_KERNEL(TC_PRIM_Conv, "depthwise", .flags = FLAGS, .supports = supports_depthwise,
                          .prepare = prepare_depthwise, .run = run_depthwise,
                          .estimate = estimate_depthwise),
                TC_KERNEL(TC_PRIM_Conv, "half_depthwise", .flags = FLAGS | TC_ON_TRIAL,
                          .supports = supports_halves, .prepare = prepare_halves, .run = run_halves,
                          .variants = SPANS, .estimate = estimate_halves));
