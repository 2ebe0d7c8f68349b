/* The windows of a convolution as the rows of a matrix product. They are gathered a cache-sized
 * block at a time, or read where they lie. */
#include "engine/cpu/kernels/conv.h"

/* These two may write a vector past the end, into the next run or the pitch's slack. */
TC_INLINE void copy_floats(float *target, const float *source, int64_t count) {
    if (count >= TC_LANES)
        tc_copy_floats(target, source, count);
    else
        tc_store(target, tc_load_some(source, count));
}

TC_INLINE void clear_floats(float *target, int64_t count) {
    for (int64_t i = 0; i < count; i += TC_LANES) tc_store(target + i, tc_splat(0));
}

/* The same run of each of some neighbouring windows: floats that lie side by side in one row of
 * the image. Places count floats from the start of that row. */
typedef struct runs {
    const float *row; /* NULL outside the image */
    int64_t row_floats, first, step, length;
} runs;

static void gather_runs(runs r, int64_t count, tc_rows target) {
    for (int64_t at = r.first; count > 0; count--, at += r.step, target.data += target.pitch) {
        if (r.row && at >= 0 && at + r.length <= r.row_floats) {
            copy_floats(target.data, r.row + at, r.length);
            continue;
        }
        const int64_t begin = TC_MAX(-at, 0), end = TC_MIN(r.row_floats - at, r.length);
        clear_floats(target.data, r.length);
        if (r.row && begin < end)
            tc_copy_floats(target.data + begin, r.row + at + begin, end - begin);
    }
}

/* Windows of one row of output. In a dense image a run is a row of the window, and otherwise a
 * tap. */
static void gather_line(const tc_conv *c, tc_rows image, int64_t y, int64_t x, int64_t count,
                        int64_t k, int64_t depth, tc_rows target) {
    const tc_window2d *w = &c->window;
    const int64_t taps = image.pitch == c->channels && w->dilation[1] == 1 ? w->kernel[1] : 1;
    const int64_t length = taps * c->channels, first_tap = k / length * taps;
    int64_t down = first_tap / w->kernel[1], across = first_tap % w->kernel[1];
    for (int64_t skipped = k % length, done = 0; done < depth; skipped = 0) {
        const int64_t row = y * w->stride[0] - w->pad_begin[0] + down * w->dilation[0],
                      column = x * w->stride[1] - w->pad_begin[1] + across * w->dilation[1];
        const runs r = {
            .row = row >= 0 && row < c->height ? image.data + row * c->width * image.pitch : NULL,
            .row_floats = c->width * image.pitch,
            .first = column * image.pitch + skipped,
            .step = w->stride[1] * image.pitch,
            .length = TC_MIN(length - skipped, depth - done)};
        gather_runs(r, count, tc_rows_from(target, 0, done));
        done += r.length;
        across += taps;
        if (across == w->kernel[1]) across = 0, down++;
    }
}

static void gather_windows(const tc_factors *f, int64_t row, int64_t rows, int64_t k, int64_t depth,
                           tc_rows target) {
    const tc_conv *c = f->source;
    const int64_t height = c->window.output[0], width = c->window.output[1];
    for (int64_t done = 0, line = row / width, x = row % width, count; done < rows;
         done += count, line++, x = 0) {
        count = TC_MIN(width - x, rows - done);
        gather_line(c, tc_rows_from(f->a, line / height * c->height * c->width, 0), line % height,
                    x, count, k, depth, tc_rows_from(target, done, 0));
    }
}

/* A block of the depth is in one piece if its taps are neighbours, and all inside the image. */
static void locate_windows(const tc_factors *f, int64_t row, int64_t rows, int64_t k, int64_t depth,
                           const float **places) {
    const tc_conv *c = f->source;
    const tc_window2d *w = &c->window;
    const int64_t tap = k / c->channels, more_taps = (k + depth - 1) / c->channels - tap;
    const int64_t down = tap / w->kernel[1], across = tap % w->kernel[1];
    const bool is_run = across + more_taps < w->kernel[1] &&
                        (more_taps == 0 || (f->a.pitch == c->channels && w->dilation[1] == 1));
    int64_t x = row % w->output[1], y = row / w->output[1] % w->output[0],
            image = row / w->output[1] / w->output[0];
    for (int64_t r = 0; r < rows; r++) {
        const int64_t top = y * w->stride[0] - w->pad_begin[0] + down * w->dilation[0],
                      left = x * w->stride[1] - w->pad_begin[1] + across * w->dilation[1];
        const bool is_inside =
            is_run && top >= 0 && top < c->height && left >= 0 && left + more_taps < c->width;
        places[r] = is_inside ? tc_rows_from(f->a, (image * c->height + top) * c->width + left,
                                             k % c->channels)
                                    .data
                              : NULL;
        if (++x < w->output[1]) continue;
        x = 0;
        if (++y == w->output[0]) y = 0, image++;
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

/* Short lines would be mostly partial tiles, and edges if they have those. */
static bool reads_in_place(const tc_window2d *w, const tc_shape *x, int64_t depth) {
    const int64_t least_line = (tc_overhangs(w, x) ? 4 : 2) * TC_TILE_ROWS;
    return w->dilation[1] == 1 && depth <= TC_MOST_DEPTH && w->output[1] >= least_line;
}

tc_conv tc_describe_conv(const tc_conv_params *params, const tc_shape *x, const tc_shape *w,
                         bool has_residual) {
    const tc_window2d *window = &params->window;
    const int64_t channels = w->dims[1], taps = w->dims[2] * w->dims[3],
                  columns = w->dims[0] / params->groups;
    const bool pointwise = tc_is_pointwise(window);
    const tc_product product = {
        .count = params->groups,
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
        .has_runs = !pointwise && reads_in_place(window, x, taps * channels),
        .run = pointwise
                   ? 0
                   : channels * (window->dilation[1] == 1 && params->groups == 1 ? w->dims[3] : 1),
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
    const tc_window2d *w = &conv->window;
    const int64_t step = TC_MIN(w->stride[0], conv->height) * TC_MIN(w->stride[1], conv->width);
    return (tc_factors){.a = x,
                        .upcoming = tc_upcoming(p, x, step, p->gathers ? w->output[1] : 0),
                        .gather = p->gathers ? gather_windows : NULL,
                        .locate = p->packing.depth_block <= p->run ? locate_windows : NULL,
                        .in_place = has_runs ? read_windows_in_place : NULL,
                        .source = conv};
}
