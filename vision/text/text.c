/* Reads a text file, and converts it to UTF-8. */
#include "vision/text/text.h"

#include <errno.h>
#include <iconv.h>
#include <stdio.h>
#include <string.h>

enum { FIRST_BYTES = 1 << 12, MOST_MEBIBYTES = 64 };

void tc_text_warn(const tercel_options *options, const char *message) {
    if (options && options->log) options->log(options->log_user, TERCEL_LOG_WARNING, message);
}

static tercel_status read_stream(tc_arena *arena, FILE *stream, tercel_string *bytes) {
    for (size_t capacity = FIRST_BYTES; capacity <= MOST_MEBIBYTES << 20; capacity *= 2) {
        char *grown = tc_arena_take(arena, capacity, 1);
        if (!grown) return TC_VISION_NO_MEMORY();
        bytes->data = memcpy(grown, bytes->data, bytes->size);
        bytes->size += fread(grown + bytes->size, 1, capacity - bytes->size, stream);
        if (ferror(stream)) return TC_VISION_FAIL(TERCEL_ERROR_IO, "%m");
        if (feof(stream)) return TERCEL_OK;
    }
    return TC_VISION_FAIL(TERCEL_ERROR_LIMIT, "a text file may have at most %d MiB",
                          MOST_MEBIBYTES);
}

static tercel_status read_bytes(tc_arena *arena, const char *path, tercel_string *bytes) {
    FILE *stream = fopen(path, "rbe");
    if (!stream) return TC_VISION_FAIL(TERCEL_ERROR_IO, "cannot read %s: %m", path);
    const tercel_status status = read_stream(arena, stream, bytes);
    fclose(stream);
    if (status != TERCEL_OK) tc_set_last_error("cannot read %s: %s", path, tercel_last_error());
    return status;
}

/* NULL if the bytes are not text in that encoding. */
static const char *to_utf8(tc_arena *arena, tercel_string bytes, const char *encoding) {
    size_t room = 3 * bytes.size;
    char *text = tc_arena_take(arena, room + 1, 1), *in = (char *)bytes.data, *out = text;
    if (!text) return NULL;
    iconv_t converter = iconv_open("UTF-8", encoding);
    if ((intptr_t)converter == -1) {
        arena->exhausted |= errno == ENOMEM;
        return NULL;
    }
    const bool valid = iconv(converter, &in, &bytes.size, &out, &room) != (size_t)-1;
    iconv_close(converter);
    return valid && strlen(text) == (size_t)(out - text) ? text : NULL;
}

static size_t mark_size(tercel_string bytes, const char *mark) {
    const size_t size = strlen(mark);
    return bytes.size >= size && memcmp(bytes.data, mark, size) == 0 ? size : 0;
}

static const char *decode(tc_arena *arena, const char *path, tercel_string bytes,
                          const tercel_options *options) {
    if (mark_size(bytes, "\xff\xfe") || mark_size(bytes, "\xfe\xff"))
        return to_utf8(arena, bytes, "UTF-16");
    const size_t mark = mark_size(bytes, "\xef\xbb\xbf");
    const char *text =
        to_utf8(arena, (tercel_string){bytes.data + mark, bytes.size - mark}, "UTF-8");
    if (text) return text;
    text = to_utf8(arena, bytes, "WINDOWS-1252");
    if (text)
        tc_text_warn(options,
                     tc_arena_format(arena, "%s is not UTF-8; reading it as Windows-1252", path));
    return text;
}

tercel_status tc_decode_text(tc_arena *arena, const char *path, tercel_string bytes,
                             const char *content, const tercel_options *options,
                             const char **text) {
    *text = decode(arena, path, bytes, options);
    TC_VISION_TRY(tc_arena_check(arena, TERCEL_OK));
    if (*text) return TERCEL_OK;
    return TC_TEXT_REFUSE("%s: it is not a text file; save %s as UTF-8", path, content);
}

tercel_status tc_read_text(tc_arena *arena, const char *path, const char *content,
                           const tercel_options *options, const char **text) {
    tercel_string bytes = {.data = ""};
    TC_VISION_TRY(read_bytes(arena, path, &bytes));
    return tc_decode_text(arena, path, bytes, content, options, text);
}
