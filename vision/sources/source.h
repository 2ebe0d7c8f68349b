/* What the command needs of a source beyond tercel/vision.h. */
#pragma once

#include "tercel/vision.h"
#include "vision/video/video.h"

/* Names say only what a file is meant to be. Its content says how it is read. */
#define TC_PICTURE_NAMES                                                                           \
    ".jpg .jpeg .jpe .jfif .mpo .png .webp .bmp .tif .tiff .jp2 .j2k .pbm .pgm .ppm .pnm .heic "   \
    ".heif .avif"
#define TC_VIDEO_NAMES                                                                             \
    ".mp4 .m4v .mov .3gp .mkv .webm .avi .mts .m2ts .mpg .mpeg .vob .flv .wmv .asf .ogv .mxf "     \
    ".nut .dv .dav .gif .ivf .y4m .h264 .264 .h265 .265 .hevc .mjpeg .mjpg"

/* `extensions` is a list such as those. Case does not matter. */
TERCEL_API bool tc_has_extension(const char *path, const char *extensions);

/* The files that it reads, in turn; NULL past the end. */
TERCEL_API const char *tc_source_file(const tercel_source *source, size_t index);

typedef struct tc_source_frame {
    tercel_source_frame public;
    tc_picture picture; /* the same pixels, on which the frame's owner may paint */
    bool is_numbered;   /* it is of a video, or of a stream of pictures */
    tc_video_traits traits;
    char path[];
} tc_source_frame;

static inline const tc_source_frame *tc_source_frame_of(const tercel_source_frame *frame) {
    return (const tc_source_frame *)frame;
}
