/* Text for people. */
#include "cli/base/text.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

#include "cli/base/memory.h"

__attribute__((format(printf, 1, 0))) static char *format_list(const char *format,
                                                               va_list arguments) {
    char *text = NULL;
    return tc_or_exit(vasprintf(&text, format, arguments) < 0 ? NULL : text);
}

char *tc_text(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *text = format_list(format, arguments);
    va_end(arguments);
    return text;
}

char *tc_text_copy(const char *text) {
    return tc_or_exit(strdup(text));
}

void tc_text_join(char **text, const char *separator, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *addition = format_list(format, arguments);
    va_end(arguments);
    char *joined = tc_text("%s%s%s", *text ? *text : "", *text ? separator : "", addition);
    free(addition);
    free(*text);
    *text = joined;
}

/* With Unicode's own line breaks, and the marks that turn the rest of a line round. */
static bool is_control(utf8proc_int32_t code) {
    return utf8proc_category(code) == UTF8PROC_CATEGORY_CC || (code >= 0x2028 && code <= 0x202e) ||
           (code >= 0x2066 && code <= 0x2069);
}

static bool is_kept(utf8proc_int32_t code, tc_controls keep) {
    if (!is_control(code)) return true;
    return keep == TC_KEEP_ALL || (keep == TC_KEEP_LINES && code == '\n');
}

char *tc_printable(const char *text, tc_controls keep) {
    enum { ESCAPE_BYTES = 4 };
    const utf8proc_uint8_t *in = (const utf8proc_uint8_t *)text;
    utf8proc_ssize_t left = (utf8proc_ssize_t)strlen(text);
    char *printable = tc_zeroed((size_t)left + 1, ESCAPE_BYTES), *out = printable;
    while (left > 0) {
        utf8proc_int32_t code = 0;
        utf8proc_ssize_t length = utf8proc_iterate(in, left, &code);
        if (length > 0 && is_kept(code, keep)) {
            out = mempcpy(out, in, (size_t)length);
        } else {
            out += snprintf(out, ESCAPE_BYTES + 1, "\\x%02x", *in);
            length = 1;
        }
        in += length;
        left -= length;
    }
    return printable;
}

size_t tc_text_width(const char *text) {
    size_t width = 0;
    while (*text) {
        utf8proc_int32_t code = 0;
        const utf8proc_ssize_t length = utf8proc_iterate((const utf8proc_uint8_t *)text, -1, &code);
        if (length <= 0) break;
        width += (size_t)utf8proc_charwidth(code);
        text += length;
    }
    return width;
}

static tc_phrase shape_text(size_t rank, const int64_t *shape, const char *const *names) {
    char *dims = NULL;
    tc_phrase phrase;
    for (size_t i = 0; i < rank && i < sizeof phrase.text; i++) {
        if (shape[i] >= 0) tc_text_join(&dims, ",", "%" PRId64, shape[i]);
        if (shape[i] < 0) tc_text_join(&dims, ",", "%s", names && *names[i] ? names[i] : "?");
    }
    snprintf(phrase.text, sizeof phrase.text, "[%s]", dims ? dims : "");
    free(dims);
    return phrase;
}

tc_phrase tc_shape_text(size_t rank, const int64_t *shape) {
    return shape_text(rank, shape, NULL);
}

tc_phrase tc_port_shape_text(const tercel_port *port) {
    if (!port->has_shape) return (tc_phrase){"any shape"};
    return shape_text(port->rank, port->shape, port->dim_names);
}

tc_phrase tc_bytes_text(size_t bytes) {
    static const char *const units[] = {"bytes", "KiB", "MiB", "GiB", "TiB"};
    double amount = (double)bytes;
    size_t unit = 0;
    for (; amount >= 1024 && unit + 1 < TC_LENGTH(units); unit++) amount /= 1024;
    tc_phrase phrase;
    snprintf(phrase.text, sizeof phrase.text, "%.*f %s", unit ? 1 : 0, amount, units[unit]);
    return phrase;
}

tc_phrase tc_counted(size_t count, const char *noun) {
    tc_phrase phrase;
    snprintf(phrase.text, sizeof phrase.text, "%zu %s%s", count, noun, count == 1 ? "" : "s");
    return phrase;
}
