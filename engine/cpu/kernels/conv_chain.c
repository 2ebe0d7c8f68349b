/* TC_PRIM_ConvChain: a depthwise layer with the dense layers before and after it. The tensors
 * between them never leave the cache.
 *
 *   for each band of output rows, about 48 pixels    each thread moves down its own rows
 *     the layer before -> ring[row][x][channel]      only the rows that the ring lacks
 *     for each row: depthwise, ring -> band[pixel][channel]
 *     the layer after: band -> the NHWC output */
#include "engine/cpu/kernels/conv.h"
#include "engine/cpu/kernels/depthwise.h"

enum { PIXELS_IN_A_BAND = 48 };

typedef struct chain {
    bool has_before, has_after;
    tc_conv before, after;
    tc_depthwise depthwise;
    int64_t band_rows, ring_rows;
    int64_t ring_floats, thread_floats; /* a thread has its progress, its ring and its band */
    size_t buffers;
    double row_cycles;
} chain;

/* The rows of input to the depthwise layer that a thread's ring holds, counted over all images. */
typedef struct progress {
    _Alignas(TC_ALIGNMENT) int64_t begin;
    int64_t end;
} progress;

typedef struct worker {
    const tc_launch *launch;
    const chain *chain;
    size_t thread;
    progress *held;
    float *ring, *band;
} worker;

static const float *bias_of(const tc_operands *o, const tc_packed *layer) {
    return tc_floats_of(tc_operand(o, layer->first_input + TC_IN_BIAS));
}

static tc_status prepare_dense(tc_setup *setup, int layer, tc_shape *shape, tc_conv *conv) {
    const tc_operands *o = &setup->operands;
    const tc_conv_params *params = &((const tc_chain_params *)o->params)->layers[layer];
    const size_t first = (size_t)layer * TC_LINEAR_INPUTS;
    *conv = tc_describe_conv(params, shape, &o->inputs[first + TC_IN_W]->shape,
                             tc_operand(o, first + TC_IN_RESIDUAL));
    conv->product.weights.first_input = first;
    *shape = TC_SHAPE(shape->dims[0], params->window.output[0], params->window.output[1],
                      conv->product.columns);
    return tc_prepare_product(setup, &conv->product);
}

static void size_buffers(chain *c) {
    const tc_depthwise *d = &c->depthwise;
    const tc_window2d *w = &d->window;
    c->band_rows = tc_divide_up(PIXELS_IN_A_BAND, w->output[1]);
    c->ring_rows = (c->band_rows - 1) * w->stride[0] + w->kernel[0];
    c->ring_floats = c->has_before ? tc_round_up(c->ring_rows * d->width * d->channels, 16) : 0;
    c->thread_floats =
        (int64_t)(sizeof(progress) / sizeof(float)) + c->ring_floats +
        (c->has_after ? tc_round_up(c->band_rows * w->output[1] * d->channels, 16) : 0);
    c->row_cycles = (double)(w->output[1] * (d->weights.floats + c->after.product.weights.floats) +
                             w->stride[0] * d->width * c->before.product.weights.floats) /
                    TC_LANES;
}

static tc_status prepare(tc_setup *setup) {
    const tc_chain_params *params = setup->operands.params;
    const int middle = params->depthwise;
    chain *c;
    TC_NEW(c, setup->pool, 1);
    c->has_before = middle > 0;
    c->has_after = middle + 1 < params->count;
    tc_shape shape = setup->operands.inputs[TC_IN_X]->shape;
    if (c->has_before) TC_TRY(prepare_dense(setup, 0, &shape, &c->before));
    TC_TRY(tc_prepare_depthwise(setup, &params->layers[middle], &shape,
                                (size_t)middle * TC_LINEAR_INPUTS, &c->depthwise));
    shape.dims[1] = c->depthwise.window.output[0];
    shape.dims[2] = c->depthwise.window.output[1];
    if (c->has_after) TC_TRY(prepare_dense(setup, middle + 1, &shape, &c->after));
    size_buffers(c);
    c->buffers = tc_add_scratch(setup, c->thread_floats);
    setup->state = c;
    const char *kind = !c->has_before ? "depthwise+pointwise"
                       : c->has_after ? "conv+depthwise+pointwise"
                                      : "conv+depthwise";
    const bool names_first = !c->has_after || c->before.product.converted;
    return tc_name_step(setup, kind, (names_first ? c->before : c->after).product.microkernel);
}

static worker worker_for(const tc_launch *launch, size_t thread) {
    const chain *c = launch->state;
    progress *held = (progress *)tc_scratch_at(launch, thread, c->buffers);
    float *ring = (float *)(held + 1);
    return (worker){.launch = launch,
                    .chain = c,
                    .thread = thread,
                    .held = held,
                    .ring = ring,
                    .band = ring + c->ring_floats};
}

static void multiply(const worker *w, const tc_conv *conv, tc_factors f, int64_t row,
                     int64_t rows) {
    const tc_product *p = &conv->product;
    float *buffer = tc_product_buffer(w->launch, p, w->thread);
    f.weights = tc_matrix_of(p, p->weights.shared, 0);
    f.bias = bias_of(&w->launch->operands, &p->weights);
    f.first_y_row = row;
    for (int64_t done = 0; done < rows; done += p->blocks.rows)
        tc_product_block(p, &f, row + done, TC_MIN(p->blocks.rows, rows - done), 0,
                         tc_panel_count(p->columns), buffer);
}

static tc_rows input_row(const worker *w, int64_t row) {
    const tc_depthwise *d = &w->chain->depthwise;
    if (!w->chain->has_before)
        return tc_rows_from(tc_rows_of(w->launch->operands.inputs[TC_IN_X]), row * d->width, 0);
    return (tc_rows){w->ring + row % w->chain->ring_rows * d->width * d->channels, d->channels};
}

static void fill_ring(const worker *w, int64_t begin, int64_t end) {
    const chain *c = w->chain;
    const int64_t width = c->depthwise.width;
    tc_factors f = tc_conv_factors(&c->before, tc_rows_of(w->launch->operands.inputs[TC_IN_X]));
    f.is_cached = true;
    int64_t row = begin >= w->held->begin && begin <= w->held->end ? w->held->end : begin;
    for (int64_t count; row < end; row += count) {
        count = TC_MIN(end - row, c->ring_rows - row % c->ring_rows);
        f.y = input_row(w, row);
        multiply(w, &c->before, f, row * width, count * width);
    }
    *w->held = (progress){begin, row};
}

/* Rows of one image. */
static void run_band(const worker *w, int64_t first, int64_t count) {
    const chain *c = w->chain;
    const tc_operands *o = &w->launch->operands;
    const tc_depthwise *d = &c->depthwise;
    const tc_window2d *window = &d->window;
    const int64_t width = window->output[1], image_top = first / window->output[0] * d->height;
    const int64_t top = first % window->output[0] * window->stride[0] - window->pad_begin[0];
    const int64_t bottom = top + (count - 1) * window->stride[0] + window->kernel[0];
    if (c->has_before)
        fill_ring(w, image_top + TC_MAX(top, 0), image_top + TC_MIN(bottom, d->height));

    const size_t last = (c->has_after ? &c->after.product.weights : &d->weights)->first_input;
    const tc_rows y = tc_rows_from(tc_rows_of(o->outputs[0]), first * width, 0);
    const tc_rows residual = tc_any_rows_of(o, last + TC_IN_RESIDUAL, first * width, 0);
    const tc_rows band = c->has_after ? (tc_rows){w->band, d->channels} : y;
    tc_depthwise_args args = {.pitch = input_row(w, 0).pitch,
                              .packed = d->weights.shared,
                              .bias = bias_of(o, &d->weights)};
    for (int64_t i = 0; i < count; i++) {
        for (int64_t r = 0, at = top + i * window->stride[0]; r < window->kernel[0]; r++, at++)
            args.rows[r] = at >= 0 && at < d->height ? input_row(w, image_top + at).data : NULL;
        args.y = tc_rows_from(band, i * width, 0);
        tc_depthwise_row(d, &args);
    }
    tc_finish_rows(&d->finish, band, residual, count * width, d->channels);
    if (c->has_after)
        multiply(w, &c->after, (tc_factors){band, .y = y, .residual = residual}, 0, count * width);
}

static void run_rows(const void *argument, size_t thread, int64_t begin, int64_t end) {
    const worker w = worker_for(argument, thread);
    const int64_t height = w.chain->depthwise.window.output[0];
    for (int64_t row = begin, count; row < end; row += count) {
        count = TC_MIN(w.chain->band_rows, TC_MIN(end - row, height - row % height));
        run_band(&w, row, count);
    }
}

static tc_status run(const tc_launch *launch) {
    for (size_t thread = 0; thread < tc_cpu_threads(launch->queue); thread++)
        *worker_for(launch, thread).held = (progress){0};
    tc_parallel(launch->queue, tc_shape_span(&launch->operands.outputs[0]->shape, 0, 2),
                ((const chain *)launch->state)->row_cycles, run_rows, launch);
    return TERCEL_OK;
}

TC_CPU_KERNELS(conv_chain, TC_KERNEL(TC_PRIM_ConvChain, "conv_chain",
                                     .flags = TC_PITCHED_INPUTS | TC_PITCHED_OUTPUT |
                                              TC_PACKS_WEIGHTS | TC_SKIPS_PADDING,
                                     .prepare = prepare, .run = run));
