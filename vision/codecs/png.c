/* PNG through libpng. Samples are taken as stored, without gamma correction, as they were by the
 * libraries that models are trained with. */
#include "vision/codecs/codecs.h"

#include <png.h>

static void on_error(png_structp png, png_const_charp message) {
    (void)TC_DAMAGED("PNG", message);
    png_longjmp(png, 1);
}

/* Warnings concern colour profiles and text, which are not used. */
static void on_warning(png_structp png, png_const_charp message) {
    (void)png;
    (void)message;
}

static void take_bytes(png_structp png, png_bytep target, size_t size) {
    if (tc_cursor_read(png_get_io_ptr(png), target, size) < size)
        png_error(png, "the file ends early");
}

/* EXIF data may follow the pixels. A file that ends among those chunks has lost no pixel. */
static bool read_last_chunks(png_structp png, png_infop info) {
    if (setjmp(png_jmpbuf(png))) {
        const tc_cursor *cursor = png_get_io_ptr(png);
        return cursor->position == cursor->decoding->file_size;
    }
    png_read_end(png, info);
    return true;
}

static tercel_status read_picture(png_structp png, png_infop info, tc_decoding *d) {
    png_read_info(png, info);
    const bool deep = d->request->keeps_depth && png_get_bit_depth(png, info) == 16;
    TC_VISION_TRY(tc_allocate_pixels(d, png_get_image_width(png, info),
                                     png_get_image_height(png, info), deep ? 6 : 3));
    png_set_expand(png);
    if (!deep) png_set_strip_16(png);
    if (deep && __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__) png_set_swap(png);
    png_set_strip_alpha(png);
    png_set_gray_to_rgb(png);
    const int passes = png_set_interlace_handling(png);
    png_read_update_info(png, info);
    for (int pass = 0; pass < passes; pass++)
        for (int64_t y = 0; y < d->height; y++)
            png_read_row(png, d->pixels + y * d->width * d->pixel_bytes, NULL);
    if (!d->request->obeys_exif) return TERCEL_OK;
    if (!read_last_chunks(png, info)) return TERCEL_ERROR_INVALID;
    png_uint_32 size = 0;
    png_bytep exif = NULL;
    return png_get_eXIf_1(png, info, &size, &exif) ? tc_read_exif(d, exif, size) : TERCEL_OK;
}

static tercel_status read_or_give_up(png_structp png, png_infop info, tc_decoding *d) {
    if (setjmp(png_jmpbuf(png))) return TERCEL_ERROR_INVALID;
    return read_picture(png, info, d);
}

tercel_status tc_decode_png(tc_decoding *d) {
    tc_cursor cursor = {.decoding = d};
    png_structp png = png_create_read_struct(PNG_LIBPNG_VER_STRING, NULL, on_error, on_warning);
    png_infop info = png_create_info_struct(png);
    png_set_read_fn(png, &cursor, take_bytes);
    const tercel_status status = info ? read_or_give_up(png, info, d) : TC_NO_MEMORY();
    png_destroy_read_struct(&png, &info, NULL);
    return status;
}

tercel_status tc_write_png(const tc_picture *picture, FILE *stream) {
    png_image image = {.version = PNG_IMAGE_VERSION,
                       .width = (png_uint_32)picture->width,
                       .height = (png_uint_32)picture->height,
                       .format = PNG_FORMAT_RGB};
    if (png_image_write_to_stdio(&image, stream, 0, picture->rgb, 0, NULL)) return TERCEL_OK;
    return TC_VISION_FAIL(TERCEL_ERROR_IO, "%s", image.message);
}
