/* JPEG 2000 through OpenJPEG. */
#include "vision/codecs/codecs.h"

#include <math.h>
#include <openjpeg.h>

#define DAMAGED() TC_DAMAGED("JPEG 2000", "OpenJPEG cannot read it")

static OPJ_SIZE_T read_jpeg2000(void *target, OPJ_SIZE_T size, void *s) {
    const size_t count = tc_cursor_read(s, target, size);
    return count ? count : (OPJ_SIZE_T)-1;
}

static OPJ_OFF_T skip_jpeg2000(OPJ_OFF_T size, void *s) {
    ((tc_cursor *)s)->position += (uint64_t)size;
    return size;
}

static OPJ_BOOL seek_jpeg2000(OPJ_OFF_T position, void *s) {
    ((tc_cursor *)s)->position = (uint64_t)position;
    return OPJ_TRUE;
}

/* From 0 to 255. A plane may have fewer samples than the picture has pixels. */
static double sample(const tc_decoding *d, const opj_image_comp_t *plane, int64_t pixel) {
    const int64_t row = pixel / d->width * plane->h / d->height;
    const int64_t column = pixel % d->width * plane->w / d->width;
    const double levels = (double)(1ULL << plane->prec);
    return (plane->data[row * plane->w + column] + (plane->sgnd ? levels / 2 : 0)) * 255 /
           (levels - 1);
}

static bool interleave(const opj_image_t *image, const tc_decoding *d) {
    const opj_image_comp_t *planes[3];
    for (unsigned c = 0; c < 3; c++) {
        const opj_image_comp_t *plane = planes[c] = &image->comps[image->numcomps < 3 ? 0 : c];
        if (!plane->data || !plane->w || !plane->h || plane->prec < 1 || plane->prec > 31)
            return false;
    }
    for (int64_t i = 0; i < d->width * d->height; i++) {
        double color[3];
        for (int c = 0; c < 3; c++) color[c] = sample(d, planes[c], i);
        if (image->color_space == OPJ_CLRSPC_SYCC && image->numcomps >= 3) {
            const double y = color[0], blue = color[1] - 128, red = color[2] - 128;
            color[0] = y + 1.402 * red;
            color[1] = y - 0.344136 * blue - 0.714136 * red;
            color[2] = y + 1.772 * blue;
        }
        for (int c = 0; c < 3; c++)
            d->pixels[3 * i + c] = (uint8_t)(fmin(fmax(color[c], 0), 255) + 0.5);
    }
    return true;
}

static tercel_status read_planes(opj_codec_t *codec, opj_stream_t *source, tc_decoding *d) {
    tc_cursor s = {.decoding = d};
    opj_stream_set_read_function(source, read_jpeg2000);
    opj_stream_set_skip_function(source, skip_jpeg2000);
    opj_stream_set_seek_function(source, seek_jpeg2000);
    opj_stream_set_user_data(source, &s, NULL);
    opj_stream_set_user_data_length(source, d->file_size);
    opj_dparameters_t parameters;
    opj_set_default_decoder_parameters(&parameters);
    opj_image_t *image = NULL;
    tercel_status status = TERCEL_ERROR_INVALID;
    if (opj_setup_decoder(codec, &parameters) && opj_read_header(source, codec, &image) &&
        image->numcomps > 0) {
        status = tc_allocate_pixels(d, image->comps[0].w, image->comps[0].h, 3);
        if (status == TERCEL_OK && !(opj_decode(codec, source, image) && interleave(image, d)))
            status = TERCEL_ERROR_INVALID;
    }
    opj_image_destroy(image);
    return status == TERCEL_ERROR_INVALID ? DAMAGED() : status;
}

tercel_status tc_decode_jpeg2000(tc_decoding *d) {
    const bool bare = d->file[0] != 0;
    opj_codec_t *codec = opj_create_decompress(bare ? OPJ_CODEC_J2K : OPJ_CODEC_JP2);
    opj_stream_t *source = opj_stream_default_create(OPJ_TRUE);
    const tercel_status status = codec && source ? read_planes(codec, source, d) : TC_NO_MEMORY();
    opj_stream_destroy(source);
    opj_destroy_codec(codec);
    return status;
}
