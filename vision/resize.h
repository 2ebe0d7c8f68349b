/* Resizing, cropping and padding in one step. */
#pragma once

#include "internal/preset.h"
#include "vision/picture.h"

/* Along one axis: a photo is resized, then laid in a frame at an offset that may be negative. */
typedef struct tc_pixel_range {
    int64_t photo;
    int64_t resized;
    int64_t offset;
    int64_t frame;
} tc_pixel_range;

typedef struct tc_placement {
    tc_pixel_range axes[2];
} tc_placement;

static inline double tc_frame_to_photo(const tc_pixel_range *span, double position) {
    return (position - (double)span->offset) * (double)span->photo / (double)span->resized;
}

/* Bilinear, widened when it shrinks so that nothing aliases, as in Pillow and torchvision. What the
 * photo does not cover is the grey that YOLO models are trained with. The caller frees the
 * frame even after a failure. */
TERCEL_API tercel_status tc_picture_place(const tc_picture *photo, const tc_placement *placement,
                                          size_t most_pixels, tc_picture *frame);
