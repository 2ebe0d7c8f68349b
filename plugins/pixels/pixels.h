/* TC_PRIM_Pixels: from frames of bytes to a network's input in one step. It converts colours,
 * crops, resizes, pads and normalizes.
 *
 * Input 0 is a table with a tc_pixel_source for each frame, as uint8 [B,sizeof]. So a frame's size
 * and address are data, and neither a plan nor a CUDA graph depends on them. No file can name this
 * operator, which follows the table's pointers. Input 1 is the height and width of the result,
 * which is [B,H,W,C].
 *
 * The arithmetic is in integers, as OpenCV's and Pillow's is, to give exactly their bytes. */
#pragma once

#include "internal/preset.h"
#include "plugins/common/shared.h"

enum { TC_LONGEST_FRAME_SIDE = 1 << 16, TC_YUV_BITS = 20 };

/* `length` pixels from `start` on are resized, and laid in the result at `offset`. */
typedef struct tc_pixel_axis {
    int32_t start, length, resized, offset;
} tc_pixel_axis;

/* Channels are in the result's order. */
typedef struct tc_pixel_source {
    const uint8_t *data, *chroma; /* the latter only for NV12 */
    int64_t pitch;
    tc_pixel_axis axes[2];
    int32_t step, places[3]; /* bytes of a pixel, and each channel's among them */
    int32_t black, from_y, from_u[3], from_v[3]; /* NV12's matrix, with TC_YUV_BITS of fraction */
} tc_pixel_source;

typedef struct tc_pixels_params {
    tc_filter filter;
    int32_t channels;
    float padding[3], mean[3], std[3];
    /* Only on a GPU. Elsewhere the result is float32, and has just the real channels. */
    int32_t spare_channels; /* which repeat the real ones from the first on */
    bool is_half;
} tc_pixels_params;

typedef struct tc_pixels_problem {
    tc_pixels_params params;
    const tc_pixel_source *sources;
    void *output;
    int64_t frames, height, width;
} tc_pixels_problem;

TC_SHARED int32_t tc_within(int32_t value, int32_t least, int32_t most) {
    return value < least ? least : value > most ? most : value;
}

/* At a position in the whole frame. `is_nv12` is for callers that have it as a constant. */
TC_SHARED void tc_read_pixel(const tc_pixel_source *s, bool is_nv12, int32_t x, int32_t y,
                             int32_t levels[3]) {
    const uint8_t *pixel = s->data + y * s->pitch + (int64_t)x * s->step;
    if (!is_nv12) {
        levels[0] = pixel[s->places[0]];
        levels[1] = pixel[s->places[1]];
        levels[2] = pixel[s->places[2]];
        return;
    }
    const uint8_t *uv = s->chroma + (y >> 1) * s->pitch + (x & ~1);
    const int32_t luma =
        tc_within(*pixel - s->black, 0, 255) * s->from_y + (1 << (TC_YUV_BITS - 1));
    for (int c = 0; c < 3; c++)
        levels[c] = tc_within(
            (luma + (uv[0] - 128) * s->from_u[c] + (uv[1] - 128) * s->from_v[c]) >> TC_YUV_BITS, 0,
            255);
}

/* ---- The pixels that one resized pixel is made of, along an axis ----------------------------- */

enum { TC_OPENCV_BITS = 11, TC_PILLOW_BITS = 22, TC_TORCH_BITS = 15 };

typedef struct tc_taps {
    int32_t first, count; /* see tc_tap_position() */
    int32_t pair[2];      /* the weights of a filter with two taps */
    /* Pillow's triangle, in units of 1 / (2 * resized) of a pixel, in which all are integers. */
    int64_t first_distance, spacing, radius;
    double normalizer;
} tc_taps;

TC_SHARED int64_t tc_triangle_height(const tc_taps *taps, int32_t k) {
    const int64_t distance = taps->first_distance + k * taps->spacing;
    return taps->radius - (distance < 0 ? -distance : distance);
}

TC_SHARED tc_taps tc_triangle_taps(tc_pixel_axis axis, int32_t at) {
    tc_taps taps = {0, 0, {0, 0}, 0, 2 * (int64_t)axis.resized, 0, 0};
    taps.radius = 2 * (int64_t)(axis.length > axis.resized ? axis.length : axis.resized);
    const int64_t centre = (2 * (int64_t)at + 1) * axis.length - axis.resized;
    const int64_t end = (centre + taps.radius + taps.spacing - 1) / taps.spacing;
    taps.first = centre < taps.radius ? 0 : (int32_t)((centre - taps.radius) / taps.spacing + 1);
    taps.count = (int32_t)(end < axis.length ? end : axis.length) - taps.first;
    taps.first_distance = taps.first * taps.spacing - centre;
    int64_t total = 0;
    for (int32_t k = 0; k < taps.count; k++) total += tc_triangle_height(&taps, k);
    taps.normalizer = (1 << TC_PILLOW_BITS) / (double)total;
    return taps;
}

/* `at` counts resized pixels. */
TC_SHARED tc_taps tc_find_taps(tc_filter filter, tc_pixel_axis axis, int32_t at) {
    if (filter == TC_FILTER_PILLOW) return tc_triangle_taps(axis, at);
    const float position = (float)((at + 0.5) * (1 / ((double)axis.resized / axis.length)) - 0.5);
    const float whole = floorf(position), fraction = position - whole;
    const float one = (float)(1 << (filter == TC_FILTER_OPENCV ? TC_OPENCV_BITS : TC_TORCH_BITS));
    const tc_taps taps = {(int32_t)whole,
                          2,
                          {(int32_t)rintf((1 - fraction) * one), (int32_t)rintf(fraction * one)},
                          0,
                          0,
                          0,
                          0};
    return taps;
}

/* In the whole frame. */
TC_SHARED int32_t tc_tap_position(tc_pixel_axis axis, const tc_taps *taps, int32_t k) {
    return axis.start + tc_within(taps->first + k, 0, axis.length - 1);
}

TC_SHARED int32_t tc_tap_weight(tc_filter filter, const tc_taps *taps, int32_t k) {
    if (filter != TC_FILTER_PILLOW) return k ? taps->pair[1] : taps->pair[0];
    return (int32_t)floor((double)tc_triangle_height(taps, k) * taps->normalizer + 0.5);
}

/* ---- Blending: along a row, and then down the rows ------------------------------------------- */

TC_SHARED int32_t tc_shift_rounding(int32_t value, int bits) {
    return (value + (1 << (bits - 1))) >> bits;
}

/* Shortens the sum along a row, so that it can be weighted again. */
TC_SHARED int32_t tc_end_row(tc_filter filter, int32_t sum) {
    if (filter == TC_FILTER_OPENCV) return sum >> 4;
    return tc_shift_rounding(sum, filter == TC_FILTER_PILLOW ? TC_PILLOW_BITS : 8);
}

TC_SHARED int32_t tc_weigh_row(tc_filter filter, int32_t weight, int32_t row) {
    return filter == TC_FILTER_OPENCV ? (weight * row) >> 16 : weight * row;
}

/* From the sum of the weighed rows to a level of 0 to 255. */
TC_SHARED float tc_end_blend(tc_filter filter, int32_t sum) {
    if (filter == TC_FILTER_TORCH) return (float)sum * (1.0F / (1 << (2 * TC_TORCH_BITS - 8)));
    return (float)tc_shift_rounding(sum, filter == TC_FILTER_PILLOW ? TC_PILLOW_BITS : 2);
}

/* ---- One pixel of the result ----------------------------------------------------------------- */

TC_SHARED bool tc_is_padding(tc_pixel_axis axis, int64_t at) {
    return at < axis.offset || at >= axis.offset + axis.resized;
}

TC_SHARED void tc_write_pixel(const tc_pixels_params *p, const float levels[3], float *target) {
    if (p->channels == 1) {
        const float luma = rintf(0.299F * levels[0] + 0.587F * levels[1] + 0.114F * levels[2]);
        *target = (luma - p->mean[0]) / p->std[0];
        return;
    }
    for (int c = 0; c < 3; c++) target[c] = (levels[c] - p->mean[c]) / p->std[c];
}
