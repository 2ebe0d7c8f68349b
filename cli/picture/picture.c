/* Picks a codec by a file's content, and turns pictures upright. */
#include "cli/picture/picture.h"

#include <inttypes.h>
#include <libexif/exif-data.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "cli/base/drafts.h"
#include "cli/base/limits.h"
#include "cli/base/memory.h"

enum { UPRIGHT = 1, LAST_ORIENTATION = 8 };

tc_exit tc_picture_new(int64_t width, int64_t height, bool deep, tc_picture *picture) {
    const size_t limit = tc_command_limits.image_pixels;
    if (width < 1 || height < 1)
        return TC_REFUSE("a picture of %" PRId64 "x%" PRId64 " is too small", width, height);
    if (width > INT32_MAX || height > INT32_MAX || (size_t)(width * height) > limit)
        return TC_REFUSE("a picture of %" PRId64 "x%" PRId64
                         " is too large: the limit is %zu pixels",
                         width, height, limit);
    *picture = (tc_picture){.width = (int)width, .height = (int)height, .deep = deep};
    picture->rgb = reallocarray(NULL, (size_t)(width * height), tc_pixel_bytes(picture));
    return picture->rgb ? TC_EXIT_OK : TC_STOP(TC_EXIT_DEVICE, "out of memory for a picture");
}

tc_exit tc_picture_to_bytes(const tc_picture *picture, tc_picture *copy) {
    TC_NEED(tc_picture_new(picture->width, picture->height, false, copy));
    const size_t count = tc_sample_count(picture);
    if (!picture->deep) memcpy(copy->rgb, picture->rgb, count);
    for (size_t i = 0; picture->deep && i < count; i++)
        copy->rgb[i] = (uint8_t)((tc_sample(picture, i) + TC_DEEP_FACTOR / 2) / TC_DEEP_FACTOR);
    return TC_EXIT_OK;
}

bool tc_is_picture(tc_bytes bytes) {
    return tc_bytes_start_with(bytes, TC_JPEG_MAGIC) || tc_bytes_start_with(bytes, TC_PNG_MAGIC);
}

int tc_exif_orientation(const unsigned char *tiff, size_t size) {
    static const char header[6] = "Exif";
    unsigned char *block = tc_zeroed(sizeof header + size, 1);
    memcpy(mempcpy(block, header, sizeof header), tiff, size);
    ExifData *exif = tc_or_exit(exif_data_new_from_data(block, (unsigned)(sizeof header + size)));
    free(block);
    const ExifEntry *entry = exif_content_get_entry(exif->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
    int orientation = UPRIGHT;
    if (entry && entry->format == EXIF_FORMAT_SHORT && entry->size >= 2)
        orientation = exif_get_short(entry->data, exif_data_get_byte_order(exif));
    exif_data_unref(exif);
    return orientation >= UPRIGHT && orientation <= LAST_ORIENTATION ? orientation : UPRIGHT;
}

static tc_exit turn_upright(tc_picture *picture, int orientation) {
    /* How to find an upright pixel among the stored ones. */
    static const struct {
        bool swap, mirror_x, mirror_y;
    } turns[LAST_ORIENTATION + 1] = {
        [2] = {0, 1, 0}, [3] = {0, 1, 1}, [4] = {0, 0, 1}, [5] = {1, 0, 0},
        [6] = {1, 0, 1}, [7] = {1, 1, 1}, [8] = {1, 1, 0}};
    const bool swap = turns[orientation].swap;
    tc_picture upright;
    TC_NEED(tc_picture_new(swap ? picture->height : picture->width,
                           swap ? picture->width : picture->height, picture->deep, &upright));
    for (int y = 0; y < picture->height; y++) {
        for (int x = 0; x < picture->width; x++) {
            const int u = turns[orientation].mirror_x ? picture->width - 1 - x : x;
            const int v = turns[orientation].mirror_y ? picture->height - 1 - y : y;
            memcpy(tc_pixel(&upright, swap ? v : u, swap ? u : v), tc_pixel(picture, x, y),
                   tc_pixel_bytes(picture));
        }
    }
    free(picture->rgb);
    *picture = upright;
    return TC_EXIT_OK;
}

tc_exit tc_picture_decode(tc_bytes bytes, tc_picture *picture) {
    *picture = (tc_picture){0};
    int orientation = UPRIGHT;
    tc_exit status = tc_bytes_start_with(bytes, TC_PNG_MAGIC)
                         ? tc_png_decode(bytes, picture, &orientation)
                         : tc_jpeg_decode(bytes, picture, &orientation);
    if (status == TC_EXIT_OK && orientation != UPRIGHT) status = turn_upright(picture, orientation);
    if (status == TC_EXIT_OK) return status;
    free(picture->rgb);
    *picture = (tc_picture){0};
    return status;
}

tc_exit tc_picture_save(const tc_picture *picture, const char *path) {
    const char *dot = strrchr(path, '.');
    const bool jpeg = dot && (strcasecmp(dot, ".jpg") == 0 || strcasecmp(dot, ".jpeg") == 0);
    tc_new_file file;
    TC_NEED(tc_new_file_open(path, &file));
    const tc_exit status = (jpeg ? tc_jpeg_encode : tc_png_encode)(picture, file.stream);
    if (status != TC_EXIT_OK) tc_set_problem("cannot write %s: %s", path, tc_problem());
    return tc_new_file_close(&file, status);
}
