/* JPEG through libjpeg, whose warnings tell harmless flaws from lost pixels. */
#include "vision/codecs/codecs.h"

#include <jerror.h>
#include <jpeglib.h>
#include <setjmp.h>
#include <string.h>

enum { EXIF_MARKER = JPEG_APP0 + 1, EXIF_HEADER_BYTES = 6, SAVED_QUALITY = 92 };
/* Each scan goes over the whole picture, so a small file with very many takes very long. */
enum { MOST_SCANS = 500 };

typedef struct jpeg_errors {
    struct jpeg_error_mgr manager;
    jmp_buf escape;
    char message[JMSG_LENGTH_MAX];
    bool lacks_end_marker;
} jpeg_errors;

static void on_error(j_common_ptr codec) {
    jpeg_errors *errors = (jpeg_errors *)codec->err;
    codec->err->format_message(codec, errors->message);
    longjmp(errors->escape, 1);
}

/* libjpeg fills in lost pixels with a warning. Detections in such a picture would mislead. */
static void on_message(j_common_ptr codec, int level) {
    const int code = codec->err->msg_code;
    if (level >= 0) return;
    if (code == JWRN_JPEG_EOF) ((jpeg_errors *)codec->err)->lacks_end_marker = true;
    if (code == JWRN_HIT_MARKER || code == JWRN_HUFF_BAD_CODE || code == JWRN_MUST_RESYNC)
        on_error(codec);
}

static void on_progress(j_common_ptr codec) {
    jpeg_errors *errors = (jpeg_errors *)codec->err;
    if (((j_decompress_ptr)codec)->input_scan_number <= MOST_SCANS) return;
    snprintf(errors->message, sizeof errors->message, "it has over %d scans", MOST_SCANS);
    longjmp(errors->escape, 1);
}

static struct jpeg_error_mgr *catch_errors(jpeg_errors *errors) {
    jpeg_std_error(&errors->manager);
    errors->manager.error_exit = on_error;
    errors->manager.emit_message = on_message;
    errors->lacks_end_marker = false;
    return &errors->manager;
}

static tercel_status read_orientation(const struct jpeg_decompress_struct *codec, tc_decoding *d) {
    for (jpeg_saved_marker_ptr marker = codec->marker_list; marker; marker = marker->next)
        if (marker->data_length > EXIF_HEADER_BYTES && memcmp(marker->data, "Exif", 4) == 0)
            return tc_read_exif(d, marker->data + EXIF_HEADER_BYTES,
                                marker->data_length - EXIF_HEADER_BYTES);
    return TERCEL_OK;
}

/* Four-channel files follow Photoshop, which stores 255 minus the ink. */
static void inks_to_rgb(const uint8_t *inks, int64_t width, uint8_t *rgb) {
    for (int64_t x = 0; x < width; x++, inks += 4)
        for (int c = 0; c < 3; c++) *rgb++ = (uint8_t)((inks[c] * inks[3] + 127) / 255);
}

static void read_rows(struct jpeg_decompress_struct *codec, const tc_decoding *d) {
    const bool inks = codec->num_components == 4;
    codec->out_color_space = inks ? JCS_CMYK : JCS_RGB;
    jpeg_start_decompress(codec);
    JSAMPARRAY ink_row =
        codec->mem->alloc_sarray((j_common_ptr)codec, JPOOL_IMAGE, 4 * codec->output_width, 1);
    for (int64_t y = 0; y < d->height; y++) {
        JSAMPROW row = d->pixels + 3 * y * d->width;
        jpeg_read_scanlines(codec, inks ? ink_row : &row, 1);
        if (inks) inks_to_rgb(*ink_row, d->width, row);
    }
}

/* For a file without its end marker. A scan that is cut short gives a warning, unless it is
 * arithmetic, but one that is missing altogether gives none. */
static bool has_every_scan(const struct jpeg_decompress_struct *codec) {
    for (int c = 0; c < codec->num_components; c++) {
        if (!codec->comp_info[c].quant_table) return false;
        for (int k = 0; codec->coef_bits && k < DCTSIZE2; k++)
            if (codec->coef_bits[c][k] != 0) return false;
    }
    return !codec->arith_code;
}

static tercel_status read_picture(struct jpeg_decompress_struct *codec, tc_decoding *d) {
    struct jpeg_progress_mgr progress = {.progress_monitor = on_progress};
    jpeg_create_decompress(codec);
    codec->progress = &progress;
    jpeg_mem_src(codec, d->file, d->file_size);
    jpeg_save_markers(codec, EXIF_MARKER, 0xffff);
    jpeg_read_header(codec, TRUE);
    tercel_status status = read_orientation(codec, d);
    if (status == TERCEL_OK)
        status = tc_allocate_pixels(d, codec->image_width, codec->image_height, 3);
    if (status == TERCEL_OK) read_rows(codec, d);
    codec->progress = NULL;
    if (status == TERCEL_OK && ((jpeg_errors *)codec->err)->lacks_end_marker &&
        !has_every_scan(codec))
        return TC_DAMAGED("JPEG", "the file ends early");
    return status;
}

tercel_status tc_decode_jpeg(tc_decoding *d) {
    jpeg_errors errors;
    struct jpeg_decompress_struct codec = {.err = catch_errors(&errors)};
    if (setjmp(errors.escape)) {
        jpeg_destroy_decompress(&codec);
        return errors.manager.msg_code == JERR_OUT_OF_MEMORY ? TC_NO_MEMORY()
                                                             : TC_DAMAGED("JPEG", errors.message);
    }
    const tercel_status status = read_picture(&codec, d);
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

tercel_status tc_write_jpeg(const tc_picture *picture, FILE *stream) {
    jpeg_errors errors;
    struct jpeg_compress_struct codec = {.err = catch_errors(&errors)};
    if (setjmp(errors.escape)) {
        jpeg_destroy_compress(&codec);
        return TC_VISION_FAIL(TERCEL_ERROR_IO, "%s", errors.message);
    }
    write_picture(&codec, picture, stream);
    jpeg_destroy_compress(&codec);
    return TERCEL_OK;
}
