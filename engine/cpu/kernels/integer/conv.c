/* TC_PRIM_IntegerConv as a matrix product whose rows, the windows, are read where they lie. If the
 * image needs padding, widening or a flip of its signs, it is copied once beforehand.
 *
 *   for each block of pixels and panels    shared among the threads; the windows stay cached
 *     for each panel                       [group of 2 or 4 levels][channel], fed from L2
 *       for each 24 pixels                 their int32 sums stay in L1
 *         the microkernel over the whole depth, then finish.c requantizes them */
#include "engine/cpu/kernels/integer/filters.h"
#include "engine/cpu/kernels/integer/finish.h"
#include "engine/cpu/kernels/product/blocks.h"
#include "engine/cpu/kernels/product/int8.h"

enum { ROWS_AT_ONCE = TC_ROW_MULTIPLE };

typedef struct layer {
    tc_requantizer requantizer;
    const tc_int8_microkernel *microkernel;
    tc_filters filters; /* for their sizes alone */
    tc_window2d window;
    int group_size, step_bytes; /* the latter of a window, for one instruction */
    uint8_t level_offset;
    bool copies;
    int64_t groups, columns; /* the latter for each of the convolution's groups */
    /* The image that the windows are read from, in bytes: */
    int64_t level_bytes, pixel_bytes, row_bytes, image_bytes;
    int64_t runs, run_taps, run_groups, *run_offsets;
    const int32_t *packed;
    tc_blocks blocks;
} layer;

/* ---- Weights --------------------------------------------------------------------------------- */

static int64_t panel_offset(const layer *l, int64_t group, int64_t column) {
    return (group * tc_round_up(l->columns, TC_LANES) + column) * l->runs * l->run_groups;
}

typedef struct packing {
    const layer *layer;
    tc_queue *queue;
    tc_filters filters;
    int32_t *target;
} packing;

static void pack_column(const layer *l, tc_filters f, int64_t output, int64_t width,
                        int32_t *target) {
    const int group_size = l->group_size;
    for (int64_t run = 0; run < l->runs; run++) {
        int32_t *group = target + run * l->run_groups * width;
        int place = 0;
        for (int64_t tap = run * l->run_taps; tap < (run + 1) * l->run_taps; tap++)
            for (int64_t channel = 0; channel < f.channels; channel++) {
                tc_set_weight(group_size, group, place, tc_filter_at(&f, output, channel, tap));
                if (++place < group_size) continue;
                place = 0;
                group += width;
            }
    }
}

static void pack_panels(const void *argument, size_t thread TC_UNUSED, int64_t begin, int64_t end) {
    const packing *p = argument;
    const layer *l = p->layer;
    for (int64_t item = begin, panels = tc_panel_count(l->columns); item < end; item++) {
        const int64_t group = item / panels, first = item % panels * TC_PANEL;
        const int64_t width = tc_panel_width(l->columns - first);
        int32_t *panel = p->target + panel_offset(l, group, first);
        for (int64_t c = first; c < tc_panel_start(item % panels + 1, l->columns); c++)
            pack_column(l, p->filters, group * l->columns + c, width, panel + c - first);
        tc_arrange_int8_panel(l->microkernel, panel, l->runs * l->run_groups, width);
    }
}

static void pack(const void *argument, const tc_filters *filters, int32_t *target) {
    packing p = *(const packing *)argument;
    p.filters = *filters;
    p.target = target;
    tc_parallel(p.queue, p.layer->groups * tc_panel_count(p.layer->columns),
                8.0 * (double)panel_offset(p.layer, 0, TC_PANEL), pack_panels, &p);
}

static tc_status prepare_weights(tc_setup *setup, layer *l) {
    tc_filter_table packed = {.count = panel_offset(l, l->groups, 0),
                              .fill = pack,
                              .argument = &(packing){.layer = l, .queue = setup->queue}};
    TC_DIGEST_INTEGERS(&packed.key, l->microkernel->dot, l->groups, l->run_taps);
    return tc_derive_from_filters(setup, packed, &l->packed);
}

static void find_range(const void *argument TC_UNUSED, const tc_filters *f, int32_t *range) {
    enum { SMALL = -INT16_MIN / 2 / (UINT8_MAX + 1) };
    const int8_t *weights = f->data;
    bool are_small = !f->is_wide;
    for (int64_t i = 0; are_small && i < f->outputs * f->channels * f->taps; i++)
        are_small = weights[i] >= -SMALL && weights[i] <= SMALL;
    *range = are_small ? TC_SMALL_WEIGHTS : f->is_wide ? TC_WIDE_WEIGHTS : TC_BYTE_WEIGHTS;
}

static tc_status choose_microkernel(tc_setup *setup, layer *l) {
    const int32_t *range;
    TC_TRY(
        tc_derive_from_filters(setup, (tc_filter_table){.count = 1, .fill = find_range}, &range));
    l->microkernel = tc_choose_int8_microkernel(setup->queue->device, (tc_weight_range)*range);
    l->group_size = tc_group_size(l->microkernel->dot);
    l->step_bytes = tc_groups_together(l->microkernel->dot) * TC_GROUP_BYTES;
    l->level_offset = tc_level_offset(l->microkernel->dot);
    return TERCEL_OK;
}

/* ---- Planning -------------------------------------------------------------------------------- */

/* A run that is not whole steps is read past its end, which only the copy has room for. */
static bool needs_copy(const layer *l, const tc_tensor *x) {
    for (int axis = 0; axis < 2; axis++)
        if (l->window.pad_begin[axis] ||
            tc_window_reach(&l->window, axis) > x->shape.dims[axis + 1])
            return true;
    return l->group_size != TC_GROUP_BYTES || tc_sign_flip(x->type) != l->level_offset ||
           l->filters.channels % l->step_bytes != 0;
}

static tc_status lay_out_windows(tc_setup *setup, layer *l) {
    const tc_tensor *x = setup->operands.inputs[TC_IN_X];
    const tc_window2d *w = &l->window;
    l->copies = needs_copy(l, x);
    l->level_bytes = TC_GROUP_BYTES / l->group_size;
    l->pixel_bytes = (l->copies ? x->shape.dims[3] : tc_pitch(x)) * l->level_bytes;
    l->row_bytes = (l->copies ? tc_window_reach(w, 1) : x->shape.dims[2]) * l->pixel_bytes;
    l->image_bytes = (l->copies ? tc_window_reach(w, 0) : x->shape.dims[1]) * l->row_bytes;
    if (l->copies)
        setup->workspace_bytes = (size_t)(x->shape.dims[0] * l->image_bytes + l->step_bytes);
    const bool taps_touch = w->dilation[1] * l->pixel_bytes == l->filters.channels * l->level_bytes;
    l->run_taps = taps_touch ? w->kernel[1] : 1;
    l->runs = l->filters.taps / l->run_taps;
    l->run_groups = tc_round_up(l->run_taps * l->filters.channels * l->level_bytes, l->step_bytes) /
                    TC_GROUP_BYTES;
    TC_NEW(l->run_offsets, setup->pool, (size_t)l->runs);
    for (int64_t run = 0, tap = 0; run < l->runs; run++, tap += l->run_taps)
        l->run_offsets[run] = tap / w->kernel[1] * w->dilation[0] * l->row_bytes +
                              tap % w->kernel[1] * w->dilation[1] * l->pixel_bytes;
    return TERCEL_OK;
}

static tc_blocks choose_blocks(const layer *l, const tc_setup *setup) {
    const tc_product_sizes sizes = {.count = l->groups,
                                    .rows = tc_shape_span(&setup->operands.outputs[0]->shape, 0, 3),
                                    .columns = l->columns,
                                    .weight_bytes = panel_offset(l, 1, 0) * TC_GROUP_BYTES,
                                    .depth_bytes = l->window.stride[0] * l->window.stride[1] *
                                                   l->filters.channels * l->level_bytes,
                                    .row_bytes = l->filters.channels + l->columns,
                                    .tile_rows = TC_INT8_ROWS};
    return tc_choose_blocks(&sizes, setup->queue);
}

static tc_status prepare(tc_setup *setup) {
    const tc_operands *o = &setup->operands;
    const tc_integer_conv_params *params = o->params;
    layer *l;
    TC_NEW(l, setup->pool, 1);
    l->filters = tc_filters_of(params, o->inputs[TC_IN_W]);
    l->window = params->conv.window;
    l->groups = params->conv.groups;
    l->columns = l->filters.outputs / l->groups;
    TC_TRY(choose_microkernel(setup, l));
    TC_TRY(lay_out_windows(setup, l));
    l->blocks = choose_blocks(l, setup);
    setup->state = l;
    setup->name = l->microkernel->name;
    TC_TRY(tc_prepare_requantizer(setup, &l->requantizer));
    return prepare_weights(setup, l);
}

/* ---- The copy -------------------------------------------------------------------------------- */

/* `source` NULL gives the level `flip` throughout. */
static void convert_levels(const layer *l, const uint8_t *source, uint8_t flip, uint8_t *target,
                           int64_t count) {
    typedef uint8_t narrow __attribute__((vector_size(TC_VECTOR_BYTES / 2)));
    typedef uint16_t wide __attribute__((vector_size(TC_VECTOR_BYTES)));
    const bool widens = l->level_bytes > 1;
    if (!widens && source && !flip) {
        memcpy(target, source, (size_t)count);
        return;
    }
    int64_t i = 0;
    for (narrow bytes = {0}; i + (int64_t)sizeof bytes <= count; i += sizeof bytes) {
        if (source) memcpy(&bytes, source + i, sizeof bytes);
        const narrow levels = bytes ^ flip;
        const wide widened = __builtin_convertvector(levels, wide);
        if (widens)
            memcpy(target + 2 * i, &widened, sizeof widened);
        else
            memcpy(target + i, &levels, sizeof levels);
    }
    for (; i < count; i++) {
        const uint8_t level = (source ? source[i] : 0) ^ flip;
        if (widens)
            ((uint16_t *)target)[i] = level;
        else
            target[i] = level;
    }
}

/* A product has one long row, so the items are pieces of rows. */
enum { PIECE_PIXELS = 256 };

static void copy_pieces(const void *argument, size_t thread TC_UNUSED, int64_t begin, int64_t end) {
    const tc_launch *launch = argument;
    const layer *l = launch->state;
    const tc_tensor *x = launch->operands.inputs[TC_IN_X];
    const int64_t *size = x->shape.dims, pitch = tc_pitch(x), *pad = l->window.pad_begin;
    const int64_t height = tc_window_reach(&l->window, 0), width = tc_window_reach(&l->window, 1);
    const int64_t pieces = tc_divide_up(width, PIECE_PIXELS);
    const uint8_t zero = (uint8_t)tc_unsigned_zero(&launch->operands);
    for (int64_t item = begin; item < end; item++) {
        const int64_t row = item / pieces, y = row % height - pad[0];
        const int64_t first = item % pieces * PIECE_PIXELS,
                      last = TC_MIN(first + PIECE_PIXELS, width);
        for (int64_t at = first, count; at < last; at += count) {
            const int64_t column = at - pad[1];
            const bool inside = y >= 0 && y < size[1] && column >= 0 && column < size[2];
            const int64_t pixel = (row / height * size[1] + y) * size[2] + column;
            const int64_t stretch = inside       ? (pitch == size[3] ? size[2] - column : 1)
                                    : column < 0 ? -column
                                                 : width;
            count = TC_MIN(stretch, last - at);
            convert_levels(l, inside ? (const uint8_t *)x->data + pixel * pitch : NULL,
                           (inside ? tc_sign_flip(x->type) : zero) ^ l->level_offset,
                           (uint8_t *)launch->workspace + row * l->row_bytes + at * l->pixel_bytes,
                           count * size[3]);
        }
    }
}

/* ---- The product ----------------------------------------------------------------------------- */

static void find_windows(const layer *l, const uint8_t *images, int64_t row, int64_t rows,
                         const uint8_t **windows) {
    const tc_window2d *w = &l->window;
    int64_t x = row % w->output[1], y = row / w->output[1] % w->output[0];
    int64_t image = row / w->output[1] / w->output[0];
    const int64_t step = w->stride[1] * l->pixel_bytes;
    for (int64_t i = 0; i < rows; x = 0) {
        const uint8_t *line = images + image * l->image_bytes + y * w->stride[0] * l->row_bytes;
        for (const int64_t end = TC_MIN(rows, i + w->output[1] - x); i < end; i++, x++)
            windows[i] = line + x * step;
        if (++y == w->output[0]) y = 0, image++;
    }
    windows[rows] = images;
}

/* `tile` has the block's rows and the panel's columns. */
static void multiply_panel(const tc_launch *launch, const uint8_t *const *windows,
                           const int32_t *weights, tc_sum_tile tile) {
    const layer *l = launch->state;
    _Alignas(TC_ALIGNMENT) int32_t sums[ROWS_AT_ONCE * TC_VECTOR_BYTES], start[TC_WIDEST_PANEL];
    const int32_t *next = weights + panel_offset(l, 0, tc_round_up(tile.columns, TC_LANES));
    tc_panel_product product = {.run_offsets = l->run_offsets,
                                .runs = l->runs,
                                .run_groups = l->run_groups,
                                .panel = weights,
                                .start = start,
                                .ahead = (const char *)next,
                                .ahead_end = (const char *)(next + (next - weights)),
                                .sums = tile.sums = sums};
    const int32_t zero = tc_unsigned_zero(&launch->operands) - l->level_offset;
    for (int64_t c = 0; c < tile.columns; c += TC_LANES)
        tc_store_integers(start + c, tc_first_sums(&l->requantizer, tile.channel + c, zero));
    for (int64_t done = 0, rows = tile.rows; done < rows;
         done += tile.rows, tile.pixel += tile.rows) {
        tile.rows = product.rows = TC_MIN(ROWS_AT_ONCE, rows - done);
        product.windows = windows + done;
        l->microkernel->multiply[(tile.columns - 1) / TC_LANES](&product);
        tc_finish_sums(&l->requantizer, &launch->operands, &tile);
    }
}

static void multiply_blocks(const void *argument, size_t thread TC_UNUSED, int64_t begin,
                            int64_t end) {
    const tc_launch *launch = argument;
    const layer *l = launch->state;
    const uint8_t *images = l->copies ? launch->workspace : launch->operands.inputs[TC_IN_X]->data;
    const int64_t live_rows = tc_shape_span(&launch->operands.outputs[0]->shape, 0, 3);
    const uint8_t *windows[TC_MOST_BLOCK_ROWS + 1];
    for (int64_t item = begin; item < end; item++) {
        const tc_block b = tc_block_at(&l->blocks, l->columns, item);
        const int64_t rows = TC_MIN(l->blocks.rows, live_rows - b.row);
        if (rows <= 0) continue;
        find_windows(l, images + b.product * l->filters.channels * l->level_bytes, b.row, rows,
                     windows);
        for (int64_t panel = b.first_panel; panel < b.end_panel; panel++) {
            const int64_t column = panel * TC_PANEL;
            const tc_sum_tile tile = {.pixel = b.row,
                                      .rows = rows,
                                      .channel = b.product * l->columns + column,
                                      .columns = tc_panel_start(panel + 1, l->columns) - column};
            multiply_panel(launch, windows, l->packed + panel_offset(l, b.product, column), tile);
        }
    }
}

static tc_status run(const tc_launch *launch) {
    const layer *l = launch->state;
    const int64_t width = tc_window_reach(&l->window, 1);
    const int64_t rows =
        launch->operands.outputs[0]->shape.dims[0] * tc_window_reach(&l->window, 0);
    if (l->copies)
        tc_parallel(launch->queue, rows * tc_divide_up(width, PIECE_PIXELS),
                    (double)(TC_MIN(width, PIECE_PIXELS) * l->pixel_bytes) / 16, copy_pieces,
                    launch);
    const double vectors =
        (double)(l->blocks.rows * tc_divide_up(l->columns, TC_LANES)) / (double)l->blocks.across;
    tc_parallel(launch->queue, l->groups * l->blocks.down * l->blocks.across,
                vectors * (4 + (double)(l->runs * l->run_groups) / 2), multiply_blocks, launch);
    return TERCEL_OK;
}

TC_CPU_KERNELS(integer_conv, TC_KERNEL(TC_PRIM_IntegerConv, "int8",
                                       .flags = TC_PITCHED_INPUTS | TC_PITCHED_OUTPUT |
                                                TC_PACKS_WEIGHTS | TC_SKIPS_PADDING,
                                       .prepare = prepare, .run = run));
