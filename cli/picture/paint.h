/* Painting on a picture: pixels, rectangles, lines and text. What falls outside is left out. */
#pragma once

#include "cli/picture/files.h"

typedef uint32_t tc_colour; /* 0xRRGGBB */

typedef struct tc_rectangle {
    int left, top, right, bottom; /* the last two lie just outside */
} tc_rectangle;

void tc_paint_pixel(tc_picture *picture, int x, int y, tc_colour colour, double opacity);
void tc_paint_rectangle(tc_picture *picture, tc_rectangle area, tc_colour colour);

typedef struct tc_point {
    double x, y; /* the first pixel reaches from 0 to 1 */
} tc_point;

/* Anti-aliased, with round ends. From a point to itself, it is a disc. */
void tc_paint_line(tc_picture *picture, tc_point from, tc_point to, double width, tc_colour colour);

typedef struct tc_font tc_font;

/* Opens the font at `path`, or with NULL a sans-serif of the system's. */
tc_exit tc_font_open(const char *path, tc_font **font);
void tc_font_set_size(tc_font *font, int pixels);
void tc_font_close(tc_font *font);

/* Paints UTF-8 text from `x` along the baseline `y`, and returns its width. With a NULL picture it
 * only measures. */
int tc_paint_text(tc_picture *picture, tc_font *font, const char *text, int x, int y,
                  tc_colour colour);
