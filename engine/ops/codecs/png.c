/* PNG through libpng. Samples are taken as stored, as they were by the libraries that models are
 * trained with; libpng's simplified interface would correct them for the file's gamma. */
#include "engine/ops/codecs/codecs.h"

#include <png.h>
#include <setjmp.h>
#include <string.h>

/* clang-format off */
#define PNG(X)                                                                                     \
    X(png_create_read_struct) X(png_create_info_struct) X(png_destroy_read_struct)                 \
    X(png_set_read_fn) X(png_read_info)                                                            \
    X(png_get_image_width) X(png_get_image_height) X(png_set_expand) X(png_set_strip_16)           \
    X(png_set_strip_alpha) X(png_set_gray_to_rgb) X(png_set_interlace_handling)                    \
    X(png_read_update_info) X(png_read_row)
/* clang-format on */

typedef struct decoding {
    TC_LIBRARY_FUNCTIONS(PNG) png;
    png_structp codec;
    png_infop info;
    jmp_buf escape;
    tc_picture *picture;
    size_t position;
} decoding;

/* libpng's callbacks could reach it only through the library, whose functions it holds. */
static _Thread_local decoding *current;

static void give_up(png_structp codec, png_const_charp message) {
    (void)codec, (void)message;
    longjmp(current->escape, 1);
}

/* Warnings concern colour profiles and text, which are not used. */
static void ignore(png_structp codec, png_const_charp message) {
    (void)codec, (void)message;
}

static void take_bytes(png_structp codec, png_bytep target, size_t size) {
    if (size > current->picture->file_size - current->position) give_up(codec, NULL);
    memcpy(target, current->picture->file + current->position, size);
    current->position += size;
}

static tc_status read_pixels(decoding *d) {
    tc_picture *picture = d->picture;
    png_structp codec = d->codec =
        d->png.png_create_read_struct(PNG_LIBPNG_VER_STRING, NULL, give_up, ignore);
    d->info = d->png.png_create_info_struct(codec);
    if (!d->info) return TC_FAIL(TERCEL_ERROR_MEMORY, "out of memory for a PNG decoder");
    d->png.png_set_read_fn(codec, NULL, take_bytes);
    d->png.png_read_info(codec, d->info);
    TC_TRY(tc_picture_allocate(picture, d->png.png_get_image_width(codec, d->info),
                               d->png.png_get_image_height(codec, d->info), 3));
    d->png.png_set_expand(codec);
    d->png.png_set_strip_16(codec);
    d->png.png_set_strip_alpha(codec);
    d->png.png_set_gray_to_rgb(codec);
    const int passes = d->png.png_set_interlace_handling(codec);
    d->png.png_read_update_info(codec, d->info);
    for (int pass = 0; pass < passes; pass++)
        for (int64_t y = 0; y < picture->height; y++)
            d->png.png_read_row(codec, picture->pixels + 3 * y * picture->width, NULL);
    picture->decoded = true;
    return TERCEL_OK;
}

static tc_status read_or_give_up(decoding *d) {
    if (setjmp(d->escape) == 0) return read_pixels(d);
    return TERCEL_OK;
}

tc_status tc_decode_png(tc_picture *picture) {
    decoding d = {.picture = picture};
    TC_TRY(TC_OPEN_LIBRARY("libpng16.so.16", PNG, &d.png));
    current = &d;
    const tc_status status = read_or_give_up(&d);
    d.png.png_destroy_read_struct(&d.codec, &d.info, NULL);
    current = NULL;
    return status;
}
