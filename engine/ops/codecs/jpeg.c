/* JPEG through libjpeg, whose warnings tell harmless flaws from lost pixels. */
#include "engine/ops/codecs/codecs.h"

#include <setjmp.h>
#include <stdio.h>

#include <jerror.h>
#include <jpeglib.h>

/* clang-format off */
#define JPEG(X)                                                                                    \
    X(jpeg_std_error) X(jpeg_CreateDecompress) X(jpeg_mem_src) X(jpeg_read_header)                 \
    X(jpeg_has_multiple_scans) X(jpeg_start_decompress) X(jpeg_read_scanlines)                     \
    X(jpeg_destroy_decompress)
/* clang-format on */

/* The structs differ with the version of the interface, which names the library. */
#define LIBRARY (JPEG_LIB_VERSION == 62 ? "libjpeg.so.62" : "libjpeg.so.8")

/* Each scan goes over the whole picture, so a small file with very many takes very long. */
enum { MOST_SCANS = 500 };

typedef struct decoding {
    struct jpeg_decompress_struct codec;
    struct jpeg_error_mgr errors;
    struct jpeg_progress_mgr progress;
    TC_LIBRARY_FUNCTIONS(JPEG) jpeg;
    jmp_buf escape;
    bool needs_end_marker; /* as nothing else would show that data is missing */
} decoding;

static void give_up(j_common_ptr codec) {
    longjmp(((decoding *)codec)->escape, 1);
}

static void on_message(j_common_ptr codec, int level) {
    const int code = codec->err->msg_code;
    const bool pixels_lost = code == JWRN_HIT_MARKER || code == JWRN_HUFF_BAD_CODE ||
                             code == JWRN_MUST_RESYNC ||
                             (code == JWRN_JPEG_EOF && ((decoding *)codec)->needs_end_marker);
    if (level < 0 && pixels_lost) give_up(codec);
}

static void on_progress(j_common_ptr codec) {
    if (((decoding *)codec)->codec.input_scan_number > MOST_SCANS) give_up(codec);
}

/* Adobe's files hold the inks inverted, so each is already the light that is left. */
static void inks_to_light(const tc_picture *picture) {
    for (int64_t i = 0; i < picture->width * picture->height; i++) {
        uint8_t *pixel = picture->pixels + 4 * i;
        for (int c = 0; c < 3; c++) pixel[c] = (uint8_t)((pixel[c] * pixel[3] + 127) / 255);
    }
}

static tc_status read_pixels(decoding *d, tc_picture *picture) {
    struct jpeg_decompress_struct *codec = &d->codec;
    d->jpeg.jpeg_CreateDecompress(codec, JPEG_LIB_VERSION, sizeof *codec);
    codec->progress = &d->progress;
    d->jpeg.jpeg_mem_src(codec, picture->file, picture->file_size);
    d->jpeg.jpeg_read_header(codec, TRUE);
    d->needs_end_marker = d->jpeg.jpeg_has_multiple_scans(codec) || codec->arith_code;
    const bool inks = codec->num_components == 4;
    codec->out_color_space = inks ? JCS_CMYK : JCS_RGB;
    TC_TRY(tc_picture_allocate(picture, codec->image_width, codec->image_height, inks ? 4 : 3));
    d->jpeg.jpeg_start_decompress(codec);
    for (int64_t y = 0; y < picture->height; y++)
        d->jpeg.jpeg_read_scanlines(
            codec, &(JSAMPROW){picture->pixels + y * picture->width * picture->channels}, 1);
    if (inks) inks_to_light(picture);
    picture->decoded = true;
    return TERCEL_OK;
}

static tc_status read_or_give_up(decoding *d, tc_picture *picture) {
    if (setjmp(d->escape) == 0) return read_pixels(d, picture);
    if (d->errors.msg_code != JERR_OUT_OF_MEMORY) return TERCEL_OK;
    return TC_FAIL(TERCEL_ERROR_MEMORY, "out of memory for a JPEG decoder");
}

tc_status tc_decode_jpeg(tc_picture *picture) {
    decoding d = {.progress.progress_monitor = on_progress, .needs_end_marker = true};
    TC_TRY(TC_OPEN_LIBRARY(LIBRARY, JPEG, &d.jpeg));
    d.codec.err = d.jpeg.jpeg_std_error(&d.errors);
    d.errors.error_exit = give_up;
    d.errors.emit_message = on_message;
    const tc_status status = read_or_give_up(&d, picture);
    d.jpeg.jpeg_destroy_decompress(&d.codec);
    return status;
}
