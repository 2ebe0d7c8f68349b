/* Class names in a programming language's syntax: JSON, Python and protobuf. */
#include "vision/text/label_formats.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

#include "vision/text/scan.h"

static void skip_blanks(const char **text) {
    for (*text += strspn(*text, " \t\r\n"); **text == '#'; *text += strspn(*text, " \t\r\n"))
        *text += strcspn(*text, "\r\n");
}

static bool scan_mark(const char **text, char mark) {
    skip_blanks(text);
    if (**text != mark) return false;
    ++*text;
    skip_blanks(text);
    return true;
}

/* ---- Strings ---- */

/* \xe9 and \351 stand for a character in Python, and for a byte of UTF-8 in protobuf. */
typedef enum dialect { PYTHON, PROTOBUF } dialect;

/* -1 unless there are between `least` and `most` digits. */
static int64_t scan_digits(const char **text, int base, size_t least, size_t most) {
    char digits[sizeof "0010ffff"] = {0};
    size_t count = strspn(*text, base == 8 ? "01234567" : "0123456789abcdefABCDEF");
    if (count < least) return -1;
    if (count > most) count = most;
    memcpy(digits, *text, count);
    *text += count;
    return strtoll(digits, NULL, base);
}

/* JSON writes a character past U+FFFF as two. */
static int64_t scan_utf16(const char **text) {
    enum { HIGH = 0xd800, LOW = 0xdc00, HALF_BITS = 10, FIRST_PAIRED = 0x10000 };
    const int64_t first = scan_digits(text, 16, 4, 4);
    if (first < HIGH || first >= LOW || strncmp(*text, "\\u", 2) != 0) return first;
    *text += 2;
    const int64_t second = scan_digits(text, 16, 4, 4) - LOW;
    if (second < 0 || second >= 1 << HALF_BITS) return -1;
    return FIRST_PAIRED + ((first - HIGH) << HALF_BITS) + second;
}

/* From after the backslash. An escape that means nothing keeps it, as in Python. */
static int64_t scan_escape(const char **text) {
    static const char letters[] = "abfnrtv\\/'\"", meanings[] = "\a\b\f\n\r\t\v\\/'\"";
    const char letter = **text, *known = letter ? strchr(letters, letter) : NULL;
    if (letter >= '0' && letter <= '7') return scan_digits(text, 8, 1, 3);
    if (!known && letter != 'x' && letter != 'u' && letter != 'U') return '\\';
    ++*text;
    if (known) return meanings[known - letters];
    if (letter == 'u') return scan_utf16(text);
    return letter == 'x' ? scan_digits(text, 16, 2, 2) : scan_digits(text, 16, 8, 8);
}

static bool unescape(const char **text, dialect language, char **out) {
    const bool as_byte = language == PROTOBUF && **text != 'u' && **text != 'U';
    const int64_t code = scan_escape(text);
    if (code <= 0 || code > INT32_MAX || !utf8proc_codepoint_valid((utf8proc_int32_t)code))
        return false;
    if (as_byte)
        *(*out)++ = (char)code;
    else
        *out += utf8proc_encode_char((utf8proc_int32_t)code, (utf8proc_uint8_t *)*out);
    return true;
}

static const char *scan_string(tc_arena *arena, const char **text, dialect language) {
    const char *start = *text + (**text == 'u'), *end = start + 1, quote = *start;
    if (quote != '"' && quote != '\'') return NULL;
    for (; *end != quote; end++)
        if (!*end || (*end == '\\' && !*++end)) return NULL;
    char *string = tc_arena_take(arena, (size_t)(end - start), 1), *out = string;
    if (!string) return NULL;
    for (const char *in = start + 1; in < end;) {
        if (*in != '\\') {
            *out++ = *in++;
        } else if (in++, !unescape(&in, language, &out)) {
            return NULL;
        }
    }
    *text = end + 1;
    return string;
}

const char *tc_scan_quoted(tc_arena *arena, const char **text) {
    return scan_string(arena, text, PYTHON);
}

/* ---- Lists and dictionaries ---- */

/* "[background]" and "(none)" are names. */
bool tc_is_label_literal(const char *text) {
    skip_blanks(&text);
    const char opening = *text;
    if (!opening || !strchr("[{(", opening)) return false;
    text++;
    if (opening != '(' && !isalpha((unsigned char)*text)) return true;
    skip_blanks(&text);
    text += *text == 'u';
    return *text == '"' || *text == '\'';
}

/* The start of a dictionary's entry: `3:` or `"3":`. */
static bool scan_key(tc_arena *arena, const char **text, int64_t *index) {
    const char *quoted = tc_scan_quoted(arena, text);
    const bool numbered = quoted ? tc_is_class_number(quoted, index) : tc_scan_whole(text, index);
    return numbered && scan_mark(text, ':');
}

tercel_status tc_parse_label_literal(const char *text, tc_class_names *labels) {
    skip_blanks(&text);
    const char opening = *text++, closing = (char)(opening == '{'   ? '}'
                                                   : opening == '[' ? ']'
                                                                    : ')');
    for (int64_t index = 0; !scan_mark(&text, closing); index++) {
        const char *entry = text;
        const bool keyed = closing != '}' || scan_key(labels->arena, &text, &index);
        const char *name = keyed ? tc_scan_quoted(labels->arena, &text) : NULL;
        if (!name)
            return TC_TEXT_REFUSE("expected %sa name in quotes at '%.20s'",
                                  closing == '}' ? "a class number and " : "", entry);
        TC_VISION_TRY(tc_set_label(labels, index, name));
        scan_mark(&text, ',');
    }
    return *text ? TC_TEXT_REFUSE("'%.20s' follows the end of the names", text) : TERCEL_OK;
}

/* ---- Label maps ---- */

typedef struct item {
    int64_t id; /* -1 until it is given */
    const char *name, *display_name;
} item;

static const char word_characters[] =
    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-";

static bool scan_field(const char **text, const char *name) {
    skip_blanks(text);
    const size_t length = strspn(*text, word_characters);
    if (length != strlen(name) || strncmp(*text, name, length) != 0) return false;
    *text += length;
    scan_mark(text, ':');
    return true;
}

bool tc_is_label_map(const char *text) {
    return scan_field(&text, "item") && *text == '{';
}

/* A word, a mark or a string; or a message with all that it holds, such as a keypoint's own id. */
static bool skip_value(tc_arena *arena, const char **text) {
    for (size_t depth = 0; **text; skip_blanks(text)) {
        const size_t word = strspn(*text, word_characters);
        if (!scan_string(arena, text, PROTOBUF)) {
            if (**text == '"' || **text == '\'') return false;
            depth += **text == '{';
            depth -= **text == '}';
            *text += word ? word : 1;
        }
        if (depth == 0) return true;
    }
    return false;
}

static bool scan_member(tc_arena *arena, const char **text, item *found) {
    if (scan_field(text, "id")) return found->id < 0 && tc_scan_whole(text, &found->id);
    const char **name = scan_field(text, "name")           ? &found->name
                        : scan_field(text, "display_name") ? &found->display_name
                                                           : NULL;
    if (!name) return skip_value(arena, text);
    return !*name && (*name = scan_string(arena, text, PROTOBUF)) != NULL;
}

static tercel_status parse_item(tc_arena *arena, const char **text, item *found) {
    const char *start = *text;
    bool valid = scan_field(text, "item") && scan_mark(text, '{');
    while (valid && !scan_mark(text, '}')) valid = scan_member(arena, text, found);
    if (!valid)
        return TC_TEXT_REFUSE("it is a TensorFlow label map, damaged at '%.20s'",
                              **text ? *text : start);
    if (found->id >= 0 && (found->name || found->display_name)) return TERCEL_OK;
    return TC_TEXT_REFUSE("it is a TensorFlow label map, and '%.40s' lacks an id or a name", start);
}

tercel_status tc_parse_label_map(const char *text, tc_class_names *labels) {
    for (skip_blanks(&text); *text; scan_mark(&text, ',')) {
        item found = {.id = -1};
        TC_VISION_TRY(parse_item(labels->arena, &text, &found));
        const char *name = found.display_name ? found.display_name : found.name;
        TC_VISION_TRY(tc_set_label(labels, found.id, name));
    }
    return TERCEL_OK;
}
