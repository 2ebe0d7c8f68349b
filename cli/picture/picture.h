/* Pictures in memory, and the JPEG and PNG files that they come from. */
#ifndef TC_CLI_PICTURE_H
#define TC_CLI_PICTURE_H

#include "cli/base/file.h"

#define TC_JPEG_MAGIC "\xff\xd8\xff"
#define TC_PNG_MAGIC "\x89PNG"

typedef struct tc_picture {
    int width;
    int height;
    uint8_t *rgb; /* three samples a pixel, row by row; the owner frees it */
    bool deep;    /* a sample is a uint16_t rather than a byte */
} tc_picture;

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

tc_exit tc_picture_new(int64_t width, int64_t height, bool deep, tc_picture *picture);

/* A copy with a byte a sample, which is what painting and saving take. */
tc_exit tc_picture_to_bytes(const tc_picture *picture, tc_picture *copy);

bool tc_is_picture(tc_bytes bytes);

/* Any JPEG or PNG, turned upright as its EXIF data says. Alpha is dropped. */
tc_exit tc_picture_decode(tc_bytes bytes, tc_picture *picture);

/* As JPEG if the name ends in .jpg or .jpeg, else as PNG. */
tc_exit tc_picture_save(const tc_picture *picture, const char *path);

/* The codecs. `orientation` receives EXIF's, 1 to 8. On failure the caller frees the picture. */
tc_exit tc_jpeg_decode(tc_bytes bytes, tc_picture *picture, int *orientation);
tc_exit tc_png_decode(tc_bytes bytes, tc_picture *picture, int *orientation);
tc_exit tc_jpeg_encode(const tc_picture *picture, FILE *stream);
tc_exit tc_png_encode(const tc_picture *picture, FILE *stream);

/* From EXIF data that starts at its TIFF header; 1 if it says nothing. */
int tc_exif_orientation(const unsigned char *tiff, size_t size);

#endif
