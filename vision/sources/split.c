/* Walks the segments of a JPEG and the chunks of a PNG. One that is cut short ends where the next
 * picture begins, and is left for its decoder to judge. */
#include "vision/sources/split.h"

#include <string.h>

enum { SIGNATURE_BYTES = 8, CHUNK_HEADER_BYTES = 8, CHECKSUM_BYTES = 4 };
enum { FIRST_FRAME = 0xc0, FIRST_RESTART = 0xd0, START = 0xd8, END = 0xd9, APP2 = 0xe2 };

static bool starts_jpeg(const uint8_t *bytes, size_t size) {
    return size >= 4 && memcmp(bytes, "\xff\xd8\xff", 3) == 0 && bytes[3] >= FIRST_FRAME;
}

static bool starts_png(const uint8_t *bytes, size_t size) {
    return size >= SIGNATURE_BYTES && memcmp(bytes, "\x89PNG\r\n\x1a\n", SIGNATURE_BYTES) == 0;
}

static bool starts_picture(const tc_source_input *input, size_t at) {
    return starts_jpeg(input->bytes + at, input->size - at) ||
           starts_png(input->bytes + at, input->size - at);
}

bool tc_can_split(const tc_source_input *input) {
    return starts_picture(input, 0);
}

/* Cameras pad their pictures, and phones add data of their own. */
static tercel_status skip_to_picture(tc_source_input *input) {
    for (;;) {
        TC_VISION_TRY(tc_source_input_fill(input, SIGNATURE_BYTES));
        const size_t end = input->has_ended ? input->size : input->size - SIGNATURE_BYTES + 1;
        size_t at = 0;
        while (at < end && !starts_picture(input, at)) at++;
        tc_source_input_drop(input, at);
        if (at < end || input->has_ended) return TERCEL_OK;
    }
}

/* Looks at every byte, and not only where the lengths lead, since those mislead after a cut. */
static tercel_status measure_png(tc_source_input *input, size_t *size) {
    size_t chunk = SIGNATURE_BYTES;
    for (*size = SIGNATURE_BYTES;; ++*size) {
        if (input->size < *size + CHUNK_HEADER_BYTES)
            TC_VISION_TRY(tc_source_input_fill(input, *size + CHUNK_HEADER_BYTES));
        if (input->size < *size + CHUNK_HEADER_BYTES) break;
        const uint8_t *at = input->bytes + *size;
        if (starts_png(at, SIGNATURE_BYTES)) return TERCEL_OK;
        if (*size != chunk) continue;
        if (starts_jpeg(at, CHUNK_HEADER_BYTES)) return TERCEL_OK;
        if (memcmp(at + 4, "IEND", 4) == 0) { /* its checksum is left over, like padding */
            *size += CHUNK_HEADER_BYTES;
            return TERCEL_OK;
        }
        chunk += CHUNK_HEADER_BYTES + (size_t)tc_big_endian(at, 4) + CHECKSUM_BYTES;
    }
    *size = input->size;
    return TERCEL_OK;
}

/* Moves `*at` to the next 0xff that has a byte after it, or to the end of the input. */
static tercel_status find_marker(tc_source_input *input, size_t *at) {
    for (;; *at = input->size - 1) {
        TC_VISION_TRY(tc_source_input_fill(input, *at + 2));
        if (input->size < *at + 2) {
            *at = input->size;
            return TERCEL_OK;
        }
        const uint8_t *marker = memchr(input->bytes + *at, 0xff, input->size - 1 - *at);
        if (!marker) continue;
        *at = (size_t)(marker - input->bytes);
        return TERCEL_OK;
    }
}

/* Moves past a segment, which may hold a thumbnail with markers of its own. */
static tercel_status skip_segment(tc_splitter *found, tc_source_input *input, size_t *at) {
    const size_t start = *at;
    TC_VISION_TRY(tc_source_input_fill(input, start + 4));
    *at += 2 + (input->size < start + 4 ? 0 : tc_big_endian(input->bytes + start + 2, 2));
    TC_VISION_TRY(tc_source_input_fill(input, *at));
    const uint8_t *segment = input->bytes + start;
    const size_t size = *at - start;
    if (*at <= input->size && segment[1] == APP2 && size > 8 && !memcmp(segment + 4, "MPF", 4)) {
        found->attachment_bytes =
            size < sizeof found->attachments ? size : sizeof found->attachments;
        memcpy(found->attachments, segment, found->attachment_bytes);
    }
    return TERCEL_OK;
}

static tercel_status measure_jpeg(tc_splitter *found, tc_source_input *input, size_t *size) {
    for (*size = 2;;) {
        TC_VISION_TRY(find_marker(input, size));
        if (*size == input->size) return TERCEL_OK;
        const uint8_t code = input->bytes[*size + 1];
        if (code == END) *size += 2;
        if (code == END || code == START) return TERCEL_OK;
        if (code < FIRST_FRAME || code == 0xff || (code >= FIRST_RESTART && code < START))
            ++*size;
        else
            TC_VISION_TRY(skip_segment(found, input, size));
    }
}

/* The index lists each attachment's size, in either byte order. */
static bool is_attachment(const tc_splitter *splitter, size_t size) {
    const uint32_t forms[] = {(uint32_t)size, __builtin_bswap32((uint32_t)size)};
    return memmem(splitter->attachments, splitter->attachment_bytes, &forms[0], sizeof *forms) ||
           memmem(splitter->attachments, splitter->attachment_bytes, &forms[1], sizeof *forms);
}

tercel_status tc_split_next(tc_splitter *splitter, tc_source_input *input, size_t *size) {
    for (;;) {
        tc_splitter found = {0};
        *size = 0;
        TC_VISION_TRY(skip_to_picture(input));
        if (!input->size) return TERCEL_OK;
        if (starts_png(input->bytes, input->size)) return measure_png(input, size);
        TC_VISION_TRY(measure_jpeg(&found, input, size));
        /* An attachment has no index, or a shorter one that lists nothing. */
        if (found.attachment_bytes >= splitter->attachment_bytes ||
            !is_attachment(splitter, *size)) {
            *splitter = found;
            return TERCEL_OK;
        }
        tc_source_input_drop(input, *size);
    }
}
