/* TC_PRIM_Conv with one filter for each channel. A vector of channels slides along a few pixels of
 * a row, so that each value loaded serves every tap that it lies under. The image is NHWC, and the
 * filters are packed as [vector of channels][tap][lane].
 *
 *   for each output row                   shared among the threads; its input rows stay cached
 *     for each run of 8 pixels
 *       for each vector of channels       the run's sums stay in registers
 *         for each row of the window      that row's taps stay in registers too
 *           for each input pixel          loaded once
 *             sum[output under tap] += pixel * filter[tap], for each tap
 *
 * Groups that fit in a vector, as in ResNeXt, slide too: once for each channel of a group, which is
 * spread over that group's lanes. */
#include "engine/cpu/kernels/depthwise.h"

#include "engine/cpu/kernels/activate.h"

enum { WIDEST_RUN = 8, WIDEST_WINDOW = 7 };

/* The last vector overlaps the one before it rather than being partial, if there is one. */
static int64_t first_channel(int64_t block, int64_t channels) {
    return TC_MAX(TC_MIN(block * TC_LANES, channels - TC_LANES), 0);
}

static void pack_blocks(const void *argument, size_t thread TC_UNUSED, int64_t begin, int64_t end) {
    const tc_repack *r = argument;
    const tc_depthwise *d = r->format;
    const int64_t taps = d->group * d->window.kernel[0] * d->window.kernel[1];
    for (int64_t block = begin; block < end; block++)
        for (int64_t lane = 0; lane < TC_LANES; lane++) {
            const int64_t c = first_channel(block, d->channels) + lane;
            for (int64_t tap = 0; tap < taps; tap++)
                r->packed[(block * taps + tap) * TC_LANES + lane] =
                    c < d->channels ? r->weights[c * taps + tap] * (r->scale ? r->scale[c] : 1) : 0;
        }
}

/* All of it is known at compile time. */
typedef struct form {
    int taps, stride;
    enum { PLAIN, GROUPED, NARROW /* fewer channels than lanes */ } kind;
} form;

/* What to take of each pixel. */
typedef struct part {
    int64_t lanes;
    tc_ivec order;
} part;

/* Adds one input row to a run of sums. Bit i of `inside` says whether its pixel i exists. */
TC_INLINE void slide(form f, int run, uint32_t inside, const float *pixel, int64_t pitch, part p,
                     const float *filter, tc_vec *sum) {
    const int taps = f.taps, stride = f.stride;
    tc_vec weights[WIDEST_WINDOW];
    TC_FOR (k, taps) weights[k] = tc_load(filter + k * TC_LANES);
    TC_FOR (i, (run - 1) * stride + taps, pixel += pitch) {
        if (__builtin_expect(!(inside >> i & 1), 0)) continue;
        tc_vec value = tc_load_some(pixel, p.lanes);
        if (f.kind == GROUPED) value = tc_permute(value, p.order);
        TC_FOR (k, taps)
            if (i >= k && (i - k) % stride == 0 && (i - k) / stride < run)
                sum[(i - k) / stride] = tc_accumulate(sum[(i - k) / stride], value, weights[k]);
    }
}

TC_INLINE void run_of_pixels(form f, int run, uint32_t inside, const tc_depthwise *d,
                             const tc_depthwise_args *a, int64_t x) {
    const int64_t rows = d->window.kernel[0], pitch = a->pitch, channels = d->channels,
                  y_pitch = a->y.pitch;
    const int64_t offset = (x * f.stride - d->window.pad_begin[1]) * pitch;
    const int32_t group = f.kind == GROUPED ? (int32_t)d->group : 1;
    const int64_t lanes = f.kind == NARROW ? channels & (TC_LANES - 1) : TC_LANES;
    const float *filter = a->packed;
    for (int64_t next = 0; next < channels; next += TC_LANES) {
        const int64_t c = TC_MIN(next, channels - lanes);
        tc_vec sum[WIDEST_RUN];
        sum[0] = a->bias ? tc_load_some(a->bias + c, lanes) : tc_splat(0);
        TC_UNROLL for (int i = 1; i < run; i++) sum[i] = sum[0];
        for (int32_t member = 0; member < group; member++)
            for (int64_t r = 0; r < rows; r++, filter += f.taps * TC_LANES)
                if (a->rows[r])
                    slide(f, run, inside, a->rows[r] + offset + c, pitch,
                          (part){lanes, (tc_lane_numbers() & -group) + member}, filter, sum);
        tc_activate(&d->finish.early, run, sum);
        float *y = a->y.data + x * y_pitch + c;
        TC_FOR (i, run, y += y_pitch) tc_store_some(y, sum[i], lanes);
    }
}

TC_INLINE void checked_run(form f, int run, const tc_depthwise *d, const tc_depthwise_args *a,
                           int64_t x) {
    const int span = (run - 1) * f.stride + f.taps;
    const int64_t left = x * f.stride - d->window.pad_begin[1];
    const int64_t first = TC_MIN(TC_MAX(-left, 0), span),
                  end = TC_MIN(TC_MAX(d->width - left, first), span);
    if (run == WIDEST_RUN && first == 0 && end == span)
        run_of_pixels(f, run, UINT32_MAX, d, a, x);
    else
        run_of_pixels(f, run, (1U << end) - (1U << first), d, a, x);
}

TC_INLINE void sliding_row(form f, const tc_depthwise *d, const tc_depthwise_args *a) {
    const int64_t width = d->window.output[1];
    int64_t x = 0;
    /* Short runs wait for their sums, so one that overlaps the last is quicker than two of them. */
    for (; width >= WIDEST_RUN && width - x > WIDEST_RUN / 2; x += WIDEST_RUN)
        checked_run(f, WIDEST_RUN, d, a, TC_MIN(x, width - WIDEST_RUN));
    if (width == 7) checked_run(f, 7, d, a, 0), x = width;
    if (x + 4 <= width) checked_run(f, 4, d, a, x), x += 4;
    if (x + 3 <= width) checked_run(f, 3, d, a, x), x += 3;
    if (x + 2 <= width) checked_run(f, 2, d, a, x), x += 2;
    if (x < width) checked_run(f, 1, d, a, x);
}

#define SLIDING_ROW(name, ...)                                                                     \
    __attribute__((noinline)) static void name(const tc_depthwise *d,                              \
                                               const tc_depthwise_args *a) {                       \
        sliding_row((form){__VA_ARGS__}, d, a);                                                    \
    }
SLIDING_ROW(row_3_1, 3, 1)
SLIDING_ROW(row_3_2, 3, 2)
SLIDING_ROW(row_5_1, 5, 1)
SLIDING_ROW(row_5_2, 5, 2)
SLIDING_ROW(row_7_1, 7, 1)
SLIDING_ROW(grouped_row_3_1, 3, 1, GROUPED)
SLIDING_ROW(grouped_row_3_2, 3, 2, GROUPED)
SLIDING_ROW(narrow_row_3_1, 3, 1, NARROW)
SLIDING_ROW(narrow_row_3_2, 3, 2, NARROW)

static void any_pixel(const tc_depthwise *d, const tc_depthwise_args *a, int64_t x) {
    const tc_window2d *w = &d->window;
    const int64_t lanes = TC_MIN(d->channels, TC_LANES), left = x * w->stride[1] - w->pad_begin[1];
    const float *filter = a->packed;
    for (int64_t block = 0; block * TC_LANES < d->channels; block++) {
        const int64_t c = first_channel(block, d->channels);
        tc_vec sum = a->bias ? tc_load_some(a->bias + c, lanes) : tc_splat(0);
        for (int64_t r = 0; r < w->kernel[0]; r++, filter += w->kernel[1] * TC_LANES)
            for (int64_t k = 0, at = left; a->rows[r] && k < w->kernel[1];
                 k++, at += w->dilation[1])
                if (at >= 0 && at < d->width)
                    sum = tc_fma(tc_load_some(a->rows[r] + at * a->pitch + c, lanes),
                                 tc_load(filter + k * TC_LANES), sum);
        tc_activate(&d->finish.early, 1, &sum);
        tc_store_some(a->y.data + x * a->y.pitch + c, sum, lanes);
    }
}

void tc_depthwise_row(const tc_depthwise *d, const tc_depthwise_args *args) {
    static void (*const sliding[WIDEST_WINDOW + 1][3])(const tc_depthwise *,
                                                       const tc_depthwise_args *) = {
        [3] = {NULL, row_3_1, row_3_2}, [5] = {NULL, row_5_1, row_5_2}, [7] = {NULL, row_7_1}};
    const int64_t taps = d->window.kernel[1], stride = d->window.stride[1];
    const bool slides = d->window.dilation[1] == 1 && taps <= WIDEST_WINDOW && stride <= 2;
    if (d->group > 1)
        (stride == 1 ? grouped_row_3_1 : grouped_row_3_2)(d, args);
    else if (slides && d->channels < TC_LANES && taps == 3)
        (stride == 1 ? narrow_row_3_1 : narrow_row_3_2)(d, args);
    else if (slides && d->channels >= TC_LANES && sliding[taps][stride])
        sliding[taps][stride](d, args);
    else
        for (int64_t x = 0; x < d->window.output[1]; x++) any_pixel(d, args, x);
}

tc_status tc_prepare_depthwise(tc_setup *setup, const tc_conv_params *params, const tc_shape *x,
                               size_t first_input, tc_depthwise *d) {
    const int64_t blocks = tc_divide_up(x->dims[3], TC_LANES);
    const int64_t group = x->dims[3] / params->groups;
    const int64_t taps = group * params->window.kernel[0] * params->window.kernel[1];
    const bool has_residual = tc_operand(&setup->operands, first_input + TC_IN_RESIDUAL);
    *d = (tc_depthwise){.window = params->window,
                        .height = x->dims[1],
                        .width = x->dims[2],
                        .channels = x->dims[3],
                        .group = group,
                        .finish = tc_split_epilogue(params->epilogue, has_residual, false),
                        .weights = {.format = d,
                                    .task = pack_blocks,
                                    .items = blocks,
                                    .floats = blocks * TC_LANES * taps,
                                    .first_input = first_input}};
    tc_digest key = {0};
    TC_DIGEST_INTEGERS(&key, x->dims[3], taps);
    return tc_prepare_weights(setup, key, &d->weights);
}

static bool groups_can_slide(const tc_shape *w, const tc_window2d *window) {
    return TC_LANES % w->dims[1] == 0 && w->dims[0] >= TC_LANES && window->kernel[1] == 3 &&
           window->stride[1] <= 2 && window->dilation[1] == 1;
}

static bool supports(const tc_device *device, const tc_node *node) {
    const tc_conv_params *params = node->params;
    const tc_shape *w = &node->inputs[TC_IN_W]->tensor.shape;
    return tc_takes_float32(device, node) && params->groups > 1 &&
           w->dims[0] == params->groups * w->dims[1] && w->dims[2] <= TC_DEPTHWISE_MOST_ROWS &&
           (w->dims[1] == 1 || groups_can_slide(w, &params->window));
}

static tc_status prepare(tc_setup *setup) {
    tc_depthwise *d;
    TC_NEW(d, setup->pool, 1);
    setup->state = d;
    return tc_prepare_depthwise(setup, setup->operands.params,
                                &setup->operands.inputs[TC_IN_X]->shape, 0, d);
}

typedef struct job {
    const tc_launch *launch;
    const float *packed;
} job;

static void run_rows(const void *argument, size_t thread TC_UNUSED, int64_t begin, int64_t end) {
    const job *j = argument;
    const tc_operands *o = &j->launch->operands;
    const tc_depthwise *d = j->launch->state;
    const tc_window2d *w = &d->window;
    const tc_rows x = tc_rows_of(o->inputs[TC_IN_X]),
                  residual = tc_any_rows_of(o, TC_IN_RESIDUAL, 0, 0);
    tc_depthwise_args args = {
        .pitch = x.pitch, .packed = j->packed, .bias = tc_floats_of(tc_operand(o, TC_IN_BIAS))};
    for (int64_t row = begin; row < end; row++) {
        const int64_t image = row / w->output[0],
                      top = row % w->output[0] * w->stride[0] - w->pad_begin[0];
        for (int64_t r = 0, y = top; r < w->kernel[0]; r++, y += w->dilation[0])
            args.rows[r] = y >= 0 && y < d->height
                               ? x.data + (image * d->height + y) * d->width * x.pitch
                               : NULL;
        args.y = tc_rows_from(tc_rows_of(o->outputs[0]), row * w->output[1], 0);
        tc_depthwise_row(d, &args);
        tc_finish_rows(&d->finish, args.y, tc_any_rows_from(residual, row * w->output[1], 0),
                       w->output[1], d->channels);
    }
}

static tc_status run(const tc_launch *launch) {
    const tc_depthwise *d = launch->state;
    const job j = {launch, tc_weights_for_run(launch, &d->weights)};
    const double cycles = (double)(d->window.output[1] * d->weights.floats) / TC_LANES +
                          (double)(d->window.output[1] * d->channels) * tc_finish_cost(&d->finish);
    tc_parallel(launch->queue, launch->operands.outputs[0]->shape.dims[0] * d->window.output[0],
                cycles, run_rows, &j);
    return TERCEL_OK;
}

TC_CPU_KERNELS(depthwise, TC_KERNEL(TC_PRIM_Conv, "depthwise",
                                    .flags = TC_PITCHED_INPUTS | TC_PITCHED_OUTPUT |
                                             TC_PACKS_WEIGHTS | TC_SKIPS_PADDING,
                                    .supports = supports, .prepare = prepare, .run = run));
