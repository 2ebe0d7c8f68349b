/* Dense TC_PRIM_IntegerConv on our implicit product. An image whose pixels are no multiple of 16
 * bytes is first copied into one whose pixels are. */
#include "cuda/cost.h"
#include "cuda/ops/integer_weights.h"
#include "cuda/ops/support.h"
#include "cuda/ops/tensor/layers.h"
#include "cuda/ops/tensor/tiling.h"

#include <string.h>

enum { CHANNEL_MULTIPLE = 16 };

typedef struct product {
    tc_integer_weights weights;
    tc_tiling tiling;
} product;

static int64_t padded_channels(const tc_tensor *x) {
    return tc_round_up(x->shape.dims[3], CHANNEL_MULTIPLE);
}

static bool needs_copy(const tc_tensor *x) {
    return padded_channels(x) != x->shape.dims[3];
}

static bool supports(const tc_device *device TC_UNUSED, const tc_node *node) {
    const tc_conv_params *conv = node->params;
    return conv->groups == 1 &&
           tc_has_small_indices(&conv->window, &node->inputs[TC_IN_X]->tensor.shape,
                                &node->outputs[0]->tensor.shape);
}

static tc_product_size size_of(const tc_node *node) {
    const tc_window2d *w = &((const tc_conv_params *)node->params)->window;
    const tc_tensor *y = &node->outputs[0]->tensor;
    return (tc_product_size){.rows = tc_shape_span(&y->shape, 0, 3),
                             .columns = y->shape.dims[3],
                             .depth_bytes = w->kernel[0] * w->kernel[1] *
                                            padded_channels(&node->inputs[TC_IN_X]->tensor),
                             .overlap = tc_overlap_of(w),
                             .sum_bytes = (int64_t)tc_type_size(y->type)};
}

static double estimate(const tc_device *device, const tc_node *node, unsigned variant) {
    const tc_tensor *x = &node->inputs[TC_IN_X]->tensor;
    return tc_estimate_tiling(device, variant, size_of(node)) +
           (needs_copy(x) ? tc_cost_of_moving(device, 2.0 * (double)tc_bytes(x)) : 0);
}

static tc_status upload_vectors(tc_setup *setup, tc_integer_weights *weights) {
    const tc_operands *o = &setup->operands;
    const tc_tensor *bias = tc_operand(o, TC_IN_BIAS);
    const size_t count = (size_t)o->outputs[0]->shape.dims[3];
    const int32_t *totals;
    int32_t *excess;
    float *scales, *biases;
    TC_TRY(tc_find_filter_totals(setup, &totals));
    TC_NEW(excess, setup->pool, count);
    TC_NEW(scales, setup->pool, count);
    TC_NEW(biases, setup->pool, count);
    for (size_t c = 0; c < count; c++) {
        excess[c] = tc_signed_zero(o) * totals[c];
        scales[c] = (float)tc_real_at(o->inputs[TC_IN_SCALE], (int64_t)c);
        biases[c] = bias ? (float)tc_real_at(bias, (int64_t)c) : 0;
    }
    TC_TRY(tc_cuda_constant_copy(setup, excess, count * sizeof *excess, &weights->excess));
    TC_TRY(tc_cuda_constant_copy(setup, scales, count * sizeof *scales, &weights->scale));
    return tc_cuda_constant_copy(setup, biases, count * sizeof *biases, &weights->bias);
}

static tc_status prepare(tc_setup *setup) {
    const tc_operands *o = &setup->operands;
    const tc_tensor *x = o->inputs[TC_IN_X];
    product *p;
    TC_NEW(p, setup->pool, 1);
    setup->state = p;
    setup->baked_inputs = TC_BIT(TC_IN_W) | TC_BIT(TC_IN_BIAS) | TC_BIT(TC_IN_SCALE);
    if (needs_copy(x))
        setup->workspace_bytes = (size_t)(tc_shape_span(&x->shape, 0, 3) * padded_channels(x));
    p->tiling = tc_tiling_on(setup->queue->device, setup->variant, size_of(o->node));
    TC_TRY(tc_name_tiling(setup, &p->tiling));
    char padding[CHANNEL_MULTIPLE];
    memset(padding,
           needs_copy(x) ? tc_signed_zero(o) : ((const tc_integer_conv_params *)o->params)->x_zero,
           sizeof padding);
    TC_TRY(tc_cuda_constant_copy(setup, padding, sizeof padding, &p->weights.padding));
    TC_TRY(upload_vectors(setup, &p->weights));
    return tc_upload_filters(setup, o->outputs[0]->shape.dims[3], padded_channels(x),
                             &p->weights.filters);
}

static tc_status run(const tc_launch *launch) {
    const tc_operands *o = &launch->operands;
    const product *p = launch->state;
    tc_tensor x = *o->inputs[TC_IN_X];
    if (needs_copy(&x)) {
        x = (tc_tensor){.type = TERCEL_INT8,
                        .shape = x.shape,
                        .data = launch->workspace,
                        .pitch = padded_channels(&x)};
        TC_TRY(tc_cuda_launched(tc_launch_signed_image(o->inputs[TC_IN_X], (int64_t[]){0, 0}, 0, &x,
                                                       tc_cuda_stream(launch))));
        x.shape.dims[3] = x.pitch; /* whatever the spare channels hold meets weights of zero */
    }
    const tc_product_input input = {.sources = {&x},
                                    .live = tc_needed_pixels(launch),
                                    .window = ((const tc_conv_params *)o->params)->window};
    const tc_integer_finish finish = tc_finish_of(o);
    return tc_cuda_launched(tc_launch_integer_product(&p->tiling, &input, &p->weights, &finish,
                                                      tc_cuda_stream(launch)));
}

TC_CUDA_KERNELS(integer_product,
                TC_KERNEL(TC_PRIM_IntegerConv, "mma_int8",
                          .flags = TC_PITCHED | TC_ON_TRIAL | TC_SKIPS_PADDING,
                          .supports = supports, .prepare = prepare, .run = run,
                          .variants = TC_INTEGER_TILE_COUNT, .estimate = estimate));
