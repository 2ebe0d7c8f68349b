/* Decodes a video's frames to RGB, and says when each is shown and which way up. */
#include "vision/video/ffmpeg.h"

#include <math.h>
#include <stdlib.h>

struct tc_video_reader {
    tc_container container;
    AVCodecContext *decoder;
    AVPacket *packet;
    AVFrame *decoded, *rgb;
    tc_converter converter;
    tc_video_traits traits;
    size_t count;   /* of the frames given */
    double seconds; /* of the last one */
    double origin;  /* the stream's time that counts as 0 */
    bool is_damaged;
};

static tercel_status check_size(const tc_video_reader *r, int width, int height) {
    const size_t most = r->container.input.most_pixels;
    if ((size_t)width * (size_t)height <= most) return TERCEL_OK;
    return TC_VISION_FAIL(TERCEL_ERROR_LIMIT,
                          "a frame of %dx%d is too large: the limit is %zu pixels", width, height,
                          most);
}

static tercel_status open_decoder(tc_video_reader *r) {
    const AVStream *stream = r->container.stream;
    const AVCodecParameters *parameters = stream->codecpar;
    TC_VISION_TRY(check_size(r, parameters->width, parameters->height));
    const AVCodec *codec = avcodec_find_decoder(parameters->codec_id);
    if (!codec)
        return TC_VISION_FAIL(TERCEL_ERROR_UNSUPPORTED, "FFmpeg has no decoder for its codec, %s",
                              avcodec_get_name(parameters->codec_id));
    r->decoder = avcodec_alloc_context3(codec);
    if (!r->decoder || avcodec_parameters_to_context(r->decoder, parameters) < 0)
        return TC_VISION_NO_MEMORY();
    r->decoder->pkt_timebase = stream->time_base;
    /* On several threads, this decoder may lose a frame's mark of damage, so it is told to fail
     * instead. Some others then abort in FFmpeg 5. */
    if (codec->id == AV_CODEC_ID_H264) r->decoder->err_recognition |= AV_EF_EXPLODE;
    /* Each further thread holds a frame back, which a live stream must not wait for. */
    r->decoder->thread_count = r->container.input.seek ? 0 : 1;
    return tc_from_ffmpeg(avcodec_open2(r->decoder, codec, NULL), TERCEL_ERROR_INVALID,
                          "FFmpeg cannot start its decoder");
}

static tc_video_traits traits_of(const tc_container *c) {
    const double count = c->seconds > 0 && c->stream->nb_frames > 0
                             ? (double)c->stream->nb_frames
                             : round(c->seconds * av_q2d(c->rate));
    return (tc_video_traits){.rate = {c->rate.num, c->rate.den},
                             .frame_count = (size_t)fmin(count, INT32_MAX)};
}

tercel_status tc_video_open_reader(const tc_video_input *input, tc_video_reader **reader) {
    tc_video_reader *r = *reader = calloc(1, sizeof *r);
    if (!r) return TC_VISION_NO_MEMORY();
    r->packet = av_packet_alloc();
    r->decoded = av_frame_alloc();
    r->rgb = av_frame_alloc();
    if (!r->packet || !r->decoded || !r->rgb) return TC_VISION_NO_MEMORY();
    TC_VISION_TRY(tc_container_open(input, &r->container));
    r->traits = traits_of(&r->container);
    return open_decoder(r);
}

void tc_video_free_reader(tc_video_reader *r) {
    if (!r) return;
    sws_freeContext(r->converter.context);
    av_frame_free(&r->rgb);
    av_frame_free(&r->decoded);
    av_packet_free(&r->packet);
    avcodec_free_context(&r->decoder);
    tc_container_close(&r->container);
    free(r);
}

static int feed_decoder(tc_video_reader *r) {
    const bool has_packet = tc_container_read(&r->container, r->packet);
    const int error = avcodec_send_packet(r->decoder, has_packet ? r->packet : NULL);
    av_packet_unref(r->packet);
    return error;
}

/* 0 with a sound frame in `decoded`, or AVERROR_EOF, or AVERROR(ENOMEM). */
static int decode_frame(tc_video_reader *r) {
    /* A broadcast or a camera's stream may be joined before a key frame, which is no damage. */
    const bool is_joining =
        !r->count && r->container.format->iformat->flags & (AVFMT_TS_DISCONT | AVFMT_NOTIMESTAMPS);
    for (;;) {
        int error = avcodec_receive_frame(r->decoder, r->decoded);
        if (error == AVERROR(EAGAIN)) {
            error = feed_decoder(r);
            if (!error) continue;
        }
        if (error == AVERROR_EOF || error == AVERROR(ENOMEM)) return error;
        if (!error && !r->decoded->decode_error_flags &&
            !(r->decoded->flags & AV_FRAME_FLAG_CORRUPT))
            return 0;
        r->is_damaged |= !is_joining;
    }
}

/* Into a frame of FFmpeg's own, because its converters write past the ends of rows. */
static tercel_status convert_frame(tc_video_reader *r) {
    const AVFrame *frame = r->decoded;
    TC_VISION_TRY(check_size(r, frame->width, frame->height));
    if (r->rgb->width != frame->width || r->rgb->height != frame->height) {
        av_frame_unref(r->rgb);
        r->rgb->width = frame->width;
        r->rgb->height = frame->height;
        r->rgb->format = AV_PIX_FMT_RGB24;
        if (av_frame_get_buffer(r->rgb, 0) < 0) return TC_VISION_NO_MEMORY();
    }
    const tc_pixel_form from = {.width = frame->width,
                                .height = frame->height,
                                .format = frame->format,
                                .matrix = frame->colorspace,
                                .range = frame->color_range};
    tc_pixel_form to = from;
    to.format = AV_PIX_FMT_RGB24;
    TC_VISION_TRY(tc_converter_prepare(&r->converter, from, to));
    return tc_from_ffmpeg(sws_scale(r->converter.context, (const uint8_t *const *)frame->data,
                                    frame->linesize, 0, frame->height, r->rgb->data,
                                    r->rgb->linesize),
                          TERCEL_ERROR_INVALID, "FFmpeg cannot convert a frame");
}

static const int32_t *display_matrix(const AVStream *stream) {
#if LIBAVCODEC_VERSION_INT >= AV_VERSION_INT(60, 31, 100)
    const AVPacketSideData *side =
        av_packet_side_data_get(stream->codecpar->coded_side_data,
                                stream->codecpar->nb_coded_side_data, AV_PKT_DATA_DISPLAYMATRIX);
    return side ? (const int32_t *)side->data : NULL;
#else
    return (const int32_t *)av_stream_get_side_data(stream, AV_PKT_DATA_DISPLAYMATRIX, NULL);
#endif
}

/* The nearest of EXIF's. The matrix takes (x, y) to (m[0] x + m[3] y, m[1] x + m[4] y). */
static int orientation_of(const AVStream *stream) {
    static const int orientations[2][2][2] = {{{1, 4}, {2, 3}}, {{5, 6}, {8, 7}}};
    const int32_t *m = display_matrix(stream);
    if (!m) return 1;
    const bool swaps = llabs(m[1]) > llabs(m[0]);
    return orientations[swaps][m[swaps ? 1 : 0] < 0][m[swaps ? 3 : 4] < 0];
}

/* Where a stream has no times, or they start again at a splice, it goes on at its usual rate. */
static void advance_clock(tc_video_reader *r) {
    const int64_t stamp = r->decoded->best_effort_timestamp;
    const double time = (double)stamp * av_q2d(r->container.stream->time_base);
    if (r->count && stamp != AV_NOPTS_VALUE && time - r->origin > r->seconds) {
        r->seconds = time - r->origin;
        return;
    }
    if (r->count) r->seconds += (double)r->traits.rate.denominator / r->traits.rate.numerator;
    if (stamp != AV_NOPTS_VALUE) r->origin = time - r->seconds;
}

static tercel_status end_video(const tc_video_reader *r) {
    if (r->is_damaged || r->container.is_damaged)
        return TC_VISION_FAIL(TERCEL_ERROR_INVALID,
                              "it is a truncated or damaged video: %zu frame%s could be read",
                              r->count, r->count == 1 ? "" : "s");
    return r->count ? TERCEL_OK
                    : TC_VISION_FAIL(TERCEL_ERROR_INVALID, "it has no frame that can be decoded");
}

tercel_status tc_video_read(tc_video_reader *r, tc_video_frame *frame) {
    *frame = (tc_video_frame){0};
    const int error = decode_frame(r);
    if (error) return error == AVERROR_EOF ? end_video(r) : TC_VISION_NO_MEMORY();
    TC_VISION_TRY(convert_frame(r));
    advance_clock(r);
    r->count++;
    const tc_container *c = &r->container;
    const int orientation = orientation_of(c->stream);
    AVRational aspect = av_guess_sample_aspect_ratio(c->format, c->stream, r->decoded);
    if (orientation >= 5 && aspect.num) aspect = av_inv_q(aspect);
    r->traits.pixel_aspect = (tc_ratio){aspect.num, aspect.den};
    *frame = (tc_video_frame){.pixels = {.data = r->rgb->data[0],
                                         .width = r->rgb->width,
                                         .height = r->rgb->height,
                                         .pixel_bytes = 3,
                                         .pitch = (size_t)r->rgb->linesize[0],
                                         .orientation = orientation},
                              .seconds = r->seconds,
                              .traits = r->traits};
    return TERCEL_OK;
}
