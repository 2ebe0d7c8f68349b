/* TIFF and JPEG 2000, whose libraries read through callbacks. */
#include "engine/ops/codecs/codecs.h"

#include <openjpeg.h>
#include <stdio.h>
#include <string.h>
#include <tiffio.h>

typedef struct stream {
    const tc_picture *picture;
    uint64_t position; /* may lie past the end */
} stream;

static size_t read_stream(stream *s, void *target, size_t size) {
    if (s->position >= s->picture->file_size) return 0;
    size = TC_MIN(size, s->picture->file_size - s->position);
    memcpy(target, s->picture->file + s->position, size);
    s->position += size;
    return size;
}

/* Before libtiff 4.5, its messages could be kept off the terminal only for the whole process. */
#if TIFFLIB_VERSION >= 20221213

// clang-format off
#define LIBTIFF(X)                                                                                 \
    X(TIFFOpenOptionsAlloc) X(TIFFOpenOptionsFree) X(TIFFOpenOptionsSetErrorHandlerExtR)           \
    X(TIFFOpenOptionsSetWarningHandlerExtR) X(TIFFClientOpenExt) X(TIFFGetField)                   \
    X(TIFFSetField) X(TIFFReadRGBAImageOriented) X(TIFFClose)
// clang-format on
typedef TC_LIBRARY_FUNCTIONS(LIBTIFF) tiff_library;

static tmsize_t read_tiff(thandle_t s, void *target, tmsize_t size) {
    return (tmsize_t)read_stream(s, target, (size_t)size);
}

static tmsize_t refuse_write(thandle_t s, void *source, tmsize_t size) {
    (void)s, (void)source, (void)size;
    return -1;
}

static toff_t size_of_tiff(thandle_t s) {
    return ((stream *)s)->picture->file_size;
}

static toff_t seek_tiff(thandle_t handle, toff_t offset, int whence) {
    stream *s = handle;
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
static bool keep_stored_colors(const tiff_library *tiff, TIFF *file) {
    uint16_t count, *kinds;
    if (!tiff->TIFFGetField(file, TIFFTAG_EXTRASAMPLES, &count, &kinds) || count != 1) return false;
    if (kinds[0] == EXTRASAMPLE_ASSOCALPHA) return true;
    tiff->TIFFSetField(file, TIFFTAG_EXTRASAMPLES, 1, &(uint16_t){EXTRASAMPLE_ASSOCALPHA});
    return false;
}

static void divide_by_alpha(const tc_picture *picture) {
    for (int64_t i = 0; i < picture->width * picture->height; i++) {
        uint8_t *pixel = picture->pixels + 4 * i;
        for (int c = 0; c < 3; c++)
            pixel[c] = pixel[3] ? (uint8_t)TC_MIN(pixel[c] * 255 / pixel[3], 255) : 0;
    }
}

static tc_status read_raster(const tiff_library *tiff, TIFF *file, tc_picture *picture) {
    uint32_t width, height;
    if (!tiff->TIFFGetField(file, TIFFTAG_IMAGEWIDTH, &width) ||
        !tiff->TIFFGetField(file, TIFFTAG_IMAGELENGTH, &height))
        return TERCEL_OK;
    TC_TRY(tc_picture_allocate(picture, width, height, 4));
    const bool premultiplied = keep_stored_colors(tiff, file);
    /* libtiff can mirror but not turn, so it is asked for the stored orientation. */
    uint16_t orientation = ORIENTATION_TOPLEFT;
    tiff->TIFFGetField(file, TIFFTAG_ORIENTATION, &orientation);
    picture->orientation = orientation;
    /* Red is the low byte of each word, and so the first in memory. */
    picture->decoded = tiff->TIFFReadRGBAImageOriented(file, width, height, (void *)picture->pixels,
                                                       orientation, 1) != 0;
    if (premultiplied) divide_by_alpha(picture);
    return TERCEL_OK;
}

tc_status tc_decode_tiff(tc_picture *picture) {
    tiff_library tiff;
    TC_TRY(TC_OPEN_LIBRARY("libtiff.so.6", LIBTIFF, &tiff));
    TIFFOpenOptions *options = tiff.TIFFOpenOptionsAlloc();
    if (!options) return TC_FAIL(TERCEL_ERROR_MEMORY, "out of memory for a TIFF decoder");
    tiff.TIFFOpenOptionsSetErrorHandlerExtR(options, drop_message, NULL);
    tiff.TIFFOpenOptionsSetWarningHandlerExtR(options, drop_message, NULL);
    stream s = {picture};
    TIFF *file = tiff.TIFFClientOpenExt("", "rm", &s, read_tiff, refuse_write, seek_tiff,
                                        close_tiff, size_of_tiff, NULL, NULL, options);
    tiff.TIFFOpenOptionsFree(options);
    if (!file) return TERCEL_OK;
    const tc_status status = read_raster(&tiff, file, picture);
    tiff.TIFFClose(file);
    return status;
}

#else

tc_status tc_decode_tiff(tc_picture *picture) {
    (void)picture;
    return TC_UNSUPPORTED("TIFF needs a build of Tercel with libtiff 4.5 or later");
}

#endif

// clang-format off
#define OPENJPEG(X)                                                                                \
    X(opj_create_decompress) X(opj_destroy_codec) X(opj_set_default_decoder_parameters)            \
    X(opj_setup_decoder) X(opj_read_header) X(opj_decode) X(opj_image_destroy)                     \
    X(opj_stream_default_create) X(opj_stream_destroy) X(opj_stream_set_read_function)             \
    X(opj_stream_set_skip_function) X(opj_stream_set_seek_function) X(opj_stream_set_user_data)    \
    X(opj_stream_set_user_data_length)
// clang-format on
typedef TC_LIBRARY_FUNCTIONS(OPENJPEG) openjpeg_library;

static OPJ_SIZE_T read_jpeg2000(void *target, OPJ_SIZE_T size, void *s) {
    const size_t count = read_stream(s, target, size);
    return count ? count : (OPJ_SIZE_T)-1;
}

static OPJ_OFF_T skip_jpeg2000(OPJ_OFF_T size, void *s) {
    ((stream *)s)->position += (uint64_t)size;
    return size;
}

static OPJ_BOOL seek_jpeg2000(OPJ_OFF_T position, void *s) {
    ((stream *)s)->position = (uint64_t)position;
    return OPJ_TRUE;
}

/* From 0 to 255. A plane may have fewer samples than the picture has pixels. */
static double sample(const tc_picture *picture, const opj_image_comp_t *plane, int64_t pixel) {
    const int64_t row = pixel / picture->width * plane->h / picture->height;
    const int64_t column = pixel % picture->width * plane->w / picture->width;
    const double levels = (double)(1ULL << plane->prec);
    return (plane->data[row * plane->w + column] + (plane->sgnd ? levels / 2 : 0)) * 255 /
           (levels - 1);
}

static bool interleave(const opj_image_t *image, const tc_picture *picture) {
    const opj_image_comp_t *planes[3];
    for (unsigned c = 0; c < 3; c++) {
        const opj_image_comp_t *plane = planes[c] = &image->comps[image->numcomps < 3 ? 0 : c];
        if (!plane->data || !plane->w || !plane->h || plane->prec < 1 || plane->prec > 31)
            return false;
    }
    for (int64_t i = 0; i < picture->width * picture->height; i++) {
        double color[3];
        for (int c = 0; c < 3; c++) color[c] = sample(picture, planes[c], i);
        if (image->color_space == OPJ_CLRSPC_SYCC && image->numcomps >= 3) {
            const double y = color[0], blue = color[1] - 128, red = color[2] - 128;
            color[0] = y + 1.402 * red;
            color[1] = y - 0.344136 * blue - 0.714136 * red;
            color[2] = y + 1.772 * blue;
        }
        for (int c = 0; c < 3; c++)
            picture->pixels[3 * i + c] = (uint8_t)(TC_MIN(TC_MAX(color[c], 0), 255) + 0.5);
    }
    return true;
}

static tc_status read_planes(const openjpeg_library *opj, opj_codec_t *codec, opj_stream_t *source,
                             tc_picture *picture) {
    stream s = {picture};
    opj->opj_stream_set_read_function(source, read_jpeg2000);
    opj->opj_stream_set_skip_function(source, skip_jpeg2000);
    opj->opj_stream_set_seek_function(source, seek_jpeg2000);
    opj->opj_stream_set_user_data(source, &s, NULL);
    opj->opj_stream_set_user_data_length(source, picture->file_size);
    opj_dparameters_t parameters;
    opj->opj_set_default_decoder_parameters(&parameters);
    opj_image_t *image = NULL;
    tc_status status = TERCEL_OK;
    if (opj->opj_setup_decoder(codec, &parameters) && opj->opj_read_header(source, codec, &image) &&
        image->numcomps > 0) {
        status = tc_picture_allocate(picture, image->comps[0].w, image->comps[0].h, 3);
        picture->decoded = status == TERCEL_OK && opj->opj_decode(codec, source, image) &&
                           interleave(image, picture);
    }
    opj->opj_image_destroy(image);
    return status;
}

tc_status tc_decode_jpeg2000(tc_picture *picture) {
    openjpeg_library opj;
    TC_TRY(TC_OPEN_LIBRARY("libopenjp2.so.7", OPENJPEG, &opj));
    const bool bare = picture->file[0] != 0;
    opj_codec_t *codec = opj.opj_create_decompress(bare ? OPJ_CODEC_J2K : OPJ_CODEC_JP2);
    opj_stream_t *source = opj.opj_stream_default_create(OPJ_TRUE);
    const tc_status status = codec && source
                                 ? read_planes(&opj, codec, source, picture)
                                 : TC_FAIL(TERCEL_ERROR_MEMORY, "out of memory for a decoder");
    opj.opj_stream_destroy(source);
    opj.opj_destroy_codec(codec);
    return status;
}
