/* JPEG through libjpeg-turbo. */
#include "cli/picture/picture.h"

#include <jerror.h>
#include <jpeglib.h>
#include <setjmp.h>
#include <string.h>

enum { EXIF_MARKER = JPEG_APP0 + 1, EXIF_HEADER_BYTES = 6, SAVED_QUALITY = 92 };

typedef struct jpeg_errors {
    struct jpeg_error_mgr manager;
    jmp_buf escape;
} jpeg_errors;

static void on_error(j_common_ptr codec) {
    char message[JMSG_LENGTH_MAX];
    codec->err->format_message(codec, message);
    tc_set_problem("%s", message);
    longjmp(((jpeg_errors *)codec->err)->escape, 1);
}

/* libjpeg fills in lost pixels with a warning. Detections in such a picture would mislead. */
static void on_message(j_common_ptr codec, int level) {
    const int code = codec->err->msg_code;
    if (level < 0 && (code == JWRN_JPEG_EOF || code == JWRN_HIT_MARKER ||
                      code == JWRN_HUFF_BAD_CODE || code == JWRN_MUST_RESYNC))
        on_error(codec);
}

static struct jpeg_error_mgr *catch_errors(jpeg_errors *errors) {
    jpeg_std_error(&errors->manager);
    errors->manager.error_exit = on_error;
    errors->manager.emit_message = on_message;
    return &errors->manager;
}

static void read_orientation(const struct jpeg_decompress_struct *codec, int *orientation) {
    for (jpeg_saved_marker_ptr marker = codec->marker_list; marker; marker = marker->next) {
        if (marker->data_length <= EXIF_HEADER_BYTES || memcmp(marker->data, "Exif", 4) != 0)
            continue;
        *orientation = tc_exif_orientation(marker->data + EXIF_HEADER_BYTES,
                                           marker->data_length - EXIF_HEADER_BYTES);
        return;
    }
}

/* Four-channel files follow Photoshop, which stores 255 minus the ink. */
static void inks_to_rgb(const uint8_t *inks, int width, uint8_t *rgb) {
    for (int x = 0; x < width; x++, inks += 4)
        for (int c = 0; c < 3; c++) *rgb++ = (uint8_t)((inks[c] * inks[3] + 127) / 255);
}

static tc_exit read_picture(struct jpeg_decompress_struct *codec, tc_bytes bytes,
                            tc_picture *picture, int *orientation) {
    jpeg_create_decompress(codec);
    jpeg_mem_src(codec, bytes.data, bytes.size);
    jpeg_save_markers(codec, EXIF_MARKER, 0xffff);
    jpeg_read_header(codec, TRUE);
    read_orientation(codec, orientation);
    TC_NEED(tc_picture_new(codec->image_width, codec->image_height, false, picture));
    const bool inks = codec->num_components == 4;
    codec->out_color_space = inks ? JCS_CMYK : JCS_RGB;
    jpeg_start_decompress(codec);
    JSAMPARRAY ink_row =
        codec->mem->alloc_sarray((j_common_ptr)codec, JPOOL_IMAGE, 4 * codec->output_width, 1);
    for (int y = 0; y < picture->height; y++) {
        JSAMPROW row = tc_pixel(picture, 0, y);
        jpeg_read_scanlines(codec, inks ? ink_row : &row, 1);
        if (inks) inks_to_rgb(*ink_row, picture->width, row);
    }
    return TC_EXIT_OK;
}

tc_exit tc_jpeg_decode(tc_bytes bytes, tc_picture *picture, int *orientation) {
    jpeg_errors errors;
    struct jpeg_decompress_struct codec = {.err = catch_errors(&errors)};
    if (setjmp(errors.escape)) {
        jpeg_destroy_decompress(&codec);
        return TC_REFUSE("it is a truncated or damaged JPEG (%s)", tc_problem());
    }
    const tc_exit status = read_picture(&codec, bytes, picture, orientation);
    jpeg_destroy_decompress(&codec);
    return status;
}

static void write_picture(struct jpeg_compress_struct *codec, const tc_picture *picture,
                          FILE *stream) {
    jpeg_create_compress(codec);
    jpeg_stdio_dest(codec, stream);
    codec->image_width = (JDIMENSION)picture->width;
    codec->image_height = (JDIMENSION)picture->height;
    codec->input_components = 3;
    codec->in_color_space = JCS_RGB;
    jpeg_set_defaults(codec);
    jpeg_set_quality(codec, SAVED_QUALITY, TRUE);
    jpeg_start_compress(codec, TRUE);
    for (int y = 0; y < picture->height; y++)
        jpeg_write_scanlines(codec, &(JSAMPROW){tc_pixel(picture, 0, y)}, 1);
    jpeg_finish_compress(codec);
}

tc_exit tc_jpeg_encode(const tc_picture *picture, FILE *stream) {
    jpeg_errors errors;
    struct jpeg_compress_struct codec = {.err = catch_errors(&errors)};
    if (setjmp(errors.escape)) {
        jpeg_destroy_compress(&codec);
        return TC_EXIT_BAD_INPUT;
    }
    write_picture(&codec, picture, stream);
    jpeg_destroy_compress(&codec);
    return TC_EXIT_OK;
}
