/* WebP through libwebp. */
#include "vision/codecs/codecs.h"

#include <string.h>
#include <webp/decode.h>
#include <webp/demux.h>

static tercel_status read_orientation(tc_decoding *d) {
    static const char header[6] = "Exif"; /* which some writers copy from a JPEG */
    WebPDemuxer *chunks = WebPDemux(&(WebPData){.bytes = d->file, .size = d->file_size});
    WebPChunkIterator exif;
    tercel_status status = TERCEL_OK;
    if (chunks && WebPDemuxGetChunk(chunks, "EXIF", 1, &exif)) {
        const WebPData data = exif.chunk;
        const bool has_header =
            data.size >= sizeof header && memcmp(data.bytes, header, sizeof header) == 0;
        const size_t start = has_header ? sizeof header : 0;
        status = tc_read_exif(d, data.bytes + start, data.size - start);
        WebPDemuxReleaseChunkIterator(&exif);
    }
    WebPDemuxDelete(chunks);
    return status;
}

tercel_status tc_decode_webp(tc_decoding *d) {
    WebPBitstreamFeatures features;
    if (WebPGetFeatures(d->file, d->file_size, &features) != VP8_STATUS_OK)
        return TC_DAMAGED("WebP", "in its header");
    if (features.has_animation)
        return TC_VISION_FAIL(TERCEL_ERROR_INVALID, "it is an animated WebP, which is not read");
    const int width = features.width, height = features.height;
    TC_VISION_TRY(tc_allocate_pixels(d, width, height, 3));
    const bool done =
        WebPDecodeRGBInto(d->file, d->file_size, d->pixels, (size_t)width * height * 3, width * 3);
    return done ? read_orientation(d) : TC_DAMAGED("WebP", "in its pixels");
}
