/* What the files of the video module share. */
#pragma once

#include <libavcodec/avcodec.h>
#include <libavformat/avformat.h>
#include <libswscale/swscale.h>

#include "vision/video/video.h"

/* TERCEL_OK unless `error` is negative; else `status`, with FFmpeg's words after `what`. */
tercel_status tc_from_ffmpeg(int error, tercel_status status, const char *what);

/* The container of an input, which opens nothing else. */
typedef struct tc_container {
    tc_video_input input;
    int64_t position;
    AVIOContext *io;
    AVFormatContext *format;
    AVStream *stream;
    AVRational rate;
    double seconds;     /* its length, as the header gives it or FFmpeg estimates it; or 0 */
    double reached;     /* seconds: where the packets read so far end */
    double longest_gap; /* seconds between two packets of the video */
    int64_t last_time, last_position;
    bool is_damaged;
} tc_container;

/* It must not move afterwards. Close it even after a failure. */
tercel_status tc_container_open(const tc_video_input *input, tc_container *container);
void tc_container_close(tc_container *container);

/* Gives the video's next whole packet, or false at the end. */
bool tc_container_read(tc_container *container, AVPacket *packet);

/* One side of a conversion between kinds of pixel. */
typedef struct tc_pixel_form {
    int width, height;
    enum AVPixelFormat format;
    enum AVColorSpace matrix;
    enum AVColorRange range;
} tc_pixel_form;

typedef struct tc_converter {
    struct SwsContext *context; /* the owner frees it */
    tc_pixel_form from, to;
} tc_converter;

/* Keeps the context while the forms stay the same. */
tercel_status tc_converter_prepare(tc_converter *converter, tc_pixel_form from, tc_pixel_form to);

tercel_status tc_video_open_reader(const tc_video_input *input, tc_video_reader **reader);
tercel_status tc_video_read(tc_video_reader *reader, tc_video_frame *frame);
void tc_video_free_reader(tc_video_reader *reader);

tercel_status tc_video_open_writer(const char *path, const char *name, const tc_picture *first,
                                   const tc_video_traits *traits, tc_video_writer **writer);
tercel_status tc_video_write(tc_video_writer *writer, const tc_picture *frame, double seconds);
tercel_status tc_video_finish(tc_video_writer *writer);
void tc_video_free_writer(tc_video_writer *writer);
