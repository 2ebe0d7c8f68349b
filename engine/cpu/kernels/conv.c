/* TC_PRIM_Conv as a matrix product. A pointwise convolution is one as it stands. Any other gathers
 * each pixel's window into a row first, a cache-sized block at a time. */
#include "engine/cpu/kernels/conv.h"

/* These two may write a vector past the end, into the next row or the pitch's slack. */
TC_INLINE void copy_run(float *target, const float *source, int64_t count) {
    if (count >= TC_LANES)
        tc_copy_floats(target, source, count);
    else
        tc_store(target, tc_load_some(source, count));
}

TC_INLINE void clear_run(float *target, int64_t count) {
    for (int64_t i = 0; i < count; i += TC_LANES) tc_store(target + i, tc_splat(0));
}

typedef struct tap {
    int64_t row, column, channel;
} tap;

/* `depth` values of one window from tap `at` on, checking each tap against the image's edges. */
static void gather_taps(const tc_conv *c, tc_rows image, int64_t top, int64_t left, tap at,
                        int64_t depth, float *target) {
    const tc_window2d *w = &c->window;
    while (depth > 0) {
        const int64_t y = top + at.row * w->dilation[0], x = left + at.column * w->dilation[1];
        const int64_t count = TC_MIN(c->channels - at.channel, depth);
        if (y >= 0 && y < c->height && x >= 0 && x < c->width)
            copy_run(target, image.data + (y * c->width + x) * image.pitch + at.channel, count);
        else
            clear_run(target, count);
        target += count;
        depth -= count;
        at = at.column + 1 < w->kernel[1] ? (tap){at.row, at.column + 1} : (tap){at.row + 1};
    }
}

/* How many windows from this one rightwards lie wholly inside the image. */
static int64_t count_inner_windows(const tc_conv *c, int64_t top, int64_t left) {
    const tc_window2d *w = &c->window;
    const int64_t room = c->width - w->kernel[1] - left;
    if (top < 0 || top + (w->kernel[0] - 1) * w->dilation[0] >= c->height || left < 0 || room < 0)
        return 0;
    return room / w->stride[1] + 1;
}

static void gather_windows(const tc_factors *f, int64_t row, int64_t rows, int64_t k, int64_t depth,
                           tc_rows target) {
    const tc_conv *c = f->source;
    const tc_window2d *w = &c->window;
    const tap first = {k / c->channels / w->kernel[1], k / c->channels % w->kernel[1],
                       k % c->channels};
    int64_t x = row % w->output[1], y = row / w->output[1] % w->output[0];
    tc_rows image = tc_rows_from(f->a, row / w->output[1] / w->output[0] * c->height * c->width, 0);
    for (; rows > 0; rows--, target.data += target.pitch) {
        gather_taps(c, image, y * w->stride[0] - w->pad_begin[0],
                    x * w->stride[1] - w->pad_begin[1], first, depth, target.data);
        if (++x < w->output[1]) continue;
        x = 0;
        if (++y < w->output[0]) continue;
        y = 0;
        image.data += c->height * c->width * image.pitch;
    }
}

/* In a dense image each row of a window is one run of memory, so windows clear of the edges need no
 * gathering. That is what makes the three-channel first layer cheap. */
static int64_t read_windows_in_place(const tc_factors *f, int64_t row, tc_gemm_args *g) {
    const tc_conv *c = f->source;
    const tc_window2d *w = &c->window;
    const int64_t x = row % w->output[1], y = row / w->output[1] % w->output[0],
                  image = row / w->output[1] / w->output[0];
    const int64_t top = y * w->stride[0] - w->pad_begin[0],
                  left = x * w->stride[1] - w->pad_begin[1];
    const int64_t count = count_inner_windows(c, top, left), rest_of_row = w->output[1] - x;
    if (count == 0)
        return left < 0 ? TC_MIN(tc_divide_up(-left, w->stride[1]), rest_of_row) : rest_of_row;
    g->a = (tc_rows){f->a.data + ((image * c->height + top) * c->width + left) * c->channels,
                     w->stride[1] * c->channels};
    g->depth = w->kernel[1] * c->channels;
    g->more_segments = w->kernel[0] - 1;
    g->segment_stride = w->dilation[0] * c->width * c->channels;
    return TC_MIN(count, rest_of_row);
}

tc_conv tc_describe_conv(const tc_conv_params *params, const tc_shape *x, const tc_shape *w,
                         bool has_residual) {
    enum { LONG_ROW = 4 * TC_TILE_ROWS }; /* shorter ones would be mostly edges and partial tiles */
    const tc_window2d *window = &params->window;
    const int64_t channels = w->dims[1], taps = w->dims[2] * w->dims[3],
                  columns = w->dims[0] / params->groups;
    const bool pointwise = taps == 1 && window->stride[0] == 1 && window->stride[1] == 1 &&
                           window->output[0] == x->dims[1] && window->output[1] == x->dims[2];
    const tc_product product = {.count = params->groups,
                                .rows = x->dims[0] * window->output[0] * window->output[1],
                                .depth = taps * channels,
                                .columns = columns,
                                .weight_count = params->groups,
                                .weight_stride = columns * channels * taps,
                                .scale_stride = columns,
                                .layout = {.column_stride = channels * taps,
                                           .channels = channels,
                                           .channel_stride = taps,
                                           .tap_stride = 1},
                                .gathers = !pointwise,
                                .has_runs = !pointwise && window->dilation[1] == 1 &&
                                            taps * channels <= TC_MOST_DEPTH &&
                                            window->output[1] >= LONG_ROW,
                                .finish = tc_split_epilogue(params->epilogue, has_residual, true)};
    return (tc_conv){.product = product,
                     .window = *window,
                     .height = x->dims[1],
                     .width = x->dims[2],
                     .channels = channels};
}

tc_factors tc_conv_factors(const tc_conv *conv, tc_rows x) {
    const tc_product *p = &conv->product;
    const bool has_runs = p->has_runs && x.pitch == conv->channels && !p->microkernel->converts;
    return (tc_factors){.a = x,
                        .gather = p->gathers ? gather_windows : NULL,
                        .in_place = has_runs ? read_windows_in_place : NULL,
                        .source = conv};
}

static tc_status prepare(tc_setup *setup) {
    const tc_operands *o = &setup->operands;
    tc_conv *conv;
    TC_NEW(conv, setup->pool, 1);
    *conv = tc_describe_conv(o->params, &o->inputs[TC_IN_X]->shape, &o->inputs[TC_IN_W]->shape,
                             tc_operand(o, TC_IN_RESIDUAL));
    setup->state = conv;
    tc_offer_residual(setup, &conv->product);
    TC_TRY(tc_prepare_product(setup, &conv->product));
    return tc_name_step(setup, conv->product.gathers ? "conv" : "pointwise",
                        conv->product.microkernel);
}

static tc_factors find_factors(const void *argument, const float *packed, int64_t group) {
    const tc_launch *launch = argument;
    const tc_operands *o = &launch->operands;
    const tc_conv *conv = launch->state;
    const int64_t column = group * conv->product.columns;
    tc_factors f = tc_conv_factors(
        conv, tc_rows_from(tc_rows_of(o->inputs[TC_IN_X]), 0, group * conv->channels));
    f.weights = tc_matrix_of(&conv->product, packed, group);
    f.bias = tc_any_rows_of(o, TC_IN_BIAS, 0, column).data;
    f.y = tc_rows_from(tc_rows_of(o->outputs[0]), 0, column);
    f.residual = tc_any_rows_of(o, TC_IN_RESIDUAL, 0, column);
    return f;
}

static tc_status run(const tc_launch *launch) {
    const tc_product *p = &((const tc_conv *)launch->state)->product;
    const int64_t pixels = tc_shape_span(&launch->operands.outputs[0]->shape, 0, 3);
    const tc_product live = tc_product_of_rows(p, launch->queue, pixels);
    tc_run_product(launch, &live, tc_weights_for_run(launch, &p->weights), find_factors, launch);
    return TERCEL_OK;
}

TC_CPU_KERNELS(conv, TC_KERNEL(TC_PRIM_Conv, "conv",
                               .flags = TC_PITCHED_INPUTS | TC_PITCHED_OUTPUT | TC_PACKS_WEIGHTS |
                                        TC_SKIPS_PADDING,
                               .supports = tc_takes_float32, .prepare = prepare, .run = run));
