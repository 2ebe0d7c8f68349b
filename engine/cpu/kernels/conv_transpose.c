/* TC_PRIM_ConvTranspose: one matrix product gives every tap of every input pixel, and each output
 * pixel then sums the taps that land on it. An image at a time, to bound the workspace.
 *
 * A head that ends in a channel or two would leave most of each vector empty. There all the taps
 * are columns of one matrix, as W has them, and are summed a channel at a time. */
#include "engine/cpu/kernels/product/product.h"

typedef struct state {
    tc_product product; /* for each group and tap: [pixels, channels] x [channels, outputs] */
    int64_t taps, groups;
    bool narrow;
    tc_finish finish;
    size_t products;
} state;

typedef struct job {
    const tc_launch *launch;
    int64_t image;
    float *products; /* [pixels, taps, output channels] */
} job;

/* Tap t of group g is its own weight matrix, which W interleaves with the other taps. */
static void pack_taps(const void *argument, size_t thread TC_UNUSED, int64_t begin, int64_t end) {
    const tc_repack *r = argument;
    const state *s = r->format;
    const tc_product *p = &s->product;
    for (int64_t matrix = begin; matrix < end; matrix++) {
        const int64_t group = matrix / s->taps;
        const tc_weights weights = {.data = r->weights + group * p->depth * p->columns * s->taps +
                                            matrix % s->taps,
                                    .column_stride = s->taps,
                                    .channels = p->depth,
                                    .channel_stride = p->columns * s->taps,
                                    .scale = r->scale ? r->scale + group * p->columns : NULL};
        tc_pack_columns(&p->packing, &weights, 0, tc_panel_count(p->columns),
                        r->packed + matrix * tc_packed_floats(&p->packing));
    }
}

static tc_product a_matrix_for_each_tap(const state *s, const tc_shape *w) {
    const int64_t count = s->groups * s->taps;
    return (tc_product){.count = count,
                        .depth = w->dims[0] / s->groups,
                        .columns = w->dims[1],
                        .weight_count = count,
                        .layout.channels = w->dims[0] / s->groups,
                        .weights = {.format = s, .task = pack_taps, .items = count}};
}

static tc_product one_matrix(const state *s, const tc_shape *w) {
    const int64_t columns = w->dims[1] * s->taps;
    return (tc_product){
        .count = 1,
        .depth = w->dims[0],
        .columns = columns,
        .weight_count = 1,
        .layout = {.column_stride = 1, .channels = w->dims[0], .channel_stride = columns},
        .weights.leaves_scale = true};
}

static tc_status prepare(tc_setup *setup) {
    const tc_operands *o = &setup->operands;
    const tc_conv_params *params = o->params;
    const tc_shape *x = &o->inputs[TC_IN_X]->shape, *w = &o->inputs[TC_IN_W]->shape;
    state *s;
    TC_NEW(s, setup->pool, 1);
    s->taps = w->dims[2] * w->dims[3];
    s->groups = params->groups;
    s->finish = tc_split_epilogue(params->epilogue, tc_operand(o, TC_IN_RESIDUAL), false);
    s->finish.activation = params->epilogue.activation; /* no sum stays in a register here */
    s->narrow = s->groups == 1 && w->dims[1] <= TC_LANES / 2;
    s->product = s->narrow ? one_matrix(s, w) : a_matrix_for_each_tap(s, w);
    s->product.rows = x->dims[1] * x->dims[2];
    s->products = tc_add_workspace(setup, s->product.rows * s->product.count * s->product.columns);
    setup->state = s;
    TC_TRY(tc_prepare_product(setup, &s->product));
    return tc_name_step(setup, "conv_transpose", s->product.microkernel);
}

static tc_factors find_factors(const void *argument, const float *packed, int64_t matrix) {
    const job *j = argument;
    const state *s = j->launch->state;
    const tc_product *p = &s->product;
    const int64_t group = matrix / s->taps, tap = matrix % s->taps;
    return (tc_factors){
        .a = tc_rows_from(tc_rows_of(j->launch->operands.inputs[TC_IN_X]), j->image * p->rows,
                          group * p->depth),
        .weights = tc_matrix_of(p, packed, matrix),
        .y = {j->products + (tap * s->groups + group) * p->columns, p->count * p->columns}};
}

/* The input position whose tap `k` lands on output position `at`, or -1. */
static int64_t source_of(const tc_window2d *w, int axis, int64_t at, int64_t k, int64_t size) {
    const int64_t scaled = at + w->pad_begin[axis] - k * w->dilation[axis];
    return scaled >= 0 && scaled % w->stride[axis] == 0 && scaled / w->stride[axis] < size
               ? scaled / w->stride[axis]
               : -1;
}

/* The rest is scalar, since a partial load would wait for the last tap's partial store. */
TC_INLINE void add_channels(float *y, const float *tap, int64_t channels) {
    int64_t c = 0;
    for (; c + TC_LANES <= channels; c += TC_LANES)
        tc_store(y + c, tc_load(y + c) + tc_load(tap + c));
    for (; c < channels; c++) y[c] += tap[c];
}

static void add_tap_row(const job *j, int64_t row, int64_t tap_row, tc_rows y) {
    const tc_operands *o = &j->launch->operands;
    const tc_window2d *w = &((const tc_conv_params *)o->params)->window;
    const int64_t width = o->inputs[TC_IN_X]->shape.dims[2],
                  channels = tc_shape_last(&o->outputs[0]->shape);
    const int64_t taps = w->kernel[0] * w->kernel[1];
    for (int64_t x = 0; x < width; x++)
        for (int64_t k = 0; k < w->kernel[1]; k++) {
            const int64_t at = x * w->stride[1] + k * w->dilation[1] - w->pad_begin[1];
            if (at < 0 || at >= w->output[1]) continue;
            const float *tap =
                j->products + ((row * width + x) * taps + tap_row * w->kernel[1] + k) * channels;
            add_channels(y.data + at * y.pitch, tap, channels);
        }
}

static void add_narrow_tap_row(const job *j, int64_t row, int64_t tap_row, tc_rows y) {
    const tc_operands *o = &j->launch->operands;
    const state *s = j->launch->state;
    const tc_window2d *w = &((const tc_conv_params *)o->params)->window;
    const float *scale = tc_floats_of(tc_operand(o, TC_IN_SCALE));
    const int64_t width = o->inputs[TC_IN_X]->shape.dims[2], columns = s->product.columns;
    for (int64_t k = 0; k < w->kernel[1]; k++) {
        const int64_t offset = k * w->dilation[1] - w->pad_begin[1], stride = w->stride[1];
        const int64_t begin = tc_divide_up(TC_MAX(-offset, 0), stride);
        const int64_t end = TC_MIN(tc_divide_up(TC_MAX(w->output[1] - offset, 0), stride), width);
        for (int64_t c = 0; c < columns / s->taps; c++) {
            const float *tap =
                j->products + row * width * columns + c * s->taps + tap_row * w->kernel[1] + k;
            const float factor = scale ? scale[c] : 1;
            for (int64_t x = begin; x < end; x++)
                y.data[(x * stride + offset) * y.pitch + c] += factor * tap[x * columns];
        }
    }
}

static void fill_with_bias(const float *bias, bool narrow, int64_t width, int64_t channels,
                           tc_rows y) {
    for (int64_t c = 0; narrow && c < channels; c++)
        for (int64_t x = 0; x < width; x++) y.data[x * y.pitch + c] = bias ? bias[c] : 0;
    for (int64_t x = 0; !narrow && x < width; x++)
        for (int64_t c = 0; c < channels; c += TC_LANES)
            tc_store_some(y.data + x * y.pitch + c,
                          bias ? tc_load_some(bias + c, channels - c) : tc_splat(0), channels - c);
}

static void sum_rows(const void *argument, size_t thread TC_UNUSED, int64_t begin, int64_t end) {
    const job *j = argument;
    const tc_operands *o = &j->launch->operands;
    const state *s = j->launch->state;
    const tc_window2d *w = &((const tc_conv_params *)o->params)->window;
    const float *bias = tc_floats_of(tc_operand(o, TC_IN_BIAS));
    const int64_t channels = tc_shape_last(&o->outputs[0]->shape);
    for (int64_t row = begin; row < end; row++) {
        const int64_t pixel = (j->image * w->output[0] + row) * w->output[1];
        const tc_rows y = tc_rows_from(tc_rows_of(o->outputs[0]), pixel, 0);
        fill_with_bias(bias, s->narrow, w->output[1], channels, y);
        for (int64_t k = 0; k < w->kernel[0]; k++) {
            const int64_t source = source_of(w, 0, row, k, o->inputs[TC_IN_X]->shape.dims[1]);
            if (source >= 0) (s->narrow ? add_narrow_tap_row : add_tap_row)(j, source, k, y);
        }
        tc_finish_rows(&s->finish, y, tc_any_rows_of(o, TC_IN_RESIDUAL, pixel, 0), w->output[1],
                       channels);
    }
}

static tc_status run(const tc_launch *launch) {
    const state *s = launch->state;
    const tc_shape *y = &launch->operands.outputs[0]->shape;
    const float *packed = tc_weights_for_run(launch, &s->product.weights);
    for (int64_t image = 0; image < y->dims[0]; image++) {
        const job j = {launch, image, tc_workspace_at(launch, s->products)};
        tc_run_product(launch, &s->product, packed, find_factors, &j);
        tc_parallel(launch->queue, y->dims[1], (double)(y->dims[2] * (y->dims[3] + 20)), sum_rows,
                    &j);
    }
    return TERCEL_OK;
}

TC_CPU_KERNELS(conv_transpose,
               TC_KERNEL(TC_PRIM_ConvTranspose, "conv_transpose",
                         .flags = TC_PITCHED_INPUTS | TC_PITCHED_OUTPUT | TC_PACKS_WEIGHTS |
                                  TC_SKIPS_PADDING,
                         .supports = tc_takes_float32, .prepare = prepare, .run = run));
