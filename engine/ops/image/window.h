/* The sliding window of convolutions and pools, over any number of spatial axes. */
#pragma once

#include "engine/graph/attributes.h"
#include "engine/graph/primitives/primitives.h"

typedef enum tc_auto_pad { TC_PADS_GIVEN, TC_SAME_UPPER, TC_SAME_LOWER, TC_NO_PADS } tc_auto_pad;

/* As the node states it. An empty list takes its default. */
typedef struct tc_window_spec {
    tc_ints kernel, strides, dilations, pads;
    tc_auto_pad auto_pad;
    bool ceil_mode;
    bool may_overhang;                    /* a pool's window may be larger than the padded image */
    tc_ints output_padding, output_shape; /* for transposed windows */
} tc_window_spec;

/* Fitted to an image. Tap k of the window at position p lies on the pixel
 * p * stride + k * dilation - pad_begin. A convolution reads the image and writes a value for
 * each position; a transposed one does the reverse. */
typedef struct tc_window {
    tc_shape image, positions, kernel;
    int64_t stride[TC_MAX_RANK], dilation[TC_MAX_RANK];
    int64_t pad_begin[TC_MAX_RANK], pad_end[TC_MAX_RANK];
} tc_window;

/* A `parse` for tc_window_spec, but for `ceil_mode` and what only transposed windows have. */
tc_status tc_parse_window(tc_parse *p, void *params);
/* What ConvTranspose has besides. */
tc_status tc_parse_transposed_window(tc_parse *p, tc_window_spec *spec);

/* The axes of [N,C,...] after the first two, and the reverse. */
tc_shape tc_spatial_shape(const tc_shape *shape);
tc_shape tc_image_shape(int64_t batch, int64_t channels, const tc_shape *spatial);

/* `kernel` is the spatial shape of the weights, or NULL to take the attribute's. */
tc_status tc_fit_window(const tc_window_spec *spec, tc_shape image, const tc_shape *kernel,
                        tc_window *window);
tc_status tc_fit_transposed_window(const tc_window_spec *spec, tc_shape positions,
                                   const tc_shape *kernel, tc_window *window);

/* Pads the end of each axis until at least one window fits. */
void tc_pad_to_window(tc_window *window);

/* Row-major places in the kernel and in the image. */
typedef struct tc_tap {
    int64_t weight, pixel;
} tc_tap;

/* Room for the taps of any one position, or NULL. */
tc_tap *tc_allocate_taps(tc_pool *pool, const tc_window *window);

/* Lists the taps of one position that lie inside the image, and returns their number. */
int64_t tc_list_taps(const tc_window *window, int64_t position, tc_tap *taps);

/* How many lie inside the image or its padding. */
int64_t tc_count_padded_taps(const tc_window *window, int64_t position);

/* Whether every position has a tap inside the image. It may say no when in doubt. */
bool tc_window_always_overlaps(const tc_window *window);

/* A window of one or two axes as the primitives take it. */
tc_window2d tc_planar_window(const tc_window *window, const tc_shape *output);

/* [N,C,W] or [N,C,H,W] to the [N,H,W,C] of the primitives, and back to that many spatial axes. */
tc_value *tc_emit_to_planar(tc_builder *b, tc_value *x);
tc_value *tc_emit_from_planar(tc_builder *b, tc_value *y, int spatial_rank);
