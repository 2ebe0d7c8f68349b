/* The runs go down each column in turn, and the first is of zeros. From the fourth on, each is
 * stored as its difference from the run two before it. */
#include "cli/detect/run_length.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct encoder {
    FILE *text;
    size_t count;
    int64_t start;      /* of the open run, counted down the columns */
    int64_t earlier[2]; /* the last run of zeros, and of ones */
} encoder;

/* In two's complement, five bits to a character from '0' up, the lowest first. */
static void write_number(FILE *text, int64_t number) {
    enum { BITS = 5, DIGIT = 0x1f, SIGN = 0x10, MORE = 0x20 };
    for (bool more = true; more;) {
        const int digit = (int)(number & DIGIT);
        number >>= BITS;
        more = number != (digit & SIGN ? -1 : 0);
        putc('0' + digit + (more ? MORE : 0), text);
    }
}

static void end_run(encoder *e, size_t position) {
    const int64_t length = (int64_t)position - e->start;
    write_number(e->text, length - (e->count > 2 ? e->earlier[e->count % 2] : 0));
    e->earlier[e->count++ % 2] = length;
    e->start = (int64_t)position;
}

static void note_pixel(encoder *e, size_t position, bool is_set) {
    if (is_set != e->count % 2) end_run(e, position);
}

typedef struct bounds {
    size_t left, top, right, bottom;
} bounds;

/* Going down a column misses the cache at each pixel, so only these bounds are walked that way. */
static bounds bounds_of(const uint8_t *mask, size_t width, size_t height) {
    bounds found = {.left = width, .top = height};
    for (size_t y = 0; y < height; y++) {
        const uint8_t *row = mask + y * width, *first = memchr(row, 1, width);
        if (!first) continue;
        const size_t left = (size_t)(first - row);
        const size_t right = (size_t)((const uint8_t *)memrchr(row, 1, width) - row) + 1;
        if (left < found.left) found.left = left;
        if (right > found.right) found.right = right;
        if (y < found.top) found.top = y;
        found.bottom = y + 1;
    }
    return found;
}

json_t *tc_mask_to_json(const uint8_t *mask, size_t width, size_t height) {
    char *counts = NULL;
    size_t length = 0;
    encoder e = {.text = tc_or_exit(open_memstream(&counts, &length))};
    const bounds b = bounds_of(mask, width, height);
    for (size_t x = b.left; x < b.right; x++) {
        for (size_t y = b.top; y < b.bottom; y++)
            note_pixel(&e, x * height + y, mask[y * width + x]);
        const size_t after = x * height + b.bottom;
        const bool goes_on = b.top == 0 && b.bottom == height && x + 1 < b.right;
        if (!goes_on && after < width * height) note_pixel(&e, after, false);
    }
    end_run(&e, width * height);
    if (ferror(e.text) | fclose(e.text)) tc_or_exit(NULL);
    json_t *json = json_pack("{s[oo] ss}", "size", tc_json_count(height), tc_json_count(width),
                             "counts", counts);
    free(counts);
    return tc_or_exit(json);
}
