/* TC_PRIM_Crop on the CPU. A sample is placed once and then applied to all channels, a vector at a
 * time, while its cell stays in the first-level cache. */
#include "engine/cpu/cpu.h"
#include "engine/cpu/kernels/vector.h"
#include "plugins/crop/geometry.h"
#include "plugins/crop/host.h"
#include "plugins/crop/problem.h"

/* What a sample is made of, and how it joins the cell. Both are constants in each inner loop. */
typedef enum source { CONSTANT, PIXEL, BLEND, LARGEST_TERM } source;
typedef enum join { SET, ADD, RAISE } join;

typedef struct sample {
    const float *top_left, *top_right, *bottom_left, *bottom_right;
    float down, right;
    float constant, weight;
} sample;

TC_INLINE tc_vec mix(tc_vec a, tc_vec b, float fraction) {
    return tc_fma(tc_splat(fraction), b - a, a);
}

TC_INLINE tc_vec read_sample(source from, const sample *s, int64_t c, int64_t lanes) {
    if (from == CONSTANT) return tc_splat(s->constant);
    const tc_vec top_left = tc_load_some(s->top_left + c, lanes);
    if (from == PIXEL) return top_left;
    const tc_vec top_right = tc_load_some(s->top_right + c, lanes);
    const tc_vec bottom_left = tc_load_some(s->bottom_left + c, lanes);
    const tc_vec bottom_right = tc_load_some(s->bottom_right + c, lanes);
    if (from == BLEND)
        return mix(mix(top_left, top_right, s->right), mix(bottom_left, bottom_right, s->right),
                   s->down);
    const float up = 1 - s->down, left = 1 - s->right;
    return tc_max(tc_max(up * left * top_left, up * s->right * top_right),
                  tc_max(s->down * left * bottom_left, s->down * s->right * bottom_right));
}

TC_INLINE void join_lanes(source from, join how, const sample *s, float *cell, int64_t c,
                          int64_t lanes) {
    tc_vec value = read_sample(from, s, c, lanes);
    if (how == SET) value *= s->weight;
    if (how == ADD) value = tc_fma(value, tc_splat(s->weight), tc_load_some(cell + c, lanes));
    if (how == RAISE) value = tc_max(value, tc_load_some(cell + c, lanes));
    tc_store_some(cell + c, value, lanes);
}

TC_INLINE void join_channels(source from, join how, sample s, float *cell, int64_t channels) {
    int64_t c = 0;
    for (; c + TC_LANES <= channels; c += TC_LANES) join_lanes(from, how, &s, cell, c, TC_LANES);
    if (c < channels) join_lanes(from, how, &s, cell, c, channels - c);
}

TC_INLINE void join_sample(source from, join how, sample s, float *cell, int64_t channels) {
    if (how == SET)
        join_channels(from, SET, s, cell, channels);
    else if (how == ADD)
        join_channels(from, ADD, s, cell, channels);
    else
        join_channels(from, RAISE, s, cell, channels);
}

static void fill(join how, float value, float *cell, int64_t channels) {
    join_sample(CONSTANT, how, (sample){.constant = value, .weight = 1}, cell, channels);
}

/* One region, with `map` moved to its image. That has no data if the region's level has no map. */
typedef struct cut {
    const tc_crop_problem *p;
    tc_region region;
    tc_crop_map map;
    float *spare_bin;
} cut;

TC_INLINE void apply_sample(const cut *c, tc_crop_taps taps, join how, float *cell) {
    const tc_crop_tap y = taps.y, x = taps.x;
    const tc_crop_params *crop = &c->p->params;
    const int64_t channels = c->p->channels, pitch = c->map.pitch;
    if (y.low < 0 || x.low < 0) {
        if (how != ADD) fill(how, crop->outside, cell, channels);
        return;
    }
    const float *top = (const float *)c->map.data + pitch * c->map.width * y.low;
    const float *bottom = (const float *)c->map.data + pitch * c->map.width * y.high;
    const sample s = {.top_left = top + x.low * pitch,
                      .top_right = top + x.high * pitch,
                      .bottom_left = bottom + x.low * pitch,
                      .bottom_right = bottom + x.high * pitch,
                      .down = y.fraction,
                      .right = x.fraction,
                      .weight = c->region.weight};
    if (crop->rounding != TC_CROP_BILINEAR)
        join_sample(PIXEL, how, s, cell, channels);
    else if (crop->reduction == TC_CROP_MAX_TERM)
        join_sample(LARGEST_TERM, how, s, cell, channels);
    else
        join_sample(BLEND, how, s, cell, channels);
}

/* `how` its first sample joins the target. Only SET suits more than one. */
TC_INLINE void compute_cell(const cut *c, int32_t row, int32_t column, join how, float *cell) {
    const tc_crop_params *crop = &c->p->params;
    const tc_region *r = &c->region;
    const join later = crop->reduction == TC_CROP_MEAN ? ADD : RAISE;
    const tc_sample_span rows = tc_cell_samples(crop, &r->y, row);
    const tc_sample_span columns = tc_cell_samples(crop, &r->x, column);
    if (rows.first >= rows.end || columns.first >= columns.end)
        fill(how, r->empty, cell, c->p->channels);
    for (int32_t i = rows.first; i < rows.end; i++) {
        const tc_crop_tap y = tc_sample_tap(crop, &r->y, row, i);
        for (int32_t j = columns.first; j < columns.end; j++, how = later)
            apply_sample(c, tc_sample_taps(crop, r, y, row, i, column, j), how, cell);
    }
}

/* A bin of several samples has to be summed apart before it can raise the cell. */
static void pool_bins(const cut *c, int32_t row, int32_t column, float *cell) {
    const tc_region *r = &c->region;
    const tc_sample_span rows = tc_cell_window(&r->y.window, row);
    const tc_sample_span columns = tc_cell_window(&r->x.window, column);
    const bool sums = r->y.samples > 1 || r->x.samples > 1;
    const sample sum = {.top_left = c->spare_bin};
    join how = SET;
    for (int32_t i = rows.first; i < rows.end; i++) {
        for (int32_t j = columns.first; j < columns.end; j++, how = RAISE) {
            const bool apart = sums && how == RAISE;
            compute_cell(c, i, j, apart ? SET : how, apart ? c->spare_bin : cell);
            if (apart) join_channels(PIXEL, RAISE, sum, cell, c->p->channels);
        }
    }
    if (how == SET) fill(SET, 0, cell, c->p->channels);
}

static void compute_row(const cut *c, int32_t row, float *cell) {
    const tc_crop_problem *p = c->p;
    for (int32_t column = 0; column < p->params.cells[1]; column++, cell += p->output_pitch) {
        if (!c->map.data)
            fill(SET, 0, cell, p->channels);
        else if (p->params.pools_bins)
            pool_bins(c, row, column, cell);
        else
            compute_cell(c, row, column, SET, cell);
    }
}

static void locate(cut *c, int64_t region) {
    if (!tc_crop_has_map(c->p, region)) return;
    c->region = tc_crop_region(c->p, region, &c->map);
    c->map.data = (const float *)c->map.data +
                  tc_crop_image(c->p, region) * c->map.height * c->map.width * c->map.pitch;
}

typedef struct job {
    tc_crop_problem p;
    float *spare_bins; /* one for each thread, if bins are pooled */
} job;

/* In whole cache lines, so that no two threads write to one. */
static size_t spare_bin_floats(int64_t channels) {
    const int64_t line = 16;
    return (size_t)tc_round_up(channels, line);
}

static void compute_rows(const void *argument, size_t thread, int64_t begin, int64_t end) {
    const job *j = argument;
    const tc_crop_problem *p = &j->p;
    const int64_t height = p->params.cells[0], row_floats = p->params.cells[1] * p->output_pitch;
    for (int64_t region = begin / height; region * height < end; region++) {
        cut c = {p};
        if (p->params.pools_bins)
            c.spare_bin = j->spare_bins + thread * spare_bin_floats(p->channels);
        locate(&c, region);
        const int64_t first = region * height, last = TC_MIN(first + height, end);
        for (int64_t row = TC_MAX(first, begin); row < last; row++)
            compute_row(&c, (int32_t)(row - first), (float *)p->output + row * row_floats);
    }
}

static tc_status prepare(tc_setup *setup) {
    const tc_crop_params *crop = setup->operands.params;
    const size_t floats = spare_bin_floats(setup->operands.outputs[0]->shape.dims[3]);
    if (crop->pools_bins)
        setup->workspace_bytes = tc_cpu_threads(setup->queue) * floats * sizeof(float);
    return TERCEL_OK;
}

static double samples_in_a_cell(const tc_crop_params *crop) {
    const double window = (double)crop->window[0].size * crop->window[1].size, usual_bin = 4;
    return tc_crop_is_grid(crop->kind) ? window : crop->pools_bins ? window * usual_bin : usual_bin;
}

static tc_status run(const tc_launch *launch) {
    const job j = {tc_crop_describe(&launch->operands), launch->workspace};
    const tc_crop_problem *p = &j.p;
    const tc_crop_params *crop = &p->params;
    for (int64_t region = 0; region < p->regions; region++)
        if (tc_crop_has_map(p, region))
            TC_TRY(tc_crop_check_image(region, tc_crop_image(p, region), p->batch));
    const double cell_cost = samples_in_a_cell(crop) * (30 + 4.0 * p->channels / TC_LANES);
    tc_parallel(launch->queue, p->regions * crop->cells[0], crop->cells[1] * cell_cost,
                compute_rows, &j);
    return TERCEL_OK;
}

TC_CPU_KERNELS(crop, TC_KERNEL(TC_PRIM_Crop, "crop",
                               .flags = TC_PITCHED_INPUTS | TC_PITCHED_OUTPUT | TC_SKIPS_PADDING,
                               .prepare = prepare, .run = run));
