/* Picks a decoder by a file's first bytes, and turns its pixels upright. */
#include "vision/codecs/codecs.h"
#include "vision/upright.h"

#include <ctype.h>
#include <libexif/exif-data.h>
#include <stdlib.h>
#include <string.h>

tercel_status tc_allocate_pixels(tc_decoding *d, int64_t width, int64_t height,
                                 size_t pixel_bytes) {
    if (width < 1 || height < 1 || width > INT32_MAX || height > INT32_MAX)
        return TC_DAMAGED("picture", "no picture has its size");
    d->width = width;
    d->height = height;
    d->pixel_bytes = pixel_bytes;
    return d->request->allocate(d->request->user, width, height, pixel_bytes, &d->pixels);
}

size_t tc_cursor_read(tc_cursor *cursor, void *target, size_t size) {
    const tc_decoding *d = cursor->decoding;
    if (cursor->position >= d->file_size) return 0;
    size = TC_LESSER(size, d->file_size - cursor->position);
    memcpy(target, d->file + cursor->position, size);
    cursor->position += size;
    return size;
}

tercel_status tc_read_exif(tc_decoding *d, const uint8_t *tiff, size_t size) {
    static const char header[6] = "Exif";
    if (!d->request->obeys_exif) return TERCEL_OK;
    unsigned char *block = malloc(sizeof header + size);
    if (!block) return TC_NO_MEMORY();
    memcpy(mempcpy(block, header, sizeof header), tiff, size);
    ExifData *exif = exif_data_new_from_data(block, (unsigned)(sizeof header + size));
    free(block);
    if (!exif) return TC_NO_MEMORY();
    const ExifEntry *entry = exif_content_get_entry(exif->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
    if (entry && entry->format == EXIF_FORMAT_SHORT && entry->size >= 2)
        d->orientation = exif_get_short(entry->data, exif_data_get_byte_order(exif));
    exif_data_unref(exif);
    return TERCEL_OK;
}

bool tc_has_signature(const uint8_t *file, size_t size, tc_signature signature) {
    if (size < signature.size) return false;
    for (size_t i = 0; i < signature.size; i++)
        if (signature.bytes[i] != '.' && file[i] != (uint8_t)signature.bytes[i]) return false;
    return true;
}

static bool is_anymap(const uint8_t *file, size_t size) {
    if (size < 4 || file[0] != 'P' || file[1] < '1' || file[1] > '6') return false;
    size_t at = 2;
    while (at + 1 < size && isspace(file[at])) at++;
    return file[at] == '#' || (at > 2 && isdigit(file[at]));
}

static tc_decoder *find_decoder(const uint8_t *file, size_t size) {
    static const struct {
        tc_signature signature;
        tc_decoder *decoder;
    } formats[] = {
        {{TC_SIGNATURE("\xff\xd8\xff")}, tc_decode_jpeg},
        {{TC_SIGNATURE("\x89PNG")}, tc_decode_png},
        {{TC_SIGNATURE("RIFF....WEBP")}, tc_decode_webp},
        {{TC_SIGNATURE("II.\0")}, tc_decode_tiff},
        {{TC_SIGNATURE("MM\0")}, tc_decode_tiff},
        {{TC_SIGNATURE("\0\0\0\x0cjP  ")}, tc_decode_jpeg2000},
        {{TC_SIGNATURE("\xff\x4f\xff\x51")}, tc_decode_jpeg2000},
        {{TC_SIGNATURE("BM.............\0\0\0")}, tc_decode_bmp},
    };
    for (size_t i = 0; i < sizeof formats / sizeof *formats; i++)
        if (tc_has_signature(file, size, formats[i].signature)) return formats[i].decoder;
    return is_anymap(file, size) ? tc_decode_pnm : NULL;
}

bool tc_starts_as_picture(const uint8_t *file, size_t size) {
    return find_decoder(file, size) != NULL;
}

/* Also drops a fourth byte. */
static tercel_status turn_upright(const tc_decoding *d, tc_picture *picture) {
    const tc_stored_pixels stored = {.data = d->pixels,
                                     .width = (int)d->width,
                                     .height = (int)d->height,
                                     .pixel_bytes = d->pixel_bytes,
                                     .pitch = (size_t)d->width * d->pixel_bytes,
                                     .orientation = d->orientation};
    *picture = tc_upright_shape(&stored);
    picture->rgb = d->pixels;
    const size_t bytes = tc_pixel_bytes(picture);
    if ((d->orientation < 2 || d->orientation > 8) && bytes == d->pixel_bytes) return TERCEL_OK;
    TC_VISION_TRY(d->request->allocate(d->request->user, picture->width, picture->height, bytes,
                                       &picture->rgb));
    tc_copy_upright(&stored, picture);
    return TERCEL_OK;
}

tercel_status tc_decode_picture(const tc_decode_request *request, tc_picture *picture,
                                const char **why) {
    tc_decoding d = {.request = request, .file = request->file, .file_size = request->size};
    tc_decoder *decode = find_decoder(d.file, d.file_size);
    tc_set_last_error("%s", decode ? "" : "it is not a picture");
    *why = tercel_last_error();
    tercel_status status = decode ? decode(&d) : TERCEL_ERROR_INVALID;
    if (status == TERCEL_OK) status = turn_upright(&d, picture);
    if (status != TERCEL_OK) *picture = (tc_picture){0};
    return status;
}
