/* Where a region's samples lie. Each rounding is where the operator's
 * source has it, because a sample that is one bit off the map counts as outside. */
#pragma once

#include "plugins/crop/crop.h"

/* Maps and sample counts are at most this long, so that float32 holds every position. */
#define TC_CROP_LONGEST 16777216
enum { TC_CROP_MOST_SAMPLES = 1024 }; /* along an axis of a bin, where each has to be taken */

/* One axis of one region. */
typedef struct tc_crop_axis {
    float from, to;                 /* as the ROI has them; if it is rotated, its centre and side */
    float start, step;              /* in pixels; if it is rotated, from the centre */
    int32_t pixels, cells, samples; /* `cells` before any pooling of bins */
    tc_crop_window window;
} tc_crop_axis;

typedef struct tc_region {
    tc_crop_axis y, x;
    int level;
    float weight; /* of a sample in a mean */
    float empty;  /* the value of a cell with no samples */
    float cos, sin;
} tc_region;

/* Samples [first, end) of a cell. */
typedef struct tc_sample_span {
    int32_t first, end;
} tc_sample_span;

/* A sample along one axis: `fraction` of the way from pixel `low` to pixel `high`. */
typedef struct tc_crop_tap {
    int32_t low, high; /* negative off the map */
    float fraction;
} tc_crop_tap;

/* ---- Regions --------------------------------------------------------------------------------- */

TC_SHARED tc_crop_axis tc_crop_read_axis(const tc_crop_params *c, int k, const float *roi) {
    const bool leading = c->y_first == (k == 0);
    const float from = leading ? roi[0] : roi[1], to = leading ? roi[2] : roi[3];
    tc_crop_axis axis = {.from = from,
                         .to = to,
                         .cells = c->pools_bins ? c->window[k].points : c->cells[k],
                         .samples = c->samples,
                         .window = c->window[k]};
    if (c->kind == TC_CROP_PYRAMID) {
        const float unit = c->absolute ? (float)c->image_size[k] : 1;
        axis.from = tc_confine(tc_lesser(from, to), 0, unit) / unit;
        axis.to = tc_confine(tc_greater(from, to), 0, unit) / unit;
    }
    return axis;
}

TC_SHARED int tc_pyramid_level(const tc_crop_params *c, const tc_region *r) {
    const float height = r->y.to - r->y.from + (c->plus_one ? 1 / (float)c->image_size[0] : 0);
    const float width = r->x.to - r->x.from + (c->plus_one ? 1 / (float)c->image_size[1] : 0);
    const float area = height * width, first = c->first_level_area;
    return (area > first) + (area > 4 * first) + (area > 16 * first);
}

/* The region before it is placed on the map of its `level`. `roi` has no image index. */
TC_SHARED tc_region tc_region_read(const tc_crop_params *c, const float *roi) {
    tc_region r = {.y = tc_crop_read_axis(c, 0, roi),
                   .x = tc_crop_read_axis(c, 1, roi),
                   .weight = 1,
                   .empty = 0};
    if (c->kind == TC_CROP_PYRAMID) r.level = tc_pyramid_level(c, &r);
    if (c->kind == TC_CROP_ROTATED) {
        r.cos = cosf(roi[4]);
        r.sin = c->clockwise ? -sinf(roi[4]) : sinf(roi[4]);
    }
    return r;
}

/* Afterwards, `from` is the centre in pixels. */
TC_SHARED void tc_crop_place_rotated(const tc_crop_params *c, tc_crop_axis *a, float scale) {
    const float side = c->at_least_a_pixel ? tc_greater(a->to * scale, 1) : a->to * scale;
    a->from = a->from * scale - c->shift;
    a->start = -side / 2;
    a->step = side / (float)a->cells;
    if (a->samples == 0) a->samples = (int32_t)tc_confine(ceilf(a->step), 0, TC_CROP_MOST_SAMPLES);
}

TC_SHARED void tc_crop_place_bins(const tc_crop_params *c, tc_crop_axis *a, float scale) {
    const bool pyramid = c->kind == TC_CROP_PYRAMID;
    if (pyramid) scale = (float)(a->pixels - c->corner_to_corner);
    a->start = a->from * scale - c->shift;
    float side = a->to * scale - c->shift - a->start;
    if (c->at_least_a_pixel) side = tc_greater(side, 1);
    a->step = side / (float)a->cells;
    if (a->samples == 0)
        a->samples = (int32_t)tc_confine(ceilf(a->step), pyramid ? 1 : 0, TC_CROP_LONGEST);
    if (c->corner_to_corner && a->cells > 1) a->step = side / (float)(a->cells - 1);
}

TC_SHARED void tc_crop_place_axis(const tc_crop_params *c, tc_crop_axis *a, int32_t pixels,
                                  float scale) {
    const float last = (float)(pixels - 1);
    a->pixels = pixels;
    if (c->kind == TC_CROP_PIXELS) {
        a->start = roundf(a->from * scale);
        a->step = tc_greater(roundf(a->to * scale) - a->start + 1, 1) / (float)a->cells;
    } else if (c->kind == TC_CROP_ROTATED) {
        tc_crop_place_rotated(c, a, scale);
    } else if (!tc_crop_is_grid(c->kind)) {
        tc_crop_place_bins(c, a, scale);
    } else if (a->window.points == 1) {
        a->start = 0.5F * (a->from + a->to) * last;
    } else {
        a->start = a->from * last;
        a->step = (a->to - a->from) * last / (float)(a->window.points - 1);
    }
}

TC_SHARED void tc_region_place(const tc_crop_params *c, tc_region *r, const tc_crop_map *map) {
    tc_crop_place_axis(c, &r->y, map->height, map->scale);
    tc_crop_place_axis(c, &r->x, map->width, map->scale);
    if (c->reduction != TC_CROP_MEAN) return;
    const float count = (float)r->y.samples * (float)r->x.samples;
    r->weight = 1 / tc_greater(count, 1);
    if (count == 0 && c->nan_without_samples) r->empty = NAN;
}

/* ---- Samples --------------------------------------------------------------------------------- */

TC_SHARED tc_sample_span tc_span_within(float first, float end, int32_t count) {
    const tc_sample_span span = {(int32_t)tc_confine(first, 0, (float)count),
                                 (int32_t)tc_confine(end, 0, (float)count)};
    return span;
}

/* The points or bins that a cell pools. */
TC_SHARED tc_sample_span tc_cell_window(const tc_crop_window *w, int32_t cell) {
    const int32_t first = cell * w->stride - w->pad, end = first + w->size;
    const tc_sample_span span = {first > 0 ? first : 0, end < w->points ? end : w->points};
    return span;
}

/* Where bins are pooled, `cell` is a bin here and in tc_sample_tap(). */
TC_SHARED tc_sample_span tc_cell_samples(const tc_crop_params *c, const tc_crop_axis *a,
                                         int32_t cell) {
    if (tc_crop_is_grid(c->kind)) return tc_cell_window(&a->window, cell);
    if (c->kind == TC_CROP_PIXELS)
        return tc_span_within(floorf((float)cell * a->step) + a->start,
                              ceilf((float)(cell + 1) * a->step) + a->start, a->pixels);
    const tc_sample_span all = {0, a->samples};
    if (c->samples > 0 || a->samples <= a->pixels + 2 || c->kind == TC_CROP_ROTATED) return all;
    /* A bin larger than the map must not take time without bound. Its samples off the map are all
     * zero, so one or two of them on each side can stand for the rest. */
    const float spacing = a->step / (float)a->samples, start = a->start + (float)cell * a->step;
    const float first = floorf((-1 - start) / spacing) - 2;
    return tc_span_within(first, first + ceilf((float)(a->pixels + 1) / spacing) + 5, a->samples);
}

/* `fraction` of the way from a pixel to the next, which exists unless that is 0. */
TC_SHARED tc_crop_tap tc_tap_after(const tc_crop_params *c, int32_t pixel, float fraction) {
    tc_crop_tap tap = {pixel, pixel + (fraction > 0), fraction};
    if (c->rounding == TC_CROP_BILINEAR) return tap;
    tap.low += c->rounding == TC_CROP_HALF_UP ? fraction >= 0.5F : fraction > 0.5F;
    tap.high = tap.low;
    return tap;
}

TC_SHARED tc_crop_tap tc_off_the_map(void) {
    const tc_crop_tap tap = {-1, -1, 0};
    return tap;
}

/* In double precision, as the Resize operator does it. */
TC_SHARED tc_crop_tap tc_resize_tap(const tc_crop_params *c, const tc_crop_axis *a, int32_t point) {
    const double from = a->from, to = a->to, last = a->pixels - 1, steps = a->window.points - 1;
    const double at =
        steps == 0 ? (from + to) / 2 * last : from * last + point * (to - from) * last / steps;
    if (!(at >= 0 && at <= last)) return tc_off_the_map();
    return tc_tap_after(c, (int32_t)at, (float)(at - floor(at)));
}

TC_SHARED float tc_grid_position(const tc_crop_params *c, const tc_crop_axis *a, int32_t point) {
    const float last = (float)(a->pixels - 1);
    if (a->window.points == 1) return a->start;
    if (c->kind == TC_CROP_TENSORRT) return fmaf(a->from, last, (float)point * a->step);
    return point == a->window.points - 1 ? a->to * last : a->start + (float)point * a->step;
}

TC_SHARED tc_crop_tap tc_grid_tap(const tc_crop_params *c, const tc_crop_axis *a, int32_t point) {
    if (c->kind == TC_CROP_RESIZE) return tc_resize_tap(c, a, point);
    const float at = tc_grid_position(c, a, point);
    if (at < 0 || at > (float)(a->pixels - 1)) return tc_off_the_map();
    /* NaN passes that test, and then reads pixel 0 with a fraction of NaN. */
    const int32_t pixel = (int32_t)tc_greater(at, 0);
    return tc_tap_after(c, pixel, at - (float)pixel);
}

TC_SHARED float tc_bin_position(const tc_crop_params *c, const tc_crop_axis *a, int32_t cell,
                                int32_t sample) {
    return a->start + (float)cell * a->step +
           ((float)sample + c->sample_offset) * a->step / (float)a->samples;
}

TC_SHARED tc_crop_tap tc_bin_tap(const tc_crop_params *c, const tc_crop_axis *a, float at) {
    if (c->kind != TC_CROP_PYRAMID && !(at >= -1 && at <= (float)a->pixels))
        return tc_off_the_map();
    at = tc_confine(at, 0, (float)(a->pixels - 1));
    const int32_t pixel = (int32_t)at;
    const tc_crop_tap tap = {pixel, pixel + (pixel < a->pixels - 1), at - (float)pixel};
    return tap;
}

TC_SHARED tc_crop_tap tc_sample_tap(const tc_crop_params *c, const tc_crop_axis *a, int32_t cell,
                                    int32_t sample) {
    if (tc_crop_is_grid(c->kind)) return tc_grid_tap(c, a, sample);
    const tc_crop_tap pixel = {sample, sample, 0};
    return c->kind == TC_CROP_PIXELS ? pixel
                                     : tc_bin_tap(c, a, tc_bin_position(c, a, cell, sample));
}

typedef struct tc_crop_taps {
    tc_crop_tap y, x;
} tc_crop_taps;

/* Sample (i, j) of a cell. `y` is the tc_sample_tap() of its row, which serves all of that row
 * unless the region is rotated. */
TC_SHARED tc_crop_taps tc_sample_taps(const tc_crop_params *c, const tc_region *r, tc_crop_tap y,
                                      int32_t row, int32_t i, int32_t column, int32_t j) {
    if (c->kind != TC_CROP_ROTATED) {
        const tc_crop_taps upright = {y, tc_sample_tap(c, &r->x, column, j)};
        return upright;
    }
    const float down = tc_bin_position(c, &r->y, row, i);
    const float right = tc_bin_position(c, &r->x, column, j);
    const tc_crop_taps turned = {tc_bin_tap(c, &r->y, down * r->cos - right * r->sin + r->y.from),
                                 tc_bin_tap(c, &r->x, down * r->sin + right * r->cos + r->x.from)};
    return turned;
}

/* ---- The operands of TC_PRIM_Crop ------------------------------------------------------------ */

/* An image index that came as a float; -1 if no integer can stand for it. */
TC_SHARED int64_t tc_image_from_float(float index) {
    return index > -1e18F && index < 1e18F ? (int64_t)index : -1;
}

TC_SHARED bool tc_crop_has_map(const tc_crop_problem *p, int64_t region) {
    return !p->levels || (p->levels[region] >= 0 && p->levels[region] < p->map_count);
}

/* The image that a region names, which may not exist. */
TC_SHARED int64_t tc_crop_image(const tc_crop_problem *p, int64_t region) {
    if (p->params.led_by_image) return tc_image_from_float(p->rois[region * p->roi_pitch]);
    if (!p->images) return region / p->params.regions_per_image;
    if (p->index_size == sizeof(int64_t)) return ((const int64_t *)p->images)[region];
    return ((const int32_t *)p->images)[region];
}

/* For a region that has a map. Sets `map` to the whole batch of that level. */
TC_SHARED tc_region tc_crop_region(const tc_crop_problem *p, int64_t region, tc_crop_map *map) {
    const float *roi = p->rois + region * p->roi_pitch + p->params.led_by_image;
    tc_region r = tc_region_read(&p->params, roi);
    if (p->levels) r.level = (int)p->levels[region];
    /* Constant subscripts keep a GPU's arguments out of local memory. */
    *map = r.level < 2 ? (r.level == 0 ? p->maps[0] : p->maps[1])
                       : (r.level == 2 ? p->maps[2] : p->maps[3]);
    tc_region_place(&p->params, &r, map);
    return r;
}
