/* A depthwise TC_PRIM_IntegerConv. Each row of the image is first spread out, so that a channel's
 * lane holds its level and those of the next taps to the right. One dot product then does two or
 * four taps, and with quads a 3x3 window takes three.
 *
 *   for each band of rows and block of channels    shared among the threads
 *     for each output row                          spreads the input rows that the thread lacks
 *       for each 32 pixels                         their int32 sums stay in L1 until requantized
 *         for each vector of channels and 4 pixels
 *           for each group of taps: sum[pixel] += dot(spread[pixel], filter[group]) */
#include "engine/cpu/kernels/integer/filters.h"
#include "engine/cpu/kernels/integer/finish.h"
#include "engine/cpu/kernels/product/packing.h"
#include "engine/cpu/kernels/workspace.h"

enum { MOST_SIDE = 16, TOGETHER = 4, PIXELS_AT_ONCE = 32, BAND_ROWS = 16 };

#if defined(TC_NEON)
#define QUADS TC_SIGNED_QUADS
#define NAME_WITH_QUADS "int8_dotprod_depthwise"
#else
#define QUADS TC_VNNI_QUADS
#define NAME_WITH_QUADS "int8_vnni_depthwise"
#endif

typedef struct layer {
    tc_requantizer requantizer;
    tc_window2d window;
    tc_dot_kind dot;
    int group_size;
    int64_t channels, blocks; /* of TC_PANEL channels */
    int64_t row_groups;       /* that a row of the kernel takes */
    int64_t span, width;      /* of the spread rows that a window covers */
    int64_t band_rows, bands;
    const int32_t *weights; /* for each vector of channels, the kernel's groups in order */
} layer;

static bool supports(const tc_device *device TC_UNUSED, const tc_node *node) {
    const tc_conv_params *conv = &((const tc_integer_conv_params *)node->params)->conv;
    const tc_window2d *w = &conv->window;
    return conv->groups > 1 && conv->groups == tc_shape_last(&node->inputs[0]->tensor.shape) &&
           conv->groups == tc_shape_last(&node->outputs[0]->tensor.shape) &&
           w->kernel[0] <= MOST_SIDE && w->dilation[0] <= MOST_SIDE && w->dilation[1] <= MOST_SIDE;
}

static void pack(const void *argument, const tc_filters *f, int32_t *packed) {
    const layer *l = argument;
    const int64_t across = l->window.kernel[1], groups = l->window.kernel[0] * l->row_groups;
    for (int64_t c = 0; c < l->channels; c++)
        for (int64_t tap = 0; tap < f->taps; tap++) {
            const int64_t group = tap / across * l->row_groups + tap % across / l->group_size;
            int32_t *lane = packed + (c / TC_LANES * groups + group) * TC_LANES + c % TC_LANES;
            tc_set_weight(l->group_size, lane, tap % across % l->group_size,
                          tc_filter_at(f, c, 0, tap));
        }
}

static tc_status prepare_weights(tc_setup *setup, layer *l) {
    const int64_t groups = l->window.kernel[0] * l->row_groups;
    tc_filter_table packed = {
        .count = tc_round_up(l->channels, TC_LANES) * groups, .fill = pack, .argument = l};
    TC_DIGEST_INTEGERS(&packed.key, l->group_size);
    return tc_derive_from_filters(setup, packed, &l->weights);
}

static int64_t row_lanes(const layer *l) {
    return l->width * TC_MIN(tc_round_up(l->channels, TC_LANES), TC_PANEL);
}

static int64_t thread_lanes(const layer *l) {
    return l->span * row_lanes(l);
}

static tc_status prepare(tc_setup *setup) {
    const tc_integer_conv_params *params = setup->operands.params;
    const tc_shape *y = &setup->operands.outputs[0]->shape;
    const tc_window2d *w = &params->conv.window;
    const int64_t threads = (int64_t)tc_cpu_threads(setup->queue);
    layer *l;
    TC_NEW(l, setup->pool, 1);
    l->window = *w;
    const bool has_bytes = setup->operands.inputs[TC_IN_W]->type == TERCEL_INT8;
    l->dot = has_bytes && tc_cpu_uses_dot_products(setup->queue->device) ? QUADS : TC_PAIRS;
    l->group_size = tc_group_size(l->dot);
    l->channels = y->dims[3];
    l->blocks = tc_divide_up(l->channels, TC_PANEL);
    l->row_groups = tc_divide_up(w->kernel[1], l->group_size);
    l->span = (w->kernel[0] - 1) * w->dilation[0] + 1;
    l->width = tc_window_reach(w, 1);
    l->bands = TC_MAX(y->dims[1] / BAND_ROWS, tc_divide_up(threads, y->dims[0] * l->blocks));
    l->band_rows = tc_divide_up(y->dims[1], l->bands);
    l->bands = tc_divide_up(y->dims[1], l->band_rows);
    setup->state = l;
    setup->name = l->dot == QUADS ? NAME_WITH_QUADS : "int8_depthwise";
    tc_add_scratch(setup, thread_lanes(l));
    TC_TRY(tc_prepare_requantizer(setup, &l->requantizer));
    return prepare_weights(setup, l);
}

/* One vector of channels of a row of the image. */
typedef struct source_row {
    const uint8_t *levels;
    int64_t pitch, first, end; /* the padded positions that lie in the image */
    int32_t flip, zero;
} source_row;

/* From right to left, each level pushes the farthest one out of its lane. */
TC_INLINE void spread(tc_dot_kind dot, const layer *l, source_row row, int64_t lanes,
                      int32_t *target) {
    const int bits = 32 / tc_group_size(dot);
    const int64_t step = l->window.dilation[1];
    for (int64_t phase = 0; phase < step; phase++) {
        tc_uvec group = {0};
        int64_t x = l->width - 1 - phase;
        for (; x >= 0; x -= step) {
            const tc_ivec level =
                x >= row.first && x < row.end
                    ? tc_load_levels(row.levels + (x - row.first) * row.pitch, lanes) ^ row.flip
                    : row.zero + (tc_ivec){0};
            group = group << bits | (tc_uvec)level;
            tc_store_integers(target + x * TC_LANES, (tc_ivec)group);
        }
    }
}

/* `count` pixels of one vector of channels. `at` is where the first window starts in each row. */
TC_INLINE void convolve(tc_dot_kind dot, int count, const layer *l, int32_t *const *rows,
                        int64_t at, const int32_t *weights, tc_ivec start, int32_t *sums,
                        int64_t pitch) {
    const int64_t stride = l->window.stride[1] * TC_LANES,
                  step = tc_group_size(dot) * l->window.dilation[1] * TC_LANES;
    tc_ivec sum[TOGETHER];
    TC_FOR (i, count) sum[i] = start;
    for (int64_t k = 0; k < l->window.kernel[0]; k++)
        for (int64_t g = 0; g < l->row_groups; g++, weights += TC_LANES) {
            const int32_t *groups = rows[k] + at + g * step;
            const tc_ivec w = tc_load_integers(weights);
            TC_FOR (i, count)
                sum[i] = tc_dot(dot, sum[i], tc_load_integers(groups + i * stride), w);
        }
    TC_FOR (i, count) tc_store_integers(sums + i * pitch, sum[i]);
}

/* Some rows of one image, in one block of channels. */
typedef struct band {
    const tc_launch *launch;
    int64_t image, channel, columns;
    int32_t zero;
    int32_t *spread;                     /* `span` slots, each a row for each vector */
    int64_t held[MOST_SIDE * MOST_SIDE]; /* the padded row in each slot */
} band;

TC_INLINE int32_t *spread_row(tc_dot_kind dot, const layer *l, band *b, int64_t padded) {
    const tc_tensor *x = b->launch->operands.inputs[TC_IN_X];
    const int64_t slot = padded % l->span, y = padded - l->window.pad_begin[0],
                  *size = x->shape.dims;
    int32_t *target = b->spread + slot * row_lanes(l);
    if (b->held[slot] == padded) return target;
    b->held[slot] = padded;
    source_row row = {x->data, tc_pitch(x), .flip = tc_sign_flip(x->type) ^ tc_level_offset(dot),
                      .zero = b->zero ^ tc_level_offset(dot)};
    if (y >= 0 && y < size[1]) {
        row.levels += (b->image * size[1] + y) * size[2] * row.pitch + b->channel;
        row.first = l->window.pad_begin[1];
        row.end = row.first + size[2];
    }
    for (int64_t c = 0; c < b->columns; c += TC_LANES, row.levels += TC_LANES) {
        if (b->columns - c >= TC_LANES)
            spread(dot, l, row, TC_LANES, target + c * l->width);
        else
            spread(dot, l, row, b->columns - c, target + c * l->width);
    }
    return target;
}

TC_INLINE void convolve_row(tc_dot_kind dot, const layer *l, band *b, int64_t y) {
    const tc_window2d *w = &l->window;
    _Alignas(TC_ALIGNMENT) int32_t sums[PIXELS_AT_ONCE * TC_PANEL];
    const int64_t pitch = tc_sum_pitch(b->columns);
    int32_t *rows[MOST_SIDE];
    for (int64_t k = 0; k < w->kernel[0]; k++)
        rows[k] = spread_row(dot, l, b, y * w->stride[0] + k * w->dilation[0]);
    for (int64_t x = 0; x < w->output[1]; x += PIXELS_AT_ONCE) {
        const tc_sum_tile tile = {.sums = sums,
                                  .pixel = (b->image * w->output[0] + y) * w->output[1] + x,
                                  .rows = TC_MIN(PIXELS_AT_ONCE, w->output[1] - x),
                                  .channel = b->channel,
                                  .columns = b->columns};
        for (int64_t c = 0; c < b->columns; c += TC_LANES) {
            const int32_t *weights = l->weights + (b->channel + c) * w->kernel[0] * l->row_groups;
            const tc_ivec start =
                tc_first_sums(&l->requantizer, b->channel + c, b->zero - tc_level_offset(dot));
            for (int64_t i = 0, count; i < tile.rows; i += count) {
                const int64_t at = c * l->width + (x + i) * w->stride[1] * TC_LANES;
                int32_t *target = sums + i * pitch + c;
                count = tile.rows - i >= TOGETHER ? TOGETHER : 1;
                if (count == TOGETHER)
                    convolve(dot, TOGETHER, l, rows, at, weights, start, target, pitch);
                else
                    convolve(dot, 1, l, rows, at, weights, start, target, pitch);
            }
        }
        tc_finish_sums(&l->requantizer, &b->launch->operands, &tile);
    }
}

static void convolve_bands(const void *argument, size_t thread, int64_t begin, int64_t end) {
    const tc_launch *launch = argument;
    const layer l = *(const layer *)launch->state;
    band b = {launch, .zero = tc_unsigned_zero(&launch->operands),
              .spread = (int32_t *)tc_scratch_at(launch, thread, 0)};
    for (int64_t item = begin; item < end; item++) {
        const int64_t first = item / l.blocks % l.bands * l.band_rows;
        b.image = item / l.blocks / l.bands;
        b.channel = item % l.blocks * TC_PANEL;
        b.columns = TC_MIN(l.channels - b.channel, TC_PANEL);
        for (int64_t slot = 0; slot < l.span; slot++) b.held[slot] = -1;
        for (int64_t y = first; y < TC_MIN(first + l.band_rows, l.window.output[0]); y++) {
            if (l.dot == QUADS)
                convolve_row(QUADS, &l, &b, y);
            else
                convolve_row(TC_PAIRS, &l, &b, y);
        }
    }
}

static tc_status run(const tc_launch *launch) {
    const layer *l = launch->state;
    const int64_t vectors = l->band_rows * l->window.output[1] * TC_PANEL / TC_LANES;
    tc_parallel(launch->queue, launch->operands.outputs[0]->shape.dims[0] * l->bands * l->blocks,
                (double)(vectors * (6 + l->window.kernel[0] * l->row_groups)), convolve_bands,
                launch);
    return TERCEL_OK;
}

TC_CPU_KERNELS(integer_depthwise, TC_KERNEL(TC_PRIM_IntegerConv, "int8_depthwise",
                                            .flags = TC_PITCHED_INPUTS | TC_PITCHED_OUTPUT |
                                                     TC_PACKS_WEIGHTS | TC_SKIPS_PADDING,
                                            .supports = supports, .prepare = prepare, .run = run));
