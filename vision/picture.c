/* Pictures on the heap. */
#include "vision/picture.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static tercel_status allocate(int64_t width, int64_t height, size_t pixel_bytes, size_t most_pixels,
                              uint8_t **pixels) {
    if (width < 1 || height < 1)
        return TC_VISION_FAIL(TERCEL_ERROR_ARGUMENT,
                              "a picture of %" PRId64 "x%" PRId64 " is too small", width, height);
    if (width > INT32_MAX || height > INT32_MAX || (size_t)(width * height) > most_pixels)
        return TC_VISION_FAIL(TERCEL_ERROR_LIMIT,
                              "a picture of %" PRId64 "x%" PRId64
                              " is too large: the limit is %zu pixels",
                              width, height, most_pixels);
    *pixels = calloc((size_t)(width * height), pixel_bytes);
    return *pixels ? TERCEL_OK : TC_VISION_FAIL(TERCEL_ERROR_MEMORY, "out of memory for a picture");
}

tercel_status tc_picture_new(int64_t width, int64_t height, bool deep, size_t most_pixels,
                             tc_picture *picture) {
    *picture = (tc_picture){.width = (int)width, .height = (int)height, .deep = deep};
    return allocate(width, height, tc_pixel_bytes(picture), most_pixels, &picture->rgb);
}

tercel_status tc_picture_to_bytes(const tc_picture *picture, tc_picture *copy) {
    TC_VISION_TRY(tc_picture_new(picture->width, picture->height, false, SIZE_MAX, copy));
    const size_t count = tc_sample_count(picture);
    if (!picture->deep) memcpy(copy->rgb, picture->rgb, count);
    for (size_t i = 0; picture->deep && i < count; i++)
        copy->rgb[i] = (uint8_t)((tc_sample(picture, i) + TC_DEEP_FACTOR / 2) / TC_DEEP_FACTOR);
    return TERCEL_OK;
}

typedef struct heap_buffers {
    size_t most_pixels, count;
    uint8_t *items[2];
} heap_buffers;

static tercel_status allocate_for_decoder(void *user, int64_t width, int64_t height,
                                          size_t pixel_bytes, uint8_t **pixels) {
    heap_buffers *buffers = user;
    TC_VISION_TRY(allocate(width, height, pixel_bytes, buffers->most_pixels, pixels));
    buffers->items[buffers->count++] = *pixels;
    return TERCEL_OK;
}

tercel_status tc_picture_read(const uint8_t *file, size_t size, size_t most_pixels,
                              tc_picture *picture) {
    heap_buffers buffers = {.most_pixels = most_pixels};
    const tc_decode_request request = {.file = file,
                                       .size = size,
                                       .keeps_depth = true,
                                       .obeys_exif = true,
                                       .allocate = allocate_for_decoder,
                                       .user = &buffers};
    const tercel_status status = tc_decode_picture(&request, picture, &(const char *){0});
    for (size_t i = 0; i < buffers.count; i++)
        if (buffers.items[i] != picture->rgb) free(buffers.items[i]);
    return status;
}
