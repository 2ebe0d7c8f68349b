/* TC_PRIM_Conv as a matrix product. A pointwise convolution is one as it stands, and any other has
 * a row for each window. */
#include "engine/cpu/kernels/conv.h"

typedef struct layer {
    tc_conv conv;
    /* A small image is mostly edges, so it is first copied into the workspace with its padding. */
    bool pads;
    size_t padded;
} layer;

static tc_conv describe(const tc_operands *o, const tc_conv_params *params, const tc_shape *x) {
    return tc_describe_conv(params, x, &o->inputs[TC_IN_W]->shape, tc_operand(o, TC_IN_RESIDUAL));
}

static void pad_if_small(tc_setup *setup, layer *l) {
    const tc_operands *o = &setup->operands;
    tc_conv_params params = *(const tc_conv_params *)o->params;
    tc_shape x = o->inputs[TC_IN_X]->shape;
    if (params.groups > 1 || !tc_overhangs(&params.window, &x)) return;
    double bytes = sizeof(float) * (double)(x.dims[0] * x.dims[3]);
    for (int axis = 0; axis < 2; axis++) {
        x.dims[axis + 1] = tc_window_reach(&params.window, axis);
        params.window.pad_begin[axis] = 0;
        bytes *= (double)x.dims[axis + 1];
    }
    if (2 * bytes > (double)tc_cpu_caches(setup->queue).level2) return;
    const tc_conv conv = describe(o, &params, &x);
    if (conv.product.has_runs && !tc_quickest_microkernel(setup, &conv.product)->converts)
        *l = (layer){
            .conv = conv, .pads = true, .padded = tc_add_workspace(setup, tc_shape_count(&x))};
}

static tc_status prepare(tc_setup *setup) {
    const tc_operands *o = &setup->operands;
    layer *l;
    TC_NEW(l, setup->pool, 1);
    l->conv = describe(o, o->params, &o->inputs[TC_IN_X]->shape);
    pad_if_small(setup, l);
    tc_product *p = &l->conv.product;
    setup->state = l;
    tc_offer_residual(setup, p);
    TC_TRY(tc_prepare_product(setup, p));
    return tc_name_step(setup, p->gathers ? "conv" : "pointwise", p->microkernel);
}

static tc_rows image_of(const tc_launch *launch) {
    const layer *l = launch->state;
    return l->pads ? (tc_rows){tc_workspace_at(launch, l->padded), l->conv.channels}
                   : tc_rows_of(launch->operands.inputs[TC_IN_X]);
}

static void pad_lines(const void *argument, size_t thread TC_UNUSED, int64_t begin, int64_t end) {
    const tc_launch *launch = argument;
    const tc_conv *c = &((const layer *)launch->state)->conv;
    const tc_tensor *x = launch->operands.inputs[TC_IN_X];
    const int64_t *pad = ((const tc_conv_params *)launch->operands.params)->window.pad_begin;
    const int64_t *dims = x->shape.dims, pixels = TC_MIN(dims[2], c->width - pad[1]);
    const int64_t run = tc_pitch(x) == c->channels ? pixels : 1;
    const tc_rows image = tc_rows_of(x), padded = image_of(launch);
    memset(tc_rows_from(padded, begin * c->width, 0).data, 0,
           (size_t)((end - begin) * c->width * c->channels) * sizeof(float));
    for (int64_t line = begin; line < end; line++) {
        const int64_t y = line % c->height - pad[0],
                      first = (line / c->height * dims[1] + y) * dims[2];
        for (int64_t i = 0; y >= 0 && y < dims[1] && i < pixels; i += run)
            tc_copy_floats(tc_rows_from(padded, line * c->width + pad[1] + i, 0).data,
                           tc_rows_from(image, first + i, 0).data, run * c->channels);
    }
}

static tc_factors find_factors(const void *argument, const float *packed, int64_t group) {
    const tc_launch *launch = argument;
    const tc_operands *o = &launch->operands;
    const tc_conv *conv = &((const layer *)launch->state)->conv;
    const int64_t column = group * conv->product.columns;
    tc_factors f = tc_conv_factors(conv, tc_rows_from(image_of(launch), 0, group * conv->channels));
    f.weights = tc_matrix_of(&conv->product, packed, group);
    f.bias = tc_any_rows_of(o, TC_IN_BIAS, 0, column).data;
    f.y = tc_rows_from(tc_rows_of(o->outputs[0]), 0, column);
    f.residual = tc_any_rows_of(o, TC_IN_RESIDUAL, 0, column);
    return f;
}

static tc_status run(const tc_launch *launch) {
    const layer *l = launch->state;
    const tc_conv *c = &l->conv;
    const tc_shape *y = &launch->operands.outputs[0]->shape;
    if (l->pads)
        tc_parallel(launch->queue, y->dims[0] * c->height, (double)(c->width * c->channels) / 2,
                    pad_lines, launch);
    const tc_product live = tc_product_of_rows(&c->product, launch->queue, tc_shape_span(y, 0, 3));
    tc_run_product(launch, &live, tc_weights_for_run(launch, &c->product.weights), find_factors,
                   launch);
    return TERCEL_OK;
}

TC_CPU_KERNELS(conv, TC_KERNEL(TC_PRIM_Conv, "conv",
                               .flags = TC_PITCHED_INPUTS | TC_PITCHED_OUTPUT | TC_PACKS_WEIGHTS |
                                        TC_SKIPS_PADDING,
                               .supports = tc_takes_float32, .prepare = prepare, .run = run));
