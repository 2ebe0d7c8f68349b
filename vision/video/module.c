/* The entry of libtercel_video.so, and what reading and writing share. */
#include "vision/video/ffmpeg.h"

#include <string.h>

tercel_status tc_from_ffmpeg(int error, tercel_status status, const char *what) {
    if (error >= 0) return TERCEL_OK;
    if (error == AVERROR(ENOMEM)) return TC_VISION_NO_MEMORY();
    return TC_VISION_FAIL(status, "%s (%s)", what, av_err2str(error));
}

/* The formats named after JPEG have the full range whatever their frames say. */
static int is_full_range(const tc_pixel_form *form, int by_format) {
    return by_format || form->range == AVCOL_RANGE_JPEG;
}

/* A matrix that is not given is BT.601, as it is for the ffmpeg program and OpenCV. */
static void set_colours(const tc_converter *c) {
    int *inverse, *table, from_full, to_full, brightness, contrast, saturation;
    if (sws_getColorspaceDetails(c->context, &inverse, &from_full, &table, &to_full, &brightness,
                                 &contrast, &saturation) < 0)
        return;
    sws_setColorspaceDetails(c->context, sws_getCoefficients(c->from.matrix),
                             is_full_range(&c->from, from_full), sws_getCoefficients(c->to.matrix),
                             is_full_range(&c->to, to_full), brightness, contrast, saturation);
}

tercel_status tc_converter_prepare(tc_converter *converter, tc_pixel_form from, tc_pixel_form to) {
    if (converter->context && memcmp(&converter->from, &from, sizeof from) == 0 &&
        memcmp(&converter->to, &to, sizeof to) == 0)
        return TERCEL_OK;
    sws_freeContext(converter->context);
    *converter = (tc_converter){.context = sws_getContext(from.width, from.height, from.format,
                                                          to.width, to.height, to.format,
                                                          SWS_BICUBIC, NULL, NULL, NULL),
                                .from = from,
                                .to = to};
    if (!converter->context)
        return TC_VISION_FAIL(TERCEL_ERROR_UNSUPPORTED, "FFmpeg cannot convert a frame of %dx%d",
                              from.width, from.height);
    set_colours(converter);
    return TERCEL_OK;
}

/* FFmpeg has one log for the whole process, and no way to silence a single demuxer. A program that
 * wants that log can raise the level again. */
__attribute__((constructor)) static void silence_ffmpeg(void) {
    av_log_set_level(AV_LOG_QUIET);
}

TERCEL_API tc_video_entry_function tc_video_entry;

const tc_video_module *tc_video_entry(void) {
    static const tc_video_module module = {.open_reader = tc_video_open_reader,
                                           .read = tc_video_read,
                                           .free_reader = tc_video_free_reader,
                                           .open_writer = tc_video_open_writer,
                                           .write = tc_video_write,
                                           .finish = tc_video_finish,
                                           .free_writer = tc_video_free_writer};
    return &module;
}
