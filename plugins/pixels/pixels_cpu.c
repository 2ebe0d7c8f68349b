/* TC_PRIM_Pixels on the CPU.
 *
 *   for each row of the result                 threads share the rows of all frames
 *     for each row of the frame that it blends, unless its weight is 0
 *       resize that row across                 the last few are kept, as neighbours share them
 *       add it to the sums                     in blocks, which the compiler makes vectors of
 *     normalize the sums, and pad both ends */
#include "engine/cpu/cpu.h"
#include "engine/cpu/kernels/vector.h"
#include "plugins/pixels/problem.h"

enum {
    BLOCK = 48, /* samples: whole pixels, and whole vectors of any width */
    KEPT_ROWS = 8
};

typedef struct tap {
    int32_t position, weight;
} tap;

/* One thread's work on one frame. */
typedef struct worker {
    const tc_pixels_problem *p;
    tc_pixel_source source;
    int64_t row_length; /* of the arrays of samples, in whole blocks */
    int32_t *sums, *rows, row_numbers[KEPT_ROWS];
    int32_t *tap_counts; /* for each resized column */
    tap *taps;
    float mean[BLOCK], std[BLOCK];
} worker;

static int64_t row_length(const tc_pixels_problem *p) {
    return tc_round_up(3 * p->width, BLOCK);
}

/* Pillow's filter reads each pixel of a row twice at most, or two for each column. */
static int64_t worker_bytes(const tc_pixels_problem *p) {
    const int64_t taps =
        3 * p->width + (p->params.filter == TC_FILTER_PILLOW ? 2 * TC_LONGEST_FRAME_SIDE : 0);
    const int64_t numbers = (KEPT_ROWS + 1) * row_length(p) + p->width + 2 * taps;
    return tc_round_up(numbers * (int64_t)sizeof(int32_t), TC_ALIGNMENT);
}

static void start_worker(worker *w, const tc_pixels_problem *p, void *workspace) {
    *w = (worker){.p = p, .row_length = row_length(p), .sums = workspace};
    w->rows = w->sums + w->row_length;
    w->tap_counts = w->rows + KEPT_ROWS * w->row_length;
    w->taps = (tap *)(w->tap_counts + p->width);
    for (int i = 0; i < BLOCK; i++) {
        w->mean[i] = p->params.mean[i % 3];
        w->std[i] = p->params.std[i % 3];
    }
}

static void start_frame(worker *w, int64_t frame) {
    const tc_filter filter = w->p->params.filter;
    w->source = w->p->sources[frame];
    const tc_pixel_axis axis = w->source.axes[TC_X];
    tap *next = w->taps;
    for (int32_t x = 0; x < axis.resized; x++) {
        const tc_taps taps = tc_find_taps(filter, axis, x);
        w->tap_counts[x] = taps.count;
        for (int32_t k = 0; k < taps.count; k++)
            *next++ = (tap){tc_tap_position(axis, &taps, k), tc_tap_weight(filter, &taps, k)};
    }
    for (int i = 0; i < KEPT_ROWS; i++) w->row_numbers[i] = -1;
}

TC_INLINE void resize_row(const worker *w, tc_filter filter, bool is_nv12, int32_t y,
                          int32_t *restrict row) {
    const tc_pixel_source source = w->source;
    const tap *t = w->taps;
    for (int32_t x = 0; x < source.axes[TC_X].resized; x++) {
        int32_t sums[3] = {0}, pixel[3];
        const int32_t count = filter == TC_FILTER_PILLOW ? w->tap_counts[x] : 2;
        _Pragma("GCC unroll 2") for (int32_t k = 0; k < count; k++, t++) {
            tc_read_pixel(&source, is_nv12, t->position, y, pixel);
            TC_FOR (c, 3) sums[c] += t->weight * pixel[c];
        }
        TC_FOR (c, 3) *row++ = tc_end_row(filter, sums[c]);
    }
}

TC_INLINE const int32_t *resized_row(worker *w, tc_filter filter, int32_t y) {
    const int slot = y % KEPT_ROWS;
    int32_t *row = w->rows + slot * w->row_length;
    if (w->row_numbers[slot] == y) return row;
    w->row_numbers[slot] = y;
    if (w->source.chroma)
        resize_row(w, filter, true, y, row);
    else
        resize_row(w, filter, false, y, row);
    const int64_t samples = 3 * (int64_t)w->source.axes[TC_X].resized;
    memset(row + samples, 0, (tc_round_up(samples, BLOCK) - samples) * sizeof *row);
    return row;
}

TC_INLINE void add_block(tc_filter filter, int32_t weight, const int32_t *restrict row,
                         int32_t *restrict sums) {
    for (int i = 0; i < BLOCK; i++) sums[i] += tc_weigh_row(filter, weight, row[i]);
}

TC_INLINE void write_block(const worker *w, tc_filter filter, const int32_t *sums, int64_t count,
                           float *target) {
    float levels[BLOCK];
    for (int i = 0; i < BLOCK; i++) levels[i] = tc_end_blend(filter, sums[i]);
    if (w->p->params.channels == 1) {
        for (int64_t i = 0; i < count; i += 3) tc_write_pixel(&w->p->params, levels + i, target++);
        return;
    }
    for (int i = 0; i < count; i += TC_LANES)
        tc_store_some(target + i,
                      (tc_load(levels + i) - tc_load(w->mean + i)) / tc_load(w->std + i),
                      count - i);
}

TC_INLINE void blend_row(worker *w, tc_filter filter, int32_t y, float *target) {
    const tc_pixel_axis axis = w->source.axes[TC_Y];
    const tc_taps taps = tc_find_taps(filter, axis, y - axis.offset);
    const int64_t samples = 3 * (int64_t)w->source.axes[TC_X].resized;
    memset(w->sums, 0, tc_round_up(samples, BLOCK) * sizeof *w->sums);
    for (int32_t k = 0; k < taps.count; k++) {
        const int32_t weight = tc_tap_weight(filter, &taps, k);
        if (weight == 0) continue;
        const int32_t *row = resized_row(w, filter, tc_tap_position(axis, &taps, k));
        for (int64_t i = 0; i < samples; i += BLOCK)
            add_block(filter, weight, row + i, w->sums + i);
    }
    for (int64_t i = 0; i < samples; i += BLOCK)
        write_block(w, filter, w->sums + i, TC_MIN(samples - i, BLOCK),
                    target + i / 3 * w->p->params.channels);
}

/* Each copy doubles what is there. */
static void pad(const tc_pixels_params *params, float *target, int64_t pixels) {
    const int64_t count = pixels * params->channels;
    if (count > 0) tc_write_pixel(params, params->padding, target);
    for (int64_t done = params->channels; done < count; done *= 2)
        memcpy(target + done, target, TC_MIN(done, count - done) * sizeof *target);
}

static void make_row(worker *w, int32_t y, float *target) {
    const tc_pixels_params *params = &w->p->params;
    const tc_pixel_axis across = w->source.axes[TC_X];
    if (tc_is_padding(w->source.axes[TC_Y], y)) {
        pad(params, target, w->p->width);
        return;
    }
    float *inside = target + (int64_t)across.offset * params->channels;
    pad(params, target, across.offset);
    switch (params->filter) {
    case TC_FILTER_OPENCV: blend_row(w, TC_FILTER_OPENCV, y, inside); break;
    case TC_FILTER_PILLOW: blend_row(w, TC_FILTER_PILLOW, y, inside); break;
    case TC_FILTER_TORCH: blend_row(w, TC_FILTER_TORCH, y, inside); break;
    }
    pad(params, inside + (int64_t)across.resized * params->channels,
        w->p->width - across.offset - across.resized);
}

typedef struct job {
    tc_pixels_problem p;
    char *workspace;
} job;

static void make_rows(const void *argument, size_t thread, int64_t begin, int64_t end) {
    const job *j = argument;
    const tc_pixels_problem *p = &j->p;
    worker w;
    start_worker(&w, p, j->workspace + thread * worker_bytes(p));
    for (int64_t row = begin; row < end; row++) {
        if (row == begin || row % p->height == 0) start_frame(&w, row / p->height);
        make_row(&w, (int32_t)(row % p->height),
                 (float *)p->output + row * p->width * p->params.channels);
    }
}

static tc_status prepare(tc_setup *setup) {
    const tc_operands *o = &setup->operands;
    const tc_pixels_problem p = tc_pixels_describe(o->params, o->inputs[0], o->outputs[0]);
    setup->workspace_bytes = tc_cpu_threads(setup->queue) * worker_bytes(&p);
    return TERCEL_OK;
}

static tc_status run(const tc_launch *launch) {
    const tc_operands *o = &launch->operands;
    const job j = {tc_pixels_describe(o->params, o->inputs[0], o->outputs[0]), launch->workspace};
    tc_parallel(launch->queue, j.p.frames * j.p.height, 16.0 * (double)j.p.width, make_rows, &j);
    return TERCEL_OK;
}

TC_CPU_KERNELS(pixels, TC_KERNEL(TC_PRIM_Pixels, "pixels", .prepare = prepare, .run = run));
