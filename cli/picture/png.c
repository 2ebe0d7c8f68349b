/* PNG through libpng. Samples are taken as stored, without gamma correction, as they were by the
 * libraries that models are trained with. */
#include "cli/picture/picture.h"

#include <png.h>
#include <string.h>

#include "cli/base/memory.h"

static void on_error(png_structp png, png_const_charp message) {
    tc_set_problem("%s", message);
    png_longjmp(png, 1);
}

/* Warnings concern colour profiles and text, which are not used. */
static void on_warning(png_structp png, png_const_charp message) {
    (void)png;
    (void)message;
}

static void take_bytes(png_structp png, png_bytep out, size_t size) {
    tc_bytes *bytes = png_get_io_ptr(png);
    if (size > bytes->size) png_error(png, "the file ends early");
    memcpy(out, bytes->data, size);
    *bytes = (tc_bytes){bytes->data + size, bytes->size - size};
}

static tc_exit read_picture(png_structp png, png_infop info, tc_picture *picture,
                            int *orientation) {
    png_read_info(png, info);
    TC_NEED(tc_picture_new(png_get_image_width(png, info), png_get_image_height(png, info),
                           png_get_bit_depth(png, info) == 16, picture));
    png_set_expand(png);
    if (__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__) png_set_swap(png);
    png_set_strip_alpha(png);
    png_set_gray_to_rgb(png);
    const int passes = png_set_interlace_handling(png);
    png_read_update_info(png, info);
    for (int pass = 0; pass < passes; pass++)
        for (int y = 0; y < picture->height; y++) png_read_row(png, tc_pixel(picture, 0, y), NULL);
    png_read_end(png, info);
    png_uint_32 exif_size = 0;
    png_bytep exif = NULL;
    if (png_get_eXIf_1(png, info, &exif_size, &exif))
        *orientation = tc_exif_orientation(exif, exif_size);
    return TC_EXIT_OK;
}

tc_exit tc_png_decode(tc_bytes bytes, tc_picture *picture, int *orientation) {
    png_structp png =
        tc_or_exit(png_create_read_struct(PNG_LIBPNG_VER_STRING, NULL, on_error, on_warning));
    png_infop info = tc_or_exit(png_create_info_struct(png));
    if (setjmp(png_jmpbuf(png))) {
        png_destroy_read_struct(&png, &info, NULL);
        return TC_REFUSE("it is a truncated or damaged PNG (%s)", tc_problem());
    }
    png_set_read_fn(png, &bytes, take_bytes);
    const tc_exit status = read_picture(png, info, picture, orientation);
    png_destroy_read_struct(&png, &info, NULL);
    return status;
}

tc_exit tc_png_encode(const tc_picture *picture, FILE *stream) {
    png_image image = {.version = PNG_IMAGE_VERSION,
                       .width = (png_uint_32)picture->width,
                       .height = (png_uint_32)picture->height,
                       .format = PNG_FORMAT_RGB};
    if (png_image_write_to_stdio(&image, stream, 0, picture->rgb, 0, NULL)) return TC_EXIT_OK;
    return TC_REFUSE("%s", image.message);
}
