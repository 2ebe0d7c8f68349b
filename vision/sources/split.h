/* Finds the pictures in a stream of JPEG or PNG files that follow one another. FFmpeg's parsers for
 * these give a picture only once the next has begun, which would delay a live stream. */
#pragma once

#include "vision/sources/input.h"

/* It starts as all zeros. */
typedef struct tc_splitter {
    /* The last photo's index of the pictures that follow it in its own file, such as a gain map. */
    uint8_t attachments[256];
    size_t attachment_bytes;
} tc_splitter;

bool tc_can_split(const tc_source_input *input);

/* Leaves the next picture in the input's first `*size` bytes, which is 0 at the end. */
tercel_status tc_split_next(tc_splitter *splitter, tc_source_input *input, size_t *size);
