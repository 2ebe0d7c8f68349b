/* Encodes RGB frames as a video that any player shows: 4:2:0, in BT.709 and of even size. */
#include "vision/video/ffmpeg.h"

#include <libavutil/avstring.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_TICKS_A_SECOND = 65535 }; /* MPEG-4's limit */

#define WRITTEN(error) tc_from_ffmpeg(error, TERCEL_ERROR_IO, "FFmpeg failed")

struct tc_video_writer {
    AVFormatContext *format;
    AVCodecContext *encoder;
    AVFrame *rgb, *frame;
    AVPacket *packet;
    tc_converter converter;
    int width, height; /* of the first frame */
    int64_t ticks_a_frame, last_time;
};

/* The first that FFmpeg has and the container takes. All are set for speed, with small text still
 * legible. */
static const struct {
    const char *name, *options;
    bool for_webm;
} encoders[] = {
    {.name = "libx264", .options = "preset=veryfast:crf=20"},
    {.name = "libopenh264", .options = "b=8M"},
    {.name = "mpeg4", .options = "flags=+qscale:qmin=3:qmax=3"},
    {.name = "libvpx-vp9", .options = "deadline=realtime:cpu-used=8:crf=24:b=0", .for_webm = true},
    {.name = "libvpx", .options = "deadline=realtime:crf=10:b=8M", .for_webm = true},
};

/* Frames keep their own times, in ticks that divide the usual interval. In AVI, a tick is a frame.
 */
static void set_timing(tc_video_writer *w, tc_ratio usual) {
    AVRational rate;
    av_reduce(&rate.num, &rate.den, usual.numerator, usual.denominator, MOST_TICKS_A_SECOND);
    rate.num = FFMAX(rate.num, 1);
    const bool is_avi = strcmp(w->format->oformat->name, "avi") == 0;
    w->ticks_a_frame = is_avi ? 1 : MOST_TICKS_A_SECOND / rate.num;
    w->encoder->framerate = rate;
    w->encoder->time_base = (AVRational){rate.den, rate.num * (int)w->ticks_a_frame};
}

static void describe_pictures(const tc_video_writer *w, tc_ratio pixel_aspect) {
    AVCodecContext *e = w->encoder;
    e->width = FFALIGN(w->width, 2);
    e->height = FFALIGN(w->height, 2);
    if (pixel_aspect.numerator)
        e->sample_aspect_ratio = (AVRational){pixel_aspect.numerator, pixel_aspect.denominator};
    e->pix_fmt = AV_PIX_FMT_YUV420P;
    e->colorspace = AVCOL_SPC_BT709;
    e->color_primaries = AVCOL_PRI_BT709;
    e->color_trc = AVCOL_TRC_BT709;
    e->color_range = AVCOL_RANGE_MPEG;
    e->max_b_frames = 0; /* AVI cannot time them */
    e->thread_count = 0;
    if (w->format->oformat->flags & AVFMT_GLOBALHEADER) e->flags |= AV_CODEC_FLAG_GLOBAL_HEADER;
}

static tercel_status open_encoder(tc_video_writer *w, const tc_video_traits *traits) {
    const bool is_webm = strcmp(w->format->oformat->name, "webm") == 0;
    for (size_t i = 0; i < FF_ARRAY_ELEMS(encoders); i++) {
        const AVCodec *codec = avcodec_find_encoder_by_name(encoders[i].name);
        if (!codec || encoders[i].for_webm != is_webm) continue;
        w->encoder = avcodec_alloc_context3(codec);
        if (!w->encoder) return TC_VISION_NO_MEMORY();
        set_timing(w, traits->rate);
        describe_pictures(w, traits->pixel_aspect);
        AVDictionary *options = NULL;
        int error = av_dict_parse_string(&options, encoders[i].options, "=", ":", 0);
        if (error >= 0) error = avcodec_open2(w->encoder, codec, &options);
        av_dict_free(&options);
        return tc_from_ffmpeg(error, TERCEL_ERROR_UNSUPPORTED,
                              "FFmpeg cannot encode frames of this size or rate");
    }
    return TC_VISION_FAIL(TERCEL_ERROR_UNSUPPORTED, "FFmpeg has no encoder for this kind of video");
}

static tercel_status start_file(tc_video_writer *w, const char *path) {
    AVStream *stream = avformat_new_stream(w->format, NULL);
    if (!stream) return TC_VISION_NO_MEMORY();
    stream->time_base = w->encoder->time_base;
    stream->avg_frame_rate = w->encoder->framerate;
    stream->sample_aspect_ratio = w->encoder->sample_aspect_ratio;
    TC_VISION_TRY(WRITTEN(avcodec_parameters_from_context(stream->codecpar, w->encoder)));
    char *url = av_asprintf("file:%s", path); /* so that no name is taken for another protocol */
    const int error = url ? avio_open(&w->format->pb, url, AVIO_FLAG_WRITE) : AVERROR(ENOMEM);
    av_free(url);
    TC_VISION_TRY(WRITTEN(error));
    return WRITTEN(avformat_write_header(w->format, NULL));
}

tercel_status tc_video_open_writer(const char *path, const char *name, const tc_picture *first,
                                   const tc_video_traits *traits, tc_video_writer **writer) {
    tc_video_writer *w = *writer = malloc(sizeof *w);
    if (!w) return TC_VISION_NO_MEMORY();
    *w = (tc_video_writer){.rgb = av_frame_alloc(),
                           .frame = av_frame_alloc(),
                           .packet = av_packet_alloc(),
                           .width = first->width,
                           .height = first->height,
                           .last_time = -1};
    if (!w->rgb || !w->frame || !w->packet) return TC_VISION_NO_MEMORY();
    TC_VISION_TRY(tc_from_ffmpeg(avformat_alloc_output_context2(&w->format, NULL, NULL, name),
                                 TERCEL_ERROR_UNSUPPORTED,
                                 "FFmpeg cannot write this kind of file"));
    TC_VISION_TRY(open_encoder(w, traits));
    return start_file(w, path);
}

void tc_video_free_writer(tc_video_writer *w) {
    if (!w) return;
    if (w->format) avio_closep(&w->format->pb);
    avformat_free_context(w->format);
    avcodec_free_context(&w->encoder);
    sws_freeContext(w->converter.context);
    av_packet_free(&w->packet);
    av_frame_free(&w->frame);
    av_frame_free(&w->rgb);
    free(w);
}

/* The encoder may still hold the last frame's buffers. */
static tercel_status renew_frame(AVFrame *frame, int width, int height, enum AVPixelFormat format) {
    av_frame_unref(frame);
    frame->width = width;
    frame->height = height;
    frame->format = format;
    return av_frame_get_buffer(frame, 0) < 0 ? TC_VISION_NO_MEMORY() : TERCEL_OK;
}

/* FFmpeg's converters read past the ends of rows, and at an odd width the next pixel counts. */
static tercel_status copy_padded(const tc_picture *picture, AVFrame *rgb) {
    TC_VISION_TRY(renew_frame(rgb, picture->width + 1, picture->height, AV_PIX_FMT_RGB24));
    for (int y = 0; y < picture->height; y++) {
        uint8_t *row = rgb->data[0] + (ptrdiff_t)y * rgb->linesize[0];
        memcpy(mempcpy(row, tc_pixel(picture, 0, y), 3 * (size_t)picture->width),
               tc_pixel(picture, picture->width - 1, y), 3);
    }
    return TERCEL_OK;
}

/* As large as it fits, from the top left corner. */
static tercel_status convert_picture(tc_video_writer *w, const tc_picture *picture) {
    const AVCodecContext *e = w->encoder;
    TC_VISION_TRY(copy_padded(picture, w->rgb));
    const double scale =
        fmin((double)w->width / picture->width, (double)w->height / picture->height);
    const tc_pixel_form from = {.width = picture->width,
                                .height = picture->height,
                                .format = AV_PIX_FMT_RGB24,
                                .matrix = e->colorspace},
                        to = {.width = (int)fmax(1, round(picture->width * scale)),
                              .height = (int)fmax(1, round(picture->height * scale)),
                              .format = e->pix_fmt,
                              .matrix = e->colorspace,
                              .range = e->color_range};
    TC_VISION_TRY(tc_converter_prepare(&w->converter, from, to));
    TC_VISION_TRY(renew_frame(w->frame, e->width, e->height, e->pix_fmt));
    return WRITTEN(sws_scale(w->converter.context, (const uint8_t *const *)w->rgb->data,
                             w->rgb->linesize, 0, picture->height, w->frame->data,
                             w->frame->linesize));
}

/* Blackens what lies right of the picture and below it. */
static void fill_margins(const AVFrame *frame, const tc_pixel_form *picture) {
    static const uint8_t black[] = {16, 128, 128};
    for (int plane = 0; plane < 3; plane++) {
        const int shift = plane > 0, width = frame->width >> shift;
        for (int y = 0; y < frame->height >> shift; y++) {
            const int used = y << shift < picture->height ? (picture->width + shift) >> shift : 0;
            memset(frame->data[plane] + (ptrdiff_t)y * frame->linesize[plane] + used, black[plane],
                   (size_t)(width - used));
        }
    }
}

/* Matroska rounds times to milliseconds, which must not make a steady rate look unsteady. */
static int64_t ticks_at(const tc_video_writer *w, double seconds) {
    const double rate = av_q2d(w->encoder->framerate), frames = fmin(seconds * rate, INT32_MAX);
    const bool is_on_beat = fabs(frames - round(frames)) <= 0.001 * rate;
    const int64_t ticks = llround((is_on_beat ? round(frames) : frames) * (double)w->ticks_a_frame);
    return FFMAX(ticks, w->last_time + 1);
}

/* A NULL frame drains the encoder. */
static tercel_status encode(tc_video_writer *w, const AVFrame *frame) {
    int error = avcodec_send_frame(w->encoder, frame);
    while (error >= 0 && (error = avcodec_receive_packet(w->encoder, w->packet)) >= 0) {
        w->packet->duration = w->ticks_a_frame;
        av_packet_rescale_ts(w->packet, w->encoder->time_base, w->format->streams[0]->time_base);
        error = av_interleaved_write_frame(w->format, w->packet);
    }
    return error == AVERROR(EAGAIN) || error == AVERROR_EOF ? TERCEL_OK : WRITTEN(error);
}

tercel_status tc_video_write(tc_video_writer *w, const tc_picture *frame, double seconds) {
    TC_VISION_TRY(convert_picture(w, frame));
    fill_margins(w->frame, &w->converter.to);
    w->frame->pts = w->last_time = ticks_at(w, seconds);
    return encode(w, w->frame);
}

tercel_status tc_video_finish(tc_video_writer *w) {
    TC_VISION_TRY(encode(w, NULL));
    TC_VISION_TRY(WRITTEN(av_write_trailer(w->format)));
    return WRITTEN(avio_closep(&w->format->pb));
}
