/* What the decoders of the formats share. Their libraries use the system's allocator. */
#pragma once

#include "vision/picture.h"

#define TC_LESSER(a, b) ((a) < (b) ? (a) : (b))
#define TC_DAMAGED(format, why)                                                                    \
    TC_VISION_FAIL(TERCEL_ERROR_INVALID, "it is a truncated or damaged %s (%s)", (format), (why))
#define TC_NO_MEMORY() TC_VISION_FAIL(TERCEL_ERROR_MEMORY, "out of memory for a picture's decoder")

/* A picture as its file stores it. */
typedef struct tc_decoding {
    const tc_decode_request *request;
    const uint8_t *file;
    size_t file_size;
    int64_t width, height;
    size_t pixel_bytes; /* 3; or 4, whose last is ignored; or 6 if it is deep */
    uint8_t *pixels;
    int orientation; /* as in EXIF and TIFF, from 1 to 8; any other number is upright too */
} tc_decoding;

tercel_status tc_allocate_pixels(tc_decoding *d, int64_t width, int64_t height, size_t pixel_bytes);

/* Sets `orientation`, if that is requested, from EXIF data that starts at its TIFF header. */
tercel_status tc_read_exif(tc_decoding *d, const uint8_t *tiff, size_t size);

typedef tercel_status tc_decoder(tc_decoding *d);
tc_decoder tc_decode_jpeg, tc_decode_png, tc_decode_webp, tc_decode_tiff, tc_decode_jpeg2000,
    tc_decode_bmp, tc_decode_pnm;

/* For the libraries that read through callbacks. */
typedef struct tc_cursor {
    const tc_decoding *decoding;
    uint64_t position; /* may lie past the end */
} tc_cursor;

size_t tc_cursor_read(tc_cursor *cursor, void *target, size_t size);
