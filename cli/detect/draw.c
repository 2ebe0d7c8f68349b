/* Draws detections. Sizes follow the photo's, so labels are legible when it is viewed whole. */
#include "cli/detect/draw.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "cli/base/text.h"
#include "cli/detect/labels.h"

enum { MIN_FONT_SIZE = 11, SIDE_PER_FONT_SIZE = 36, SIDE_PER_LINE_WIDTH = 260 };
static const double mask_opacity = 0.45, mask_edge_opacity = 0.9;
static const double least_keypoint_score = 0.5;

typedef struct canvas {
    tc_picture picture;
    const tc_detections *detections;
    const tercel_detections *result; /* never NULL */
    int line_width;
    int font_size;
    tc_font *font;
    tc_rectangle *tags; /* where each detection's label goes */
} canvas;

/* Ordered so that a model with few classes gets the colours least alike. Class 0, which is
 * usually a person and in most pictures, shares its own with no other. */
static tc_colour colour_of(int64_t class_index) {
    static const tc_colour palette[] = {0x2ee06b, 0x9b45f5, 0xffd426, 0x27cdf2, 0xf5338f,
                                        0xff7f24, 0x3263f0, 0xb8ed2f, 0xe82e2e, 0x0e9c8c,
                                        0xf5a3f0, 0xa3662b, 0xe8ecf2};
    return palette[class_index ? 1 + ((uint64_t)class_index - 1) % (TC_LENGTH(palette) - 1) : 0];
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

static void stretch_mask(const canvas *sheet, const tc_detection *detection, uint8_t *mask) {
    const int width = sheet->picture.width, height = sheet->picture.height;
    const double *area = detection->mask_area;
    const int left = (int)fmin(fmax(area[0], 0), width), top = (int)fmin(fmax(area[1], 0), height);
    memset(mask, 0, (size_t)width * (size_t)height);
    for (int y = top; y < height && y < area[3]; y++)
        for (int x = left; x < width && x < area[2]; x++)
            mask[(size_t)y * width + x] = sample_mask(sheet->detections, detection, x, y) >= 0.5;
}

/* A stronger edge parts neighbours of one class. */
static void paint_mask(tc_picture *picture, const uint8_t *mask, tc_colour colour) {
    const int width = picture->width, height = picture->height;
    for (int y = 0; y < height; y++) {
        const uint8_t *row = mask + (size_t)y * width, *end = row + width;
        for (const uint8_t *at = row; (at = memchr(at, 1, (size_t)(end - at))); at++) {
            const bool is_edge = (at > row && !at[-1]) || (at + 1 < end && !at[1]) ||
                                 (y > 0 && !at[-width]) || (y + 1 < height && !at[width]);
            tc_paint_pixel(picture, (int)(at - row), y, colour,
                           is_edge ? mask_edge_opacity : mask_opacity);
        }
    }
}

static tc_exit draw_masks(canvas *sheet) {
    const tc_detections *list = sheet->detections;
    if (!list->count || !(sheet->result->has_masks || list->items[0].mask)) return TC_EXIT_OK;
    uint8_t *mask = malloc((size_t)sheet->picture.width * (size_t)sheet->picture.height);
    tc_exit status = mask ? TC_EXIT_OK : TC_STOP(TC_EXIT_DEVICE, "out of memory for a mask");
    for (size_t i = list->count; status == TC_EXIT_OK && i-- > 0;) {
        if (sheet->result->has_masks)
            status = tc_from_library(tercel_detections_mask(sheet->result, i, mask));
        else
            stretch_mask(sheet, &list->items[i], mask);
        if (status == TC_EXIT_OK)
            paint_mask(&sheet->picture, mask, colour_of(list->items[i].class_index));
    }
    free(mask);
    return status;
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

/* They are numbered clockwise. */
static tc_point corner_of(const float *rotated_box, int corner) {
    const double along = rotated_box[2] * (corner % 4 == 1 || corner % 4 == 2 ? 0.5 : -0.5);
    const double across = rotated_box[3] * (corner % 4 >= 2 ? 0.5 : -0.5), angle = rotated_box[4];
    return (tc_point){rotated_box[0] + along * cos(angle) - across * sin(angle),
                      rotated_box[1] + along * sin(angle) + across * cos(angle)};
}

static void draw_rotated_box(canvas *sheet, size_t index) {
    const float *box = sheet->result->rotated_boxes + 5 * index;
    for (int k = 0; k < 4; k++)
        tc_paint_line(&sheet->picture, corner_of(box, k), corner_of(box, k + 1), sheet->line_width,
                      colour_of(sheet->detections->items[index].class_index));
}

/* COCO's person: the nose, then the left and the right eye, ear, shoulder, elbow, wrist, hip, knee
 * and ankle. */
enum { PERSON_KEYPOINTS = 17 };
static const int limbs[][2] = {{5, 6},  {11, 12}, {5, 11},  {6, 12},  {3, 5},  {4, 6}, {0, 1},
                               {0, 2},  {1, 2},   {1, 3},   {2, 4},   {5, 7},  {7, 9}, {6, 8},
                               {8, 10}, {11, 13}, {13, 15}, {12, 14}, {14, 16}};

/* Each side of the body has its own. */
static tc_colour colour_between(int a, int b) {
    enum { LEFT = 0x27cdf2, RIGHT = 0xff7f24, MIDDLE = 0xffd426 };
    return !a || a % 2 != b % 2 ? MIDDLE : a % 2 ? LEFT : RIGHT;
}

/* With a dark edge, so that they show on their own colours. */
static void draw_skeleton(tc_picture *picture, const float *points, double width) {
    for (int is_edge = 1; is_edge >= 0; is_edge--) {
        for (size_t i = 0; i < TC_LENGTH(limbs); i++) {
            const float *a = points + 3 * limbs[i][0], *b = points + 3 * limbs[i][1];
            if (a[2] >= least_keypoint_score && b[2] >= least_keypoint_score)
                tc_paint_line(picture, (tc_point){a[0], a[1]}, (tc_point){b[0], b[1]},
                              width + (is_edge ? 1.75 : 0.25),
                              is_edge ? 0x101010 : colour_between(limbs[i][0], limbs[i][1]));
        }
    }
}

static void draw_keypoints(canvas *sheet, size_t index) {
    const size_t count = sheet->result->keypoint_count;
    const float *points = sheet->result->keypoints + 3 * count * index;
    const double *box = sheet->detections->items[index].box;
    /* Thinner on a small figure, which they would otherwise hide. */
    const double width =
        fmax(1, fmin(sheet->line_width, fmax(box[2] - box[0], box[3] - box[1]) / 60));
    if (count == PERSON_KEYPOINTS) draw_skeleton(&sheet->picture, points, width);
    for (size_t k = 0; k < count; k++) {
        if (!(points[3 * k + 2] >= least_keypoint_score)) continue;
        const tc_point at = {points[3 * k], points[3 * k + 1]};
        tc_paint_line(&sheet->picture, at, at, 3 * width + 1.5, 0xffffff);
        tc_paint_line(&sheet->picture, at, at, 3 * width - 0.5,
                      count == PERSON_KEYPOINTS ? colour_between((int)k, (int)k)
                                                : colour_of((int64_t)k));
    }
}

static int overlap(tc_rectangle a, tc_rectangle b) {
    return (int)(fmax(0, fmin(a.right, b.right) - fmax(a.left, b.left)) *
                 fmax(0, fmin(a.bottom, b.bottom) - fmax(a.top, b.top)));
}

/* A rotated box has its label at its highest corner. */
static double left_of_tag(const canvas *sheet, size_t index, int width) {
    if (!sheet->result->rotated_boxes) return round(sheet->detections->items[index].box[0]);
    const float *box = sheet->result->rotated_boxes + 5 * index;
    tc_point highest = corner_of(box, 0);
    for (int k = 1; k < 4; k++)
        if (corner_of(box, k).y < highest.y) highest = corner_of(box, k);
    return highest.x - (highest.x > box[0] ? width : 0);
}

/* Above the box, or else at whichever of its edges least covers the labels of better detections. */
static tc_rectangle place_tag(const canvas *sheet, size_t index, int width, int height) {
    const tc_rectangle box = rectangle_of(&sheet->detections->items[index]);
    const int tops[] = {box.top - height, box.top, box.bottom, box.bottom - height};
    const int left =
        (int)fmax(0, fmin(left_of_tag(sheet, index, width), sheet->picture.width - width));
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
    tc_font_set_size(sheet->font, sheet->font_size);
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

tc_exit tc_open_label_font(const char *path, tc_font **font) {
    *font = NULL;
    const tc_exit status = tc_font_open(path, font);
    if (status == TC_EXIT_OK || path) return status;
    tc_note("warning: drawing without labels: %s", tc_problem());
    return TC_EXIT_OK;
}

tc_exit tc_paint_detections(const tc_picture *picture, const tc_detections *detections,
                            const tc_list *labels, tc_font *font) {
    const double side = sqrt((double)picture->width * picture->height);
    canvas sheet = {.picture = *picture,
                    .detections = detections,
                    .result = detections->result ? detections->result : &(tercel_detections){0},
                    .line_width = (int)fmax(2, round(side / SIDE_PER_LINE_WIDTH)),
                    .font_size = (int)fmax(MIN_FONT_SIZE, side / SIDE_PER_FONT_SIZE),
                    .font = font};
    TC_NEED(draw_masks(&sheet));
    for (size_t i = detections->count; i-- > 0;) {
        if (sheet.result->rotated_boxes)
            draw_rotated_box(&sheet, i);
        else
            draw_box(&sheet, &detections->items[i]);
        if (sheet.result->keypoints) draw_keypoints(&sheet, i);
    }
    if (font) draw_tags(&sheet, labels);
    return TC_EXIT_OK;
}

tc_exit tc_draw_detections(const tc_picture *photo, const tc_detections *detections,
                           const tc_list *labels, const char *font_path, const char *path) {
    tc_font *font;
    tc_picture copy = {0};
    TC_NEED(tc_open_label_font(font_path, &font));
    tc_exit status = tc_from_library(tc_picture_to_bytes(photo, &copy));
    if (status == TC_EXIT_OK) status = tc_paint_detections(&copy, detections, labels, font);
    if (status == TC_EXIT_OK) status = tc_picture_save(&copy, path);
    free(copy.rgb);
    tc_font_close(font);
    return status;
}
