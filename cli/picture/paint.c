/* Paints pixels, rectangles, lines, and text through FreeType. */
#include "cli/picture/paint.h"

#include <dlfcn.h>
#include <ft2build.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>
#include FT_FREETYPE_H

#include "cli/base/claims.h"
#include "cli/base/memory.h"

struct tc_font {
    FT_Library library;
    FT_Face face;
};

void tc_paint_pixel(tc_picture *picture, int x, int y, tc_colour colour, double opacity) {
    if (x < 0 || y < 0 || x >= picture->width || y >= picture->height) return;
    uint8_t *rgb = tc_pixel(picture, x, y);
    for (int c = 0; c < 3; c++) {
        const int level = (int)(colour >> (16 - 8 * c) & 0xff);
        rgb[c] = (uint8_t)lrint(rgb[c] + opacity * (level - rgb[c]));
    }
}

void tc_paint_rectangle(tc_picture *picture, tc_rectangle area, tc_colour colour) {
    for (int y = area.top; y < area.bottom; y++)
        for (int x = area.left; x < area.right; x++) tc_paint_pixel(picture, x, y, colour, 1);
}

static double distance_to_segment(tc_point p, tc_point from, tc_point to) {
    const double dx = to.x - from.x, dy = to.y - from.y, squared = dx * dx + dy * dy;
    const double along = squared > 0 ? ((p.x - from.x) * dx + (p.y - from.y) * dy) / squared : 0;
    const double part = fmin(fmax(along, 0), 1);
    return hypot(p.x - from.x - part * dx, p.y - from.y - part * dy);
}

static int clamped(double position, int size) {
    return (int)fmin(fmax(position, 0), size);
}

/* Coverage falls from 1 to 0 over the pixel that straddles the edge. A step along a row comes at
 * most one pixel nearer to the line, so the empty part of a row is crossed in leaps. */
void tc_paint_line(tc_picture *picture, tc_point from, tc_point to, double width,
                   tc_colour colour) {
    if (!isfinite(from.x + from.y + to.x + to.y)) return;
    const double reach = width / 2 + 0.5;
    const int right = clamped(ceil(fmax(from.x, to.x) + reach), picture->width);
    const int bottom = clamped(ceil(fmax(from.y, to.y) + reach), picture->height);
    for (int y = clamped(fmin(from.y, to.y) - reach, bottom); y < bottom; y++) {
        for (int x = clamped(fmin(from.x, to.x) - reach, right); x < right; x++) {
            const double inside =
                reach - distance_to_segment((tc_point){x + 0.5, y + 0.5}, from, to);
            if (inside > 0) tc_paint_pixel(picture, x, y, colour, fmin(inside, 1));
            x += clamped(-inside, right - x);
        }
    }
}

/* The wheel has one beside the library. */
static const char *own_font(void) {
    static char path[PATH_MAX];
    Dl_info library;
    const char *slash = dladdr(tercel_version(), &library) ? strrchr(library.dli_fname, '/') : NULL;
    if (!slash) return NULL;
    snprintf(path, sizeof path, "%.*s/DejaVuSans.ttf", (int)(slash - library.dli_fname),
             library.dli_fname);
    return tc_is_file(path) ? path : NULL;
}

static const char *system_font(void) {
    static const char *const paths[] = {
        "/usr/share/fonts/truetype/dejavu/DejaVuSans.ttf",   /* Debian and Ubuntu */
        "/usr/share/fonts/dejavu-sans-fonts/DejaVuSans.ttf", /* Fedora */
        "/usr/share/fonts/dejavu/DejaVuSans.ttf",            /* Alpine */
        "/usr/share/fonts/TTF/DejaVuSans.ttf",               /* Arch */
    };
    for (size_t i = 0; i < TC_LENGTH(paths); i++)
        if (tc_is_file(paths[i])) return paths[i];
    return NULL;
}

tc_exit tc_font_open(const char *path, tc_font **font) {
    if (!path) path = own_font();
    if (!path) path = system_font();
    if (!path) return TC_REFUSE("no font found; install fonts-dejavu-core, or give --font");
    TC_NEED(tc_claim_input(path));
    tc_font *opened = tc_zeroed(1, sizeof *opened);
    if (FT_Init_FreeType(&opened->library) ||
        FT_New_Face(opened->library, path, 0, &opened->face) || !FT_IS_SCALABLE(opened->face)) {
        tc_font_close(opened);
        return TC_REFUSE("cannot read %s as a scalable font", path);
    }
    *font = opened;
    return TC_EXIT_OK;
}

void tc_font_set_size(tc_font *font, int pixels) {
    /* A new size has the font's hints worked out again. */
    if (font->face->size->metrics.y_ppem != pixels)
        FT_Set_Pixel_Sizes(font->face, 0, (FT_UInt)pixels);
}

void tc_font_close(tc_font *font) {
    if (!font) return;
    FT_Done_FreeType(font->library);
    free(font);
}

static void paint_glyph(tc_picture *picture, FT_GlyphSlot glyph, int x, int y, tc_colour colour) {
    const FT_Bitmap *bitmap = &glyph->bitmap;
    for (int row = 0; row < (int)bitmap->rows; row++)
        for (int column = 0; column < (int)bitmap->width; column++)
            tc_paint_pixel(picture, x + glyph->bitmap_left + column, y - glyph->bitmap_top + row,
                           colour, bitmap->buffer[row * bitmap->pitch + column] / 255.0);
}

int tc_paint_text(tc_picture *picture, tc_font *font, const char *text, int x, int y,
                  tc_colour colour) {
    int width = 0;
    while (*text) {
        utf8proc_int32_t code = 0;
        const utf8proc_ssize_t length = utf8proc_iterate((const utf8proc_uint8_t *)text, -1, &code);
        text += length > 0 ? length : 1;
        if (length <= 0 || FT_Load_Char(font->face, (FT_ULong)code,
                                        FT_LOAD_RENDER | FT_LOAD_NO_BITMAP | FT_LOAD_TARGET_LIGHT))
            continue;
        if (picture) paint_glyph(picture, font->face->glyph, x + width, y, colour);
        width += (int)(font->face->glyph->advance.x / 64);
    }
    return width;
}
