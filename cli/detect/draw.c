/* Draws detections. Sizes follow the photo's, so labels are legible when it is viewed whole. */
#include "cli/detect/draw.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "cli/base/text.h"
#include "cli/detect/labels.h"
#include "cli/picture/paint.h"

enum { MIN_FONT_SIZE = 11, SIDE_PER_FONT_SIZE = 36, SIDE_PER_LINE_WIDTH = 260 };
static const double mask_opacity = 0.45;

typedef struct canvas {
    tc_picture picture;
    const tc_detections *detections;
    int line_width;
    int font_size;
    tc_font *font;
    tc_rectangle *tags; /* where each detection's label goes */
} canvas;

/* Ordered so that a model with few classes gets the colours least alike. */
static tc_colour colour_of(int64_t class_index) {
    static const tc_colour palette[] = {0x2ee06b, 0x9b45f5, 0xffd426, 0x27cdf2, 0xf5338f,
                                        0xff7f24, 0x3263f0, 0xb8ed2f, 0xe82e2e, 0x0e9c8c,
                                        0xf5a3f0, 0xa3662b, 0xe8ecf2};
    return palette[(uint64_t)class_index % TC_LENGTH(palette)];
}

static tc_colour ink_for(tc_colour ground) {
    const double luma =
        0.299 * (ground >> 16) + 0.587 * (ground >> 8 & 0xff) + 0.114 * (ground & 0xff);
    return luma > 135 ? 0x101010 : 0xffffff;
}

static tc_rectangle rectangle_of(const tc_detection *detection) {
    const double *box = detection->box;
    return (tc_rectangle){(int)lrint(box[0]), (int)lrint(box[1]), (int)lrint(box[2]),
                          (int)lrint(box[3])};
}

/* Bilinear, at the centre of a photo's pixel; 0 outside the mask. */
static double sample_mask(const tc_detections *list, const tc_detection *detection, int x, int y) {
    const double *area = detection->mask_area;
    const int64_t sizes[2] = {list->mask_width, list->mask_height};
    int64_t low[2], high[2];
    double blend[2];
    for (int axis = 0; axis < 2; axis++) {
        const double part =
            ((axis == TC_X ? x : y) + 0.5 - area[axis]) / (area[axis + 2] - area[axis]);
        if (!(part >= 0 && part <= 1) || !sizes[axis]) return 0;
        const double position = fmax(0, part * (double)sizes[axis] - 0.5);
        low[axis] = (int64_t)position;
        high[axis] = low[axis] + (low[axis] + 1 < sizes[axis]);
        blend[axis] = position - (double)low[axis];
    }
    const float *upper = detection->mask + low[TC_Y] * sizes[TC_X];
    const float *lower = detection->mask + high[TC_Y] * sizes[TC_X];
    const double above = upper[low[TC_X]] + blend[TC_X] * (upper[high[TC_X]] - upper[low[TC_X]]);
    const double below = lower[low[TC_X]] + blend[TC_X] * (lower[high[TC_X]] - lower[low[TC_X]]);
    return above + blend[TC_Y] * (below - above);
}

static void draw_mask(canvas *sheet, const tc_detection *detection) {
    const tc_colour colour = colour_of(detection->class_index);
    const double *area = detection->mask_area;
    const int left = (int)fmin(fmax(area[0], 0), sheet->picture.width);
    const int top = (int)fmin(fmax(area[1], 0), sheet->picture.height);
    for (int y = top; y < sheet->picture.height && y < area[3]; y++)
        for (int x = left; x < sheet->picture.width && x < area[2]; x++)
            if (sample_mask(sheet->detections, detection, x, y) >= 0.5)
                tc_paint_pixel(&sheet->picture, x, y, colour, mask_opacity);
}

/* The line lies inside the box, so that it shows at the photo's edge too. */
static void draw_box(canvas *sheet, const tc_detection *detection) {
    const tc_rectangle box = rectangle_of(detection);
    const int line = sheet->line_width;
    const tc_rectangle sides[] = {{box.left, box.top, box.right, box.top + line},
                                  {box.left, box.bottom - line, box.right, box.bottom},
                                  {box.left, box.top, box.left + line, box.bottom},
                                  {box.right - line, box.top, box.right, box.bottom}};
    for (size_t i = 0; i < TC_LENGTH(sides); i++)
        tc_paint_rectangle(&sheet->picture, sides[i], colour_of(detection->class_index));
}

static int overlap(tc_rectangle a, tc_rectangle b) {
    return (int)(fmax(0, fmin(a.right, b.right) - fmax(a.left, b.left)) *
                 fmax(0, fmin(a.bottom, b.bottom) - fmax(a.top, b.top)));
}

/* Above the box, or else at whichever of its edges least covers the labels of better detections. */
static tc_rectangle place_tag(const canvas *sheet, size_t index, int width, int height) {
    const tc_rectangle box = rectangle_of(&sheet->detections->items[index]);
    const int tops[] = {box.top - height, box.top, box.bottom, box.bottom - height};
    const int left = (int)fmax(0, fmin(box.left, sheet->picture.width - width));
    tc_rectangle best = {left, 0, left + width, height};
    int64_t least = INT64_MAX;
    for (size_t i = 0; i < TC_LENGTH(tops); i++) {
        const tc_rectangle tag = {left, tops[i], left + width, tops[i] + height};
        if (tag.top < 0 || tag.bottom > sheet->picture.height) continue;
        int64_t covered = 0;
        for (size_t other = 0; other < index; other++) covered += overlap(tag, sheet->tags[other]);
        if (covered >= least) continue;
        least = covered;
        best = tag;
    }
    return best;
}

static char *tag_text(const tc_detection *detection, const tc_list *labels) {
    const char *label = tc_label_of(labels, detection->class_index);
    return label ? tc_text("%.200s %.2f", label, detection->score)
                 : tc_text("class %" PRId64 ": %.2f", detection->class_index, detection->score);
}

/* The best detection chooses its place first, and is painted last. */
static void draw_tags(canvas *sheet, const tc_list *labels) {
    const tc_detections *list = sheet->detections;
    const int padding = sheet->font_size / 3, height = sheet->font_size * 7 / 5;
    tc_list texts = {0};
    sheet->tags = tc_zeroed(list->count, sizeof *sheet->tags);
    for (size_t i = 0; i < list->count; i++) {
        tc_list_add(&texts, tag_text(&list->items[i], labels));
        const int width = tc_paint_text(NULL, sheet->font, texts.items[i], 0, 0, 0);
        sheet->tags[i] = place_tag(sheet, i, width + 2 * padding, height);
    }
    for (size_t i = texts.count; i-- > 0;) {
        const tc_colour colour = colour_of(list->items[i].class_index);
        const tc_rectangle tag = sheet->tags[i];
        tc_paint_rectangle(&sheet->picture, tag, colour);
        tc_paint_text(&sheet->picture, sheet->font, texts.items[i], tag.left + padding,
                      tag.bottom - sheet->font_size * 3 / 8, ink_for(colour));
    }
    tc_list_clear(&texts, free);
    free(sheet->tags);
}

tc_exit tc_draw_detections(const tc_picture *photo, const tc_detections *detections,
                           const tc_list *labels, const char *font_path, const char *path) {
    const double side = sqrt((double)photo->width * photo->height);
    canvas sheet = {.detections = detections,
                    .line_width = (int)fmax(2, round(side / SIDE_PER_LINE_WIDTH)),
                    .font_size = (int)fmax(MIN_FONT_SIZE, side / SIDE_PER_FONT_SIZE)};
    tc_exit status = tc_font_open(font_path, sheet.font_size, &sheet.font);
    if (status != TC_EXIT_OK && font_path) return status;
    if (status != TC_EXIT_OK) tc_note("warning: drawing without labels: %s", tc_problem());
    status = tc_from_library(tc_picture_to_bytes(photo, &sheet.picture));
    if (status == TC_EXIT_OK) {
        for (size_t i = detections->count; i-- > 0;)
            if (detections->items[i].mask) draw_mask(&sheet, &detections->items[i]);
        for (size_t i = detections->count; i-- > 0;) draw_box(&sheet, &detections->items[i]);
        if (sheet.font) draw_tags(&sheet, labels);
        status = tc_picture_save(&sheet.picture, path);
    }
    free(sheet.picture.rgb);
    tc_font_close(sheet.font);
    return status;
}
