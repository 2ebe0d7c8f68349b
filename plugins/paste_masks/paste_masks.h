/* TC_PRIM_PasteMasks resizes each region's mask bilinearly to its box, and lays it in a picture of
 * zeros. It takes float32 MASKS [R,1,h,w], int64 BOXES [R,4] and the scalars HEIGHT and WIDTH, and
 * gives [R,HEIGHT,WIDTH]. A box is x1, y1, x2, y2: its first and last pixels, which may be off the
 * picture. Further channels of MASKS, and further rows and columns of BOXES, are not read. */
#pragma once

#include "plugins/common/shared.h"

enum { TC_PASTE_MASKS, TC_PASTE_BOXES, TC_PASTE_HEIGHT, TC_PASTE_WIDTH, TC_PASTE_INPUTS };

/* Of a mask or a picture, so that float32 holds every position. */
enum { TC_PASTE_LONGEST = 1 << 24 };

typedef struct tc_paste_problem {
    const float *masks;
    const int64_t *boxes;
    float *output;
    int64_t regions, mask_pitch, box_pitch;
    int32_t mask_height, mask_width, height, width;
} tc_paste_problem;

/* One axis of one box. */
typedef struct tc_paste_axis {
    int64_t origin;     /* the box's first pixel */
    int32_t first, end; /* the pixels of the picture that it covers */
    int32_t cells;      /* of the mask */
    float scale;        /* pixels to a cell */
} tc_paste_axis;

typedef struct tc_pasting {
    const float *mask;
    tc_paste_axis y, x;
} tc_pasting;

/* A pixel lies `fraction` of the way from cell `low` to cell `high`. */
typedef struct tc_paste_tap {
    int32_t low, high;
    float fraction;
} tc_paste_tap;

TC_SHARED int64_t tc_paste_confine(int64_t value, int64_t least, int64_t most) {
    return value < least ? least : value > most ? most : value;
}

TC_SHARED tc_paste_axis tc_paste_axis_of(int64_t from, int64_t to, int32_t cells, int32_t pixels) {
    const int64_t far = INT64_MAX / 4; /* so that no difference overflows */
    const int64_t origin = tc_paste_confine(from, -far, far);
    const int64_t end = tc_paste_confine(to, origin - 1, far) + 1;
    const tc_paste_axis axis = {.origin = origin,
                                .first = (int32_t)tc_paste_confine(origin, 0, pixels),
                                .end = (int32_t)tc_paste_confine(end, 0, pixels),
                                .cells = cells,
                                .scale = tc_greater((float)(end - origin), 1) / (float)cells};
    return axis;
}

TC_SHARED tc_pasting tc_pasting_of(const tc_paste_problem *p, int64_t region) {
    const int64_t *box = p->boxes + region * p->box_pitch;
    const tc_pasting pasting = {.mask = p->masks + region * p->mask_pitch,
                                .y = tc_paste_axis_of(box[1], box[3], p->mask_height, p->height),
                                .x = tc_paste_axis_of(box[0], box[2], p->mask_width, p->width)};
    return pasting;
}

TC_SHARED bool tc_paste_covers(const tc_paste_axis *a, int32_t pixel) {
    return pixel >= a->first && pixel < a->end;
}

TC_SHARED tc_paste_tap tc_paste_tap_at(const tc_paste_axis *a, int32_t pixel) {
    const float centre = ((float)(pixel - a->origin) + 0.5F) / a->scale - 0.5F;
    const float at = tc_confine(centre, 0, (float)(a->cells - 1));
    const int32_t low = (int32_t)at;
    const tc_paste_tap tap = {low, low + (at > (float)low), at - (float)low};
    return tap;
}

/* For floats and for vectors of them. */
#define TC_PASTE_MIX(a, b, fraction) ((1 - (fraction)) * (a) + (fraction) * (b))

/* A row of the mask, resized along x alone. */
TC_SHARED float tc_paste_across(const tc_pasting *p, int32_t row, tc_paste_tap x) {
    const float *cells = p->mask + (int64_t)row * p->x.cells;
    return TC_PASTE_MIX(cells[x.low], cells[x.high], x.fraction);
}

TC_SHARED float tc_paste_pixel(const tc_pasting *p, tc_paste_tap y, tc_paste_tap x) {
    return TC_PASTE_MIX(tc_paste_across(p, y.low, x), tc_paste_across(p, y.high, x), y.fraction);
}
