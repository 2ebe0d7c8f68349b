/* BMP and the portable anymaps, which hold their pixels as they are. Neither format has a library
 * of its own, and stb_image reads no plain or one-bit anymap, which ONNX's ImageDecoder takes. */
#include "vision/codecs/codecs.h"

#include <stdlib.h>

/* A little-endian field; bytes past the end of the file read as zero. */
static uint32_t field(const tc_decoding *d, uint64_t offset, int size) {
    uint32_t value = 0;
    for (int i = 0; i < size && offset + i < d->file_size; i++)
        value |= (uint32_t)d->file[offset + i] << 8 * i;
    return value;
}

static uint8_t to_byte(uint64_t value, uint64_t most) {
    return most ? (uint8_t)((TC_LESSER(value, most) * 255 + most / 2) / most) : 0;
}

/* Where BMP's header keeps each field. */
enum { PIXELS = 10, INFO = 14, WIDTH = 18, HEIGHT = 22, BITS = 28, COMPRESSION = 30, MASKS = 54 };
enum { LEAST_INFO_BYTES = 40, UNCOMPRESSED = 0, MASKED = 3 };

/* The pixel's own bits, or those of its entry in the palette. */
static uint32_t bmp_pixel(const tc_decoding *d, uint64_t row, int64_t x, int bits) {
    const uint32_t stored = field(d, row + x * bits / 8, (bits + 7) / 8);
    if (bits > 8) return stored;
    const uint64_t index = stored >> (8 - bits - x * bits % 8) & ((1U << bits) - 1);
    return field(d, INFO + (uint64_t)field(d, INFO, 4) + 4 * index, 3);
}

static uint32_t bmp_mask(const tc_decoding *d, int bits, int channel) {
    if (bits > 8 && field(d, COMPRESSION, 4) == MASKED) return field(d, MASKS + 4 * channel, 4);
    return bits == 16 ? 0x7c00U >> 5 * channel : 0xff0000U >> 8 * channel;
}

tercel_status tc_decode_bmp(tc_decoding *d) {
    const int64_t width = (int32_t)field(d, WIDTH, 4), start = field(d, PIXELS, 4);
    const int64_t upward = (int32_t)field(d, HEIGHT, 4), height = llabs(upward);
    const int bits = (int)field(d, BITS, 2);
    const uint32_t compression = field(d, COMPRESSION, 4);
    const bool known_depth = bits == 1 || bits == 4 || (bits > 0 && bits <= 32 && bits % 8 == 0);
    if (field(d, INFO, 4) < LEAST_INFO_BYTES || width <= 0 || !known_depth ||
        (compression != UNCOMPRESSED && compression != MASKED))
        return TC_DAMAGED("BMP", "or of a rare kind");
    const int64_t row_bytes = (width * bits + 31) / 32 * 4;
    if (height > ((int64_t)d->file_size - start) / row_bytes)
        return TC_DAMAGED("BMP", "or of a rare kind");
    TC_VISION_TRY(tc_allocate_pixels(d, width, height, 3));
    for (int c = 0; c < 3; c++) {
        const uint32_t mask = bmp_mask(d, bits, c);
        for (int64_t y = 0; y < height; y++) {
            const int64_t row = start + (upward > 0 ? height - 1 - y : y) * row_bytes;
            for (int64_t x = 0; x < width; x++)
                d->pixels[3 * (y * width + x) + c] =
                    to_byte(bmp_pixel(d, row, x, bits) & mask, mask);
        }
    }
    return TERCEL_OK;
}

typedef struct anymap {
    const uint8_t *at, *end;
    bool plain, bitmap;
    int64_t most;
} anymap;

static bool at_digit(const anymap *m) {
    return m->at < m->end && *m->at >= '0' && *m->at <= '9';
}

/* A decimal number of at most `digits` digits, after white space and comments; -1 for none. */
static int64_t read_number(anymap *m, int digits) {
    for (bool comment = false; m->at < m->end; m->at++) {
        comment = *m->at == '#' || (comment && *m->at != '\n' && *m->at != '\r');
        if (!comment && *m->at > ' ') break;
    }
    if (!at_digit(m)) return -1;
    int64_t value = 0;
    while (digits-- > 0 && at_digit(m)) value = 10 * value + (*m->at++ - '0');
    return value;
}

enum { MOST_DIGITS = 9 };

/* The next sample, which is in column `x`; -1 past the end. */
static int64_t read_sample(anymap *m, int64_t x, int64_t width) {
    if (m->plain) return read_number(m, m->bitmap ? 1 : MOST_DIGITS);
    const int size = m->most > UINT8_MAX ? 2 : 1;
    if (m->end - m->at < size) return -1;
    const int64_t value = size == 2 ? m->at[0] << 8 | m->at[1] : m->at[0];
    if (!m->bitmap || x % 8 == 7 || x == width - 1) m->at += size;
    return m->bitmap ? value >> (7 - x % 8) & 1 : value;
}

tercel_status tc_decode_pnm(tc_decoding *d) {
    const int kind = (int)field(d, 1, 1) - '0';
    if (kind < 1 || kind > 6) return TC_DAMAGED("anymap", "it lacks a number");
    anymap m = {.at = d->file + 2,
                .end = d->file + d->file_size,
                .plain = kind <= 3,
                .bitmap = kind % 3 == 1};
    const int64_t width = read_number(&m, MOST_DIGITS), height = read_number(&m, MOST_DIGITS);
    m.most = m.bitmap ? 1 : read_number(&m, MOST_DIGITS);
    if (width < 1 || height < 1 || m.most < 1 || m.most > UINT16_MAX || m.at == m.end ||
        width * height / 8 > m.end - m.at)
        return TC_DAMAGED("anymap", "it lacks a number");
    m.at++;
    TC_VISION_TRY(tc_allocate_pixels(d, width, height, 3));
    int64_t value = 0;
    for (int64_t i = 0; i < 3 * width * height; i++) {
        if (kind % 3 == 0 || i % 3 == 0) value = read_sample(&m, i / 3 % width, width);
        if (value < 0) return TC_DAMAGED("anymap", "it lacks a number");
        d->pixels[i] = to_byte(m.bitmap ? !value : (uint64_t)value, m.most);
    }
    return TERCEL_OK;
}
