/* A detection's mask. It is kept at the network's resolution, and only as far as it reaches, until
 * someone asks for the frame's pixels. */
#pragma once

#include "vision/detector/result.h"

/* The network's cells are split into finer ones, and those are resized to the pixels. */
typedef struct tc_mask_axis {
    int64_t first_cell, cells; /* those that are kept */
    int64_t split;             /* fine cells in one */
    int64_t first_fine, last_fine;
    /* Pixels [first,end) may be in the mask. Pixel p lies at p * scale + shift among the fine
     * cells, and reads only those from `first_fine` to `last_fine`. */
    int64_t first, end;
    double scale, shift;
} tc_mask_axis;

typedef struct tc_mask {
    tc_mask_axis axes[2];
    float *cells; /* above 0 is inside; NULL if none is. The owner frees them */
} tc_mask;

typedef struct tc_mask_request {
    const tc_preset *preset;
    const tc_pipeline_outputs *outputs;
    const tc_frame_view *view;
    size_t item, row;
} tc_mask_request;

/* As in Ultralytics, a detection whose prototypes sum to an empty mask is not wanted. It then has
 * no cells, and neither has one after a failure. */
tercel_status tc_make_mask(const tc_mask_request *request, tc_mask *mask, bool *is_wanted);

/* Sets the mask's pixels to 1, and leaves the others. */
void tc_paint_mask(const tc_mask *mask, size_t width, uint8_t *pixels);
