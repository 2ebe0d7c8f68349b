/* WebP through libwebp. */
#include "vision/codecs/codecs.h"

#include <webp/decode.h>

tercel_status tc_decode_webp(tc_decoding *d) {
    int width, height;
    if (!WebPGetInfo(d->file, d->file_size, &width, &height))
        return TC_DAMAGED("WebP", "in its header");
    TC_VISION_TRY(tc_allocate_pixels(d, width, height, 3));
    const bool done =
        WebPDecodeRGBInto(d->file, d->file_size, d->pixels, (size_t)width * height * 3, width * 3);
    return done ? TERCEL_OK : TC_DAMAGED("WebP", "in its pixels");
}
