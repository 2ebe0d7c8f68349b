/* Text files in the encodings that people save them in, and how their readers fail. */
#pragma once

#include "vision/text/arena.h"

#define TC_TEXT_REFUSE(...) TC_VISION_FAIL(TERCEL_ERROR_ARGUMENT, __VA_ARGS__)

/* Passes `status` on; if it is a failure, its message gets "subject: " in front. */
static inline tercel_status tc_text_about(const char *subject, tercel_status status) {
    if (status != TERCEL_OK) tc_set_last_error("%s: %s", subject, tercel_last_error());
    return status;
}

/* To the log of `options`, which may be NULL. */
void tc_text_warn(const tercel_options *options, const char *message);

/* Gives UTF-8 for a file in UTF-8, in UTF-16 with its mark or, with a warning, in Windows-1252.
 * Pipes work too. `content` says what the file should hold: "the class names". */
tercel_status tc_read_text(tc_arena *arena, const char *path, const char *content,
                           const tercel_options *options, const char **text);

/* The same for a file's bytes, of any size. */
TERCEL_API tercel_status tc_decode_text(tc_arena *arena, const char *path, tercel_string bytes,
                                        const char *content, const tercel_options *options,
                                        const char **text);
