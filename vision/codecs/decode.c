/* Picks a decoder by a file's first bytes, and turns its pixels upright. */
#include "vision/codecs/codecs.h"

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

static tc_decoder *find_decoder(const uint8_t *file, size_t size) {
#define FORMAT(start, decoder)                                                                     \
    { start, sizeof(start) - 1, decoder }
    static const struct {
        const char *start;
        size_t size;
        tc_decoder *decoder;
    } formats[] = {
        FORMAT("\xff\xd8\xff", tc_decode_jpeg),
        FORMAT("\x89PNG", tc_decode_png),
        FORMAT("RIFF", tc_decode_webp),
        FORMAT("II", tc_decode_tiff),
        FORMAT("MM", tc_decode_tiff),
        FORMAT("\0\0\0\x0cjP  ", tc_decode_jpeg2000),
        FORMAT("\xff\x4f\xff\x51", tc_decode_jpeg2000),
        FORMAT("BM", tc_decode_bmp),
        FORMAT("P", tc_decode_pnm),
    };
    for (size_t i = 0; i < sizeof formats / sizeof *formats; i++)
        if (size >= formats[i].size && memcmp(file, formats[i].start, formats[i].size) == 0)
            return formats[i].decoder;
    return NULL;
}

bool tc_is_jpeg_or_png(const uint8_t *file, size_t size) {
    tc_decoder *decoder = find_decoder(file, size);
    return decoder == tc_decode_jpeg || decoder == tc_decode_png;
}

/* Also drops a fourth byte. */
static tercel_status turn_upright(const tc_decoding *d, tc_picture *picture) {
    const int o = d->orientation;
    const bool swaps = o >= 5 && o <= 8, mirrors_x = o == 2 || o == 3 || o == 7 || o == 8,
               mirrors_y = o == 3 || o == 4 || o == 6 || o == 7;
    *picture = (tc_picture){.width = (int)(swaps ? d->height : d->width),
                            .height = (int)(swaps ? d->width : d->height),
                            .rgb = d->pixels,
                            .deep = d->pixel_bytes == 6};
    const size_t bytes = tc_pixel_bytes(picture);
    if (!swaps && !mirrors_x && !mirrors_y && bytes == d->pixel_bytes) return TERCEL_OK;
    TC_VISION_TRY(d->request->allocate(d->request->user, picture->width, picture->height, bytes,
                                       &picture->rgb));
    for (int y = 0; y < d->height; y++) {
        for (int x = 0; x < d->width; x++) {
            const int u = mirrors_x ? (int)d->width - 1 - x : x,
                      v = mirrors_y ? (int)d->height - 1 - y : y;
            memcpy(tc_pixel(picture, swaps ? v : u, swaps ? u : v),
                   d->pixels + (y * d->width + x) * d->pixel_bytes, bytes);
        }
    }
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
