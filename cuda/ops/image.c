/* TC_PRIM_Pool, TC_PRIM_PoolPyramid and TC_PRIM_Resize. */
#include "cuda/kernels/squares.h"
#include "cuda/ops/estimates.h"
#include "cuda/ops/support.h"

static const tc_window2d *window_of(const tc_node *node) {
    return &((const tc_pooling_params *)node->params)->window;
}

static double vectors_of(const tc_node *node) {
    return (double)tc_bytes(&node->outputs[0]->tensor) / 16;
}

static double estimate_pool(const tc_device *device, const tc_node *node,
                            unsigned variant TC_UNUSED) {
    const int64_t *size = window_of(node)->kernel, *image = node->inputs[0]->tensor.shape.dims + 1;
    const double rows = (double)TC_MIN(size[0], image[0]);
    const double taps = rows * (double)TC_MIN(size[1], image[1]);
    return tc_cost_of_threads(
        device, node,
        (tc_threads){.count = vectors_of(node), .instructions = 300 + 32 * taps, .reads = rows});
}

static tc_status run_pool(const tc_launch *launch) {
    const tc_operands *o = &launch->operands;
    return tc_cuda_launched(
        tc_launch_pool(o->params, o->inputs[0], o->outputs[0], tc_cuda_stream(launch)));
}

static bool supports_square_pool(const tc_device *device, const tc_node *node) {
    const int side = tc_square_side(window_of(node));
    return tc_supports_floats(device, node) && (side == 2 || side == 3) &&
           tc_is_vector_image(&node->inputs[0]->tensor) &&
           tc_is_vector_image(&node->outputs[0]->tensor);
}

static double estimate_square_pool(const tc_device *device, const tc_node *node,
                                   unsigned variant TC_UNUSED) {
    const bool is_max = ((const tc_pooling_params *)node->params)->kind == TC_POOLING_MAX;
    const double side = tc_square_side(window_of(node));
    const double instructions = is_max ? 60 + 8 * side * side : 150 + 22 * side * side;
    return tc_cost_of_threads(
        device, node,
        (tc_threads){.count = vectors_of(node), .instructions = instructions, .reads = 1});
}

static tc_status run_square_pool(const tc_launch *launch) {
    const tc_operands *o = &launch->operands;
    return tc_cuda_launched(
        tc_launch_square_pool(o->params, o->inputs[0], o->outputs[0], tc_cuda_stream(launch)));
}

static bool supports_pyramid(const tc_device *device, const tc_node *node) {
    const tc_tensor *x = &node->inputs[0]->tensor;
    return tc_supports_floats(device, node) && tc_is_vector_image(x) &&
           x->shape.dims[2] <= TC_PYRAMID_WIDEST;
}

static double estimate_pyramid(const tc_device *device, const tc_node *node,
                               unsigned variant TC_UNUSED) {
    const tc_pyramid_params *pyramid = node->params;
    const double reads = (double)tc_divide_up(pyramid->radii[pyramid->levels - 1], 6);
    double instructions = 60 + 150 * reads;
    for (int i = 0; i < pyramid->levels; i++) instructions += 30 + 20 * pyramid->radii[i];
    return tc_cost_of_threads(
        device, node,
        (tc_threads){.count = vectors_of(node), .instructions = instructions, .reads = reads});
}

static tc_status run_pyramid(const tc_launch *launch) {
    const tc_operands *o = &launch->operands;
    return tc_cuda_launched(
        tc_launch_pool_pyramid(o->params, o->inputs[0], o->outputs, tc_cuda_stream(launch)));
}

static tc_status prepare_resize(tc_setup *setup) {
    if (((const tc_resize_params *)setup->operands.params)->nearest)
        setup->baked_inputs = TC_BIT(TC_IN_ROW_WEIGHTS) | TC_BIT(TC_IN_COLUMN_WEIGHTS);
    return TERCEL_OK;
}

static tc_status run_resize(const tc_launch *launch) {
    const tc_operands *o = &launch->operands;
    return tc_cuda_launched(
        tc_launch_resize(o->params, o->inputs, o->outputs[0], tc_cuda_stream(launch)));
}

TC_CUDA_KERNELS(image,
                TC_KERNEL(TC_PRIM_Pool, "pool", .flags = TC_PITCHED, .supports = tc_supports_floats,
                          .run = run_pool, .estimate = estimate_pool),
                TC_KERNEL(TC_PRIM_Pool, "square_pool", .flags = TC_PITCHED | TC_ON_TRIAL,
                          .supports = supports_square_pool, .run = run_square_pool,
                          .estimate = estimate_square_pool),
                TC_KERNEL(TC_PRIM_PoolPyramid, "pool_pyramid", .flags = TC_PITCHED | TC_ON_TRIAL,
                          .supports = supports_pyramid, .run = run_pyramid,
                          .estimate = estimate_pyramid),
                TC_KERNEL(TC_PRIM_Resize, "resize", .flags = TC_PITCHED,
                          .supports = tc_supports_floats, .prepare = prepare_resize,
                          .run = run_resize));
