/* Painting on a picture: pixels, rectangles and text. Whatever falls outside is left out. */
#pragma once

#include "cli/picture/files.h"

typedef uint32_t tc_colour; /* 0xRRGGBB */

typedef struct tc_rectangle {
    int left, top, right, bottom; /* the last two lie just outside */
} tc_rectangle;

void tc_paint_pixel(tc_picture *picture, int x, int y, tc_colour colour, double opacity);
void tc_paint_rectangle(tc_picture *picture, tc_rectangle area, tc_colour colour);

typedef struct tc_font tc_font;

/* Opens the font at `path`, or with NULL a sans-serif of the system's, `size` pixels high. */
tc_exit tc_font_open(const char *path, int size, tc_font **font);
void tc_font_close(tc_font *font);

/* Paints UTF-8 text from `x` along the baseline `y`, and returns its width. With a NULL picture it
 * only measures. */
int tc_paint_text(tc_picture *picture, tc_font *font, const char *text, int x, int y,
                  tc_colour colour);
