/* How the core's ImageDecoder calls libtercel_vision.so, which it opens only when a model has such
 * a node. This header is not installed. */
#pragma once

#include "tercel/tercel.h"

typedef struct tc_picture {
    int width, height;
    uint8_t *rgb; /* three samples a pixel, row by row */
    bool deep;    /* a sample is a uint16_t rather than a byte */
} tc_picture;

typedef struct tc_decode_request {
    const uint8_t *file;
    size_t size;
    bool keeps_depth; /* a 16-bit PNG gives a deep picture, rather than its high bytes */
    bool obeys_exif;  /* any picture is turned upright, as a TIFF always is */
    /* Gives zeroed memory for the pixels, or refuses their number. Called once, or twice for a
     * picture that must be turned. The caller frees it, whether or not decoding succeeds. */
    tercel_status (*allocate)(void *user, int64_t width, int64_t height, size_t pixel_bytes,
                              uint8_t **pixels);
    void *user;
} tc_decode_request;

/* Tells the format by the file's first bytes, and drops alpha. TERCEL_ERROR_INVALID means that the
 * file is damaged or no picture. `why` is the shared core's tercel_last_error(), which is emptied
 * first. */
#define TC_DECODE_ENTRY "tc_decode_picture"
typedef tercel_status tc_decode_function(const tc_decode_request *request, tc_picture *picture,
                                         const char **why);
