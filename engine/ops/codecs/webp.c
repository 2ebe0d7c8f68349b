/* WebP through libwebp. */
#include "engine/ops/codecs/codecs.h"

#include <webp/decode.h>

#define WEBP(X) X(WebPGetInfo) X(WebPDecodeRGBInto)

tc_status tc_decode_webp(tc_picture *picture) {
    TC_LIBRARY_FUNCTIONS(WEBP) webp;
    TC_TRY(TC_OPEN_LIBRARY("libwebp.so.7", WEBP, &webp));
    int width, height;
    if (!webp.WebPGetInfo(picture->file, picture->file_size, &width, &height)) return TERCEL_OK;
    TC_TRY(tc_picture_allocate(picture, width, height, 3));
    picture->decoded = webp.WebPDecodeRGBInto(picture->file, picture->file_size, picture->pixels,
                                              (size_t)width * height * 3, width * 3) != NULL;
    return TERCEL_OK;
}
