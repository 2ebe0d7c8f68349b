/* Pictures in memory, and the files that they come from and go to. */
#pragma once

#include "internal/picture_decoder.h"
#include "vision/status.h"

#include <stdio.h>

/* Times an 8-bit level, it gives the 16-bit level of the same brightness. */
enum { TC_DEEP_FACTOR = 257 };

static inline size_t tc_pixel_bytes(const tc_picture *picture) {
    return picture->deep ? 3 * sizeof(uint16_t) : 3;
}

static inline uint8_t *tc_pixel(const tc_picture *picture, int x, int y) {
    return picture->rgb +
           tc_pixel_bytes(picture) * ((size_t)y * (size_t)picture->width + (size_t)x);
}

static inline size_t tc_sample_count(const tc_picture *picture) {
    return 3 * (size_t)picture->width * (size_t)picture->height;
}

static inline unsigned tc_sample(const tc_picture *picture, size_t index) {
    return picture->deep ? ((const uint16_t *)picture->rgb)[index] : picture->rgb[index];
}

static inline void tc_set_sample(const tc_picture *picture, size_t index, unsigned level) {
    if (picture->deep)
        ((uint16_t *)picture->rgb)[index] = (uint16_t)level;
    else
        picture->rgb[index] = (uint8_t)level;
}

/* For those that follow, the caller frees `rgb` with free(). */
TERCEL_API tercel_status tc_picture_new(int64_t width, int64_t height, bool deep,
                                        size_t most_pixels, tc_picture *picture);

/* A copy with a byte a sample, which is what painting and saving take. */
TERCEL_API tercel_status tc_picture_to_bytes(const tc_picture *picture, tc_picture *copy);

/* Upright as its EXIF data says, and deep if the file is. */
TERCEL_API tercel_status tc_picture_read(const uint8_t *file, size_t size, size_t most_pixels,
                                         tc_picture *picture);

TERCEL_API tc_decode_function tc_decode_picture;

/* A file's first bytes, in which a full stop stands for any: `{TC_SIGNATURE("RIFF....WEBP")}`. */
typedef struct tc_signature {
    const char *bytes;
    size_t size;
} tc_signature;
#define TC_SIGNATURE(text) .bytes = (text), .size = sizeof(text) - 1

bool tc_has_signature(const uint8_t *file, size_t size, tc_signature signature);

/* Whether one of the decoders is for it. TC_PICTURE_HEAD_BYTES of it are enough to tell. */
enum { TC_PICTURE_HEAD_BYTES = 18 };
TERCEL_API bool tc_starts_as_picture(const uint8_t *file, size_t size);

TERCEL_API tercel_status tc_write_jpeg(const tc_picture *picture, FILE *stream);
TERCEL_API tercel_status tc_write_png(const tc_picture *picture, FILE *stream);
