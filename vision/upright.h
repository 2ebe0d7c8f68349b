/* Turning a picture or a video's frame upright. */
#pragma once

#include "vision/picture.h"

typedef struct tc_stored_pixels {
    const uint8_t *data;
    int width, height;
    size_t pixel_bytes; /* 3; or 4, whose last is ignored; or 6 if they are deep */
    size_t pitch;
    int orientation; /* as in EXIF and TIFF, from 1 to 8; any other number is upright too */
} tc_stored_pixels;

/* The picture that they make, without its `rgb`. */
tc_picture tc_upright_shape(const tc_stored_pixels *stored);

void tc_copy_upright(const tc_stored_pixels *stored, const tc_picture *picture);
