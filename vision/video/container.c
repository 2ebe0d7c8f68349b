/* Takes a video's packets out of its container, through the caller's reads and nothing else. */
#include "vision/video/ffmpeg.h"

#include <libavutil/avstring.h>
#include <libavutil/opt.h>
#include <math.h>
#include <string.h>

enum { BUFFER_BYTES = 1 << 16 };

/* The demuxers of videos that hold their own frames. Of FFmpeg's others, some follow playlists, and
 * some take any text or noise for a video. */
static const char containers[] = "mov,matroska,avi,mpegts,mpeg,flv,asf,ogg,mxf,nut,dv,rm,dhav,gif,"
                                 "ivf,yuv4mpegpipe,mpjpeg,h264,hevc,m4v,mpegvideo,av1,obu";

#define DAMAGED(error)                                                                             \
    tc_from_ffmpeg(error, TERCEL_ERROR_INVALID, "it is a truncated or damaged video")

static int read_bytes(void *user, uint8_t *bytes, int most) {
    tc_container *c = user;
    const int64_t count = c->input.read(c->input.user, bytes, (size_t)most);
    if (count > 0) c->position += count;
    return count ? (int)count : AVERROR_EOF;
}

static int64_t seek_bytes(void *user, int64_t offset, int whence) {
    tc_container *c = user;
    if (whence & AVSEEK_SIZE) return c->input.size;
    whence &= ~AVSEEK_FORCE;
    const int64_t origin = whence == SEEK_SET   ? 0
                           : whence == SEEK_CUR ? c->position
                                                : c->input.size;
    const int64_t position = c->input.seek(c->input.user, av_sat_add64(origin, offset));
    if (position >= 0) c->position = position;
    return position;
}

static tercel_status open_io(tc_container *c) {
    uint8_t *buffer = av_malloc(BUFFER_BYTES);
    c->io = buffer ? avio_alloc_context(buffer, BUFFER_BYTES, 0, c, read_bytes, NULL,
                                        c->input.seek ? seek_bytes : NULL)
                   : NULL;
    if (c->io) return TERCEL_OK;
    av_free(buffer);
    return TC_VISION_NO_MEMORY();
}

/* By the content alone. The casts are for FFmpeg 4, whose formats are not const. */
static tercel_status open_format(tc_container *c) {
    const AVInputFormat *kind = NULL;
    const int score = av_probe_input_buffer2(c->io, (void *)&kind, "", NULL, 0, 0);
    if (score == AVERROR(ENOMEM)) return TC_VISION_NO_MEMORY();
    if (score <= AVPROBE_SCORE_RETRY || av_match_list(kind->name, containers, ',') <= 0)
        return TC_VISION_FAIL(TERCEL_ERROR_INVALID, "it is not a picture or a video");
    c->format = avformat_alloc_context();
    if (!c->format || av_opt_set(c->format, "protocol_whitelist", "none", 0) < 0)
        return TC_VISION_NO_MEMORY();
    c->format->pb = c->io;
    /* By default, the first frame of a live stream would wait for five seconds of it. */
    if (!c->input.seek) c->format->max_analyze_duration = AV_TIME_BASE / 4;
    TC_VISION_TRY(DAMAGED(avformat_open_input(&c->format, "", (void *)kind, NULL)));
    return DAMAGED(avformat_find_stream_info(c->format, NULL));
}

static void read_timing(tc_container *c) {
    enum { UNKNOWN_COUNT = 1 << 30 }; /* in an AVI that was written to a pipe */
    c->rate = av_guess_frame_rate(c->format, c->stream, NULL);
    if (c->rate.num <= 0 || c->rate.den <= 0) c->rate = (AVRational){TC_DEFAULT_FRAME_RATE, 1};
    c->longest_gap = 1 / av_q2d(c->rate);
    if (c->format->duration > 0 && c->stream->nb_frames < UNKNOWN_COUNT)
        c->seconds = (double)c->format->duration / AV_TIME_BASE;
}

tercel_status tc_container_open(const tc_video_input *input, tc_container *c) {
    *c = (tc_container){.input = *input, .last_time = AV_NOPTS_VALUE};
    TC_VISION_TRY(open_io(c));
    TC_VISION_TRY(open_format(c));
    const int index = av_find_best_stream(c->format, AVMEDIA_TYPE_VIDEO, -1, -1, NULL, 0);
    if (index < 0 || c->format->streams[index]->disposition & AV_DISPOSITION_ATTACHED_PIC)
        return TC_VISION_FAIL(TERCEL_ERROR_INVALID, "it has no video stream");
    c->stream = c->format->streams[index];
    read_timing(c);
    return TERCEL_OK;
}

void tc_container_close(tc_container *c) {
    avformat_close_input(&c->format);
    if (c->io) av_freep(&c->io->buffer);
    avio_context_free(&c->io);
}

static void note_times(tc_container *c, const AVPacket *packet) {
    const double tick = av_q2d(c->format->streams[packet->stream_index]->time_base);
    const int64_t time = packet->pts != AV_NOPTS_VALUE ? packet->pts : packet->dts;
    if (time == AV_NOPTS_VALUE) return;
    c->reached = fmax(c->reached, ((double)time + (double)packet->duration) * tick);
    if (packet->stream_index != c->stream->index) return;
    if (c->last_time != AV_NOPTS_VALUE)
        c->longest_gap = fmax(c->longest_gap, ((double)time - (double)c->last_time) * tick);
    c->last_time = time;
}

/* Matroska's demuxer, among others, ends a truncated file as it does a whole one. Only the length
 * that the header promised tells them apart, and writers differ over the last frame's share. */
static bool ends_early(const tc_container *c) {
    const double slack = fmax(0.1, 1.5 * c->longest_gap);
    return c->format->duration_estimation_method == AVFMT_DURATION_FROM_STREAM &&
           c->reached + slack < c->seconds;
}

/* A transport stream promises no length, but all its packets have one size. */
static bool ends_inside_packet(const tc_container *c) {
    int64_t size = 0;
    return av_opt_get_int(c->format, "ts_packetsize", AV_OPT_SEARCH_CHILDREN, &size) >= 0 &&
           size > 0 && c->last_position > 0 && (c->position - c->last_position) % size != 0;
}

bool tc_container_read(tc_container *c, AVPacket *packet) {
    /* Broadcast formats also flag the whole packet that follows a splice. */
    const bool trusts_flag = !(c->format->iformat->flags & AVFMT_TS_DISCONT);
    int error;
    while ((error = av_read_frame(c->format, packet)) >= 0) {
        const bool is_partial = trusts_flag && packet->flags & AV_PKT_FLAG_CORRUPT;
        note_times(c, packet);
        if (packet->pos > 0) c->last_position = packet->pos;
        c->is_damaged |= is_partial;
        if (packet->stream_index == c->stream->index && !is_partial) return true;
        av_packet_unref(packet);
    }
    /* The demuxer of a web camera's stream takes its last boundary for a broken picture. */
    if (avio_feof(c->io) && strcmp(c->format->iformat->name, "mpjpeg") == 0) error = AVERROR_EOF;
    c->is_damaged |=
        error != AVERROR_EOF || c->io->error < 0 || ends_early(c) || ends_inside_packet(c);
    return false;
}
