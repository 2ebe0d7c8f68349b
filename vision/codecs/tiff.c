/* TIFF through libtiff. */
#include "vision/codecs/codecs.h"

#include <tiffio.h>

#define DAMAGED() TC_DAMAGED("TIFF", "libtiff cannot read it")

/* Before libtiff 4.5, its messages could be kept off the terminal only for the whole process. */
#if TIFFLIB_VERSION >= 20221213

static tmsize_t read_tiff(thandle_t s, void *target, tmsize_t size) {
    return (tmsize_t)tc_cursor_read(s, target, (size_t)size);
}

static tmsize_t refuse_write(thandle_t s, void *source, tmsize_t size) {
    (void)s, (void)source, (void)size;
    return -1;
}

static toff_t size_of_tiff(thandle_t s) {
    return ((tc_cursor *)s)->decoding->file_size;
}

static toff_t seek_tiff(thandle_t handle, toff_t offset, int whence) {
    tc_cursor *s = handle;
    const toff_t origin = whence == SEEK_SET   ? 0
                          : whence == SEEK_CUR ? s->position
                                               : size_of_tiff(s);
    return s->position = origin + offset;
}

static int close_tiff(thandle_t s) {
    (void)s;
    return 0;
}

static int drop_message(TIFF *file, void *user, const char *module, const char *format,
                        va_list arguments) {
    (void)file, (void)user, (void)module, (void)format, (void)arguments;
    return 1;
}

/* Has libtiff leave the colours as they are stored, rather than multiply them by their alpha. True
 * if the file's are multiplied already. */
static bool keep_stored_colors(TIFF *file) {
    uint16_t count, *kinds;
    if (!TIFFGetField(file, TIFFTAG_EXTRASAMPLES, &count, &kinds) || count != 1) return false;
    if (kinds[0] == EXTRASAMPLE_ASSOCALPHA) return true;
    TIFFSetField(file, TIFFTAG_EXTRASAMPLES, 1, &(uint16_t){EXTRASAMPLE_ASSOCALPHA});
    return false;
}

static void divide_by_alpha(const tc_decoding *d) {
    for (int64_t i = 0; i < d->width * d->height; i++) {
        uint8_t *pixel = d->pixels + 4 * i;
        for (int c = 0; c < 3; c++)
            pixel[c] = pixel[3] ? (uint8_t)TC_LESSER(pixel[c] * 255 / pixel[3], 255) : 0;
    }
}

static tercel_status read_raster(TIFF *file, tc_decoding *d) {
    uint32_t width, height;
    if (!TIFFGetField(file, TIFFTAG_IMAGEWIDTH, &width) ||
        !TIFFGetField(file, TIFFTAG_IMAGELENGTH, &height))
        return DAMAGED();
    TC_VISION_TRY(tc_allocate_pixels(d, width, height, 4));
    const bool premultiplied = keep_stored_colors(file);
    /* libtiff can mirror but not turn, so it is asked for the stored orientation. */
    uint16_t orientation = ORIENTATION_TOPLEFT;
    TIFFGetField(file, TIFFTAG_ORIENTATION, &orientation);
    d->orientation = orientation;
    /* Red is the low byte of each word, and so the first in memory. */
    if (!TIFFReadRGBAImageOriented(file, width, height, (void *)d->pixels, orientation, 1))
        return DAMAGED();
    if (premultiplied) divide_by_alpha(d);
    return TERCEL_OK;
}

tercel_status tc_decode_tiff(tc_decoding *d) {
    TIFFOpenOptions *options = TIFFOpenOptionsAlloc();
    if (!options) return TC_NO_MEMORY();
    TIFFOpenOptionsSetErrorHandlerExtR(options, drop_message, NULL);
    TIFFOpenOptionsSetWarningHandlerExtR(options, drop_message, NULL);
    tc_cursor s = {.decoding = d};
    TIFF *file = TIFFClientOpenExt("", "rm", &s, read_tiff, refuse_write, seek_tiff, close_tiff,
                                   size_of_tiff, NULL, NULL, options);
    TIFFOpenOptionsFree(options);
    if (!file) return DAMAGED();
    const tercel_status status = read_raster(file, d);
    TIFFClose(file);
    return status;
}

#else

tercel_status tc_decode_tiff(tc_decoding *d) {
    (void)d;
    return TC_VISION_FAIL(TERCEL_ERROR_UNSUPPORTED,
                          "TIFF needs a build of Tercel with libtiff 4.5 or later");
}

#endif
