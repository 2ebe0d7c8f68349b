/* The formats of ImageDecoder. Their libraries are opened only when an image needs one, so that
 * Tercel itself depends on none of them. They use the system's allocator. */
#ifndef TERCEL_ENGINE_OPS_CODECS_CODECS_H
#define TERCEL_ENGINE_OPS_CODECS_CODECS_H

#include "engine/base/library.h"
#include "engine/graph/op.h"

typedef struct tc_picture {
    const tc_call *call; /* for its scratch and limits */
    const uint8_t *file;
    size_t file_size;
    int64_t width, height, channels; /* red, green and blue, and perhaps a fourth that is ignored */
    uint8_t *pixels;
    int orientation; /* TIFF's, from 1 to 8; 0 is upright too */
    bool decoded;
} tc_picture;

/* Gives it zeroed pixels. */
tc_status tc_picture_allocate(tc_picture *picture, int64_t width, int64_t height, int channels);

/* A file that is damaged is no failure: it only leaves `decoded` false. */
typedef tc_status tc_decoder(tc_picture *picture);
tc_decoder tc_decode_jpeg, tc_decode_png, tc_decode_webp, tc_decode_tiff, tc_decode_jpeg2000,
    tc_decode_bmp, tc_decode_pnm;

#endif
