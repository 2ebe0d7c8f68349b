/* How libtercel_video.so is called. It holds all that uses FFmpeg, and is of the same build as its
 * callers. Its messages do not name the file. */
#pragma once

#include "vision/upright.h"

typedef struct tc_ratio {
    int numerator, denominator;
} tc_ratio;

typedef struct tc_video_traits {
    tc_ratio rate;         /* frames a second; the usual one, if it varies */
    tc_ratio pixel_aspect; /* an upright pixel's width to its height; 0 if unknown */
    size_t frame_count;    /* an estimate, or 0 */
} tc_video_traits;

/* For frames that come with no times. It is FFmpeg's choice too. */
enum { TC_DEFAULT_FRAME_RATE = 25 };

/* The only bytes that FFmpeg gets to see. Both functions give -errno for a failure. */
typedef struct tc_video_input {
    int64_t (*read)(void *user, uint8_t *bytes, size_t most); /* 0 at the end */
    int64_t (*seek)(void *user, int64_t position);            /* NULL for a pipe */
    int64_t size;                                             /* if it can seek */
    void *user;
    size_t most_pixels;
} tc_video_input;

typedef struct tc_video_frame {
    tc_stored_pixels pixels; /* until the next read; `data` is NULL at the end */
    double seconds;          /* from the first frame, and always rising */
    tc_video_traits traits;
} tc_video_frame;

typedef struct tc_video_reader tc_video_reader;
typedef struct tc_video_writer tc_video_writer;

/* Free a reader or a writer even after a failure to open it. */
typedef struct tc_video_module {
    tercel_status (*open_reader)(const tc_video_input *input, tc_video_reader **reader);
    /* Damaged frames are left out, and are a failure once the others have been given. */
    tercel_status (*read)(tc_video_reader *reader, tc_video_frame *frame);
    void (*free_reader)(tc_video_reader *reader);

    /* The end of `name` chooses the container. The video gets the size of `first`, rounded up to
     * even numbers, and frames of another size are fitted into that. */
    tercel_status (*open_writer)(const char *path, const char *name, const tc_picture *first,
                                 const tc_video_traits *traits, tc_video_writer **writer);
    tercel_status (*write)(tc_video_writer *writer, const tc_picture *frame, double seconds);
    tercel_status (*finish)(tc_video_writer *writer);
    void (*free_writer)(tc_video_writer *writer);
} tc_video_module;

/* The module's one symbol. */
#define TC_VIDEO_ENTRY "tc_video_entry"
typedef const tc_video_module *tc_video_entry_function(void);

/* In the vision library. It opens the module if this is the first call. */
TERCEL_API tercel_status tc_load_video_module(const tc_video_module **module);
