/* TC_PRIM_FindKeypoints finds the largest pixel of each heatmap, as if that were resized
 * bicubically to its region's size. It takes float32 MAPS [R,K,h,w] and BOXES [R,4] of x1, y1, x2,
 * y2. It gives POINTS [R,3,K], whose rows are x, y and ones, and the pixels' values as SCORES
 * [R,K]. Further rows of MAPS and further columns of BOXES are not read.
 *
 * Neighbouring pixels are nearly equal around a peak, so every backend rounds as written here. */
#pragma once

#include "plugins/grid_sample/grid_sample.h" /* for its cubic */

/* Every input has a row for each region. */
enum { TC_KEYPOINTS_MAPS, TC_KEYPOINTS_BOXES, TC_KEYPOINTS_INPUTS };
enum { TC_KEYPOINTS_POINTS, TC_KEYPOINTS_SCORES, TC_KEYPOINTS_OUTPUTS };

/* A box with more pixels than this square is searched at no more than so many points on a side. */
enum { TC_KEYPOINTS_SIDE = 4096, TC_KEYPOINTS_AREA = TC_KEYPOINTS_SIDE * TC_KEYPOINTS_SIDE };
enum { TC_CUBIC_TAPS = 4 };

typedef struct tc_keypoints_problem {
    const float *maps, *boxes;
    float *points, *scores;
    int64_t regions, keypoints, box_pitch;
    int32_t height, width; /* of a map */
} tc_keypoints_problem;

/* One axis of one box. */
typedef struct tc_heatmap_axis {
    float origin, length;
    int32_t cells, pixels; /* of the map, before and after it is resized */
    float scale;           /* pixels to a cell */
} tc_heatmap_axis;

typedef struct tc_heatmap {
    const float *cells;
    tc_heatmap_axis y, x;
} tc_heatmap;

/* The weights of four cells from `first` on. Those off the map repeat its border. */
typedef struct tc_cubic_tap {
    int32_t first;
    float weights[TC_CUBIC_TAPS];
} tc_cubic_tap;

typedef struct tc_peak {
    float value;
    int32_t position; /* row by row */
} tc_peak;

/* ---- Resizing -------------------------------------------------------------------------------- */

TC_SHARED tc_heatmap_axis tc_heatmap_axis_of(float origin, float length, float most,
                                             int32_t cells) {
    const float pixels = tc_lesser(ceilf(length), most);
    const tc_heatmap_axis axis = {origin, length, cells, (int32_t)pixels, pixels / (float)cells};
    return axis;
}

/* `map` counts through the keypoints of all regions. */
TC_SHARED tc_heatmap tc_heatmap_of(const tc_keypoints_problem *p, int64_t map) {
    const float *box = p->boxes + map / p->keypoints * p->box_pitch;
    const float width = tc_greater(box[2] - box[0], 1), height = tc_greater(box[3] - box[1], 1);
    const bool fits = ceilf(width) * ceilf(height) <= (float)TC_KEYPOINTS_AREA;
    const float most = (float)(fits ? TC_KEYPOINTS_AREA : TC_KEYPOINTS_SIDE);
    const tc_heatmap heatmap = {.cells = p->maps + map * p->height * p->width,
                                .y = tc_heatmap_axis_of(box[1], height, most, p->height),
                                .x = tc_heatmap_axis_of(box[0], width, most, p->width)};
    return heatmap;
}

TC_SHARED tc_cubic_tap tc_cubic_tap_at(const tc_heatmap_axis *a, int32_t pixel) {
    const float at = ((float)pixel + 0.5F) / a->scale - 0.5F, cell = floorf(at), d = at - cell;
    const tc_cubic_tap tap = {
        (int32_t)cell - 1,
        {tc_cubic_far(d + 1), tc_cubic_near(d), tc_cubic_near(1 - d), tc_cubic_far(2 - d)}};
    return tap;
}

/* For arrays of four floats, or of four vectors. */
#define TC_CUBIC_SUM(tap, values)                                                                  \
    ((tap).weights[0] * (values)[0] + (tap).weights[1] * (values)[1] +                             \
     (tap).weights[2] * (values)[2] + (tap).weights[3] * (values)[3])

TC_SHARED int32_t tc_nearest_cell(const tc_heatmap_axis *a, int32_t cell) {
    return cell < 0 ? 0 : cell < a->cells ? cell : a->cells - 1;
}

/* A row of the map, resized along x alone. */
TC_SHARED float tc_heatmap_across(const tc_heatmap *h, int32_t row, const tc_cubic_tap *x) {
    const float *cells = h->cells + (int64_t)tc_nearest_cell(&h->y, row) * h->x.cells;
    float values[TC_CUBIC_TAPS];
    for (int i = 0; i < TC_CUBIC_TAPS; i++) values[i] = cells[tc_nearest_cell(&h->x, x->first + i)];
    return TC_CUBIC_SUM(*x, values);
}

TC_SHARED tc_peak tc_heatmap_pixel(const tc_heatmap *h, int32_t row, int32_t column) {
    const tc_cubic_tap y = tc_cubic_tap_at(&h->y, row), x = tc_cubic_tap_at(&h->x, column);
    float values[TC_CUBIC_TAPS];
    for (int i = 0; i < TC_CUBIC_TAPS; i++) values[i] = tc_heatmap_across(h, y.first + i, &x);
    const tc_peak pixel = {TC_CUBIC_SUM(y, values), row * h->x.pixels + column};
    return pixel;
}

/* ---- Peaks ----------------------------------------------------------------------------------- */

/* A search starts from the first pixel, and may then meet the others in any order. A tie goes to
 * the earlier position, and a NaN neither wins nor is beaten. */
TC_SHARED tc_peak tc_higher_peak(tc_peak best, tc_peak other) {
    const bool ties = other.value == best.value && other.position < best.position;
    return other.value > best.value || ties ? other : best;
}

TC_SHARED float tc_keypoint_coordinate(const tc_heatmap_axis *a, int32_t pixel) {
    return (0.5F + (float)pixel) * (a->length / (float)a->pixels) + a->origin;
}

TC_SHARED void tc_store_keypoint(const tc_keypoints_problem *p, int64_t map, float x, float y,
                                 float visibility, float score) {
    float *point = p->points + map / p->keypoints * 3 * p->keypoints + map % p->keypoints;
    point[0] = x;
    point[p->keypoints] = y;
    point[2 * p->keypoints] = visibility;
    p->scores[map] = score;
}

TC_SHARED void tc_store_peak(const tc_keypoints_problem *p, int64_t map, const tc_heatmap *h,
                             tc_peak peak) {
    tc_store_keypoint(p, map, tc_keypoint_coordinate(&h->x, peak.position % h->x.pixels),
                      tc_keypoint_coordinate(&h->y, peak.position / h->x.pixels), 1, peak.value);
}
