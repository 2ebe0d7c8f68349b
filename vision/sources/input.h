/* A file or a pipe, with the bytes that have been read from it and not yet used. No read waits for
 * more than was asked for, so a live stream is not delayed. */
#pragma once

#include "vision/video/video.h"

typedef struct tc_source_input {
    int descriptor; /* -1 once closed */
    bool can_seek;
    int64_t origin; /* where the content starts, which on standard input need not be 0 */
    uint8_t *bytes;
    size_t size, capacity;
    size_t most_bytes; /* that it may hold at once */
    bool has_ended;
} tc_source_input;

/* "-" is standard input. Close it even after a failure. */
tercel_status tc_source_input_open(const char *path, size_t most_bytes, tc_source_input *input);
void tc_source_input_close(tc_source_input *input);

/* Reads until it holds `size` bytes, or to the end. The bytes may move. */
tercel_status tc_source_input_fill(tc_source_input *input, size_t size);

/* Forgets the first bytes, which it must hold. */
void tc_source_input_drop(tc_source_input *input, size_t size);

/* Has the video module read all of it, from the first byte that it holds. */
tercel_status tc_source_input_for_video(tc_source_input *input, tc_video_input *video);

static inline uint32_t tc_big_endian(const uint8_t *bytes, int size) {
    uint32_t value = 0;
    for (int i = 0; i < size; i++) value = value << 8 | bytes[i];
    return value;
}
