/* The two ways to measure how much rotated boxes overlap. formulas.c has them as ONNX's nodes. */
#pragma once

#include "plugins/common/shared.h"

/* Its width lies along (cos, sin). */
typedef struct tc_rotated_box {
    float x, y, width, height, cos, sin;
} tc_rotated_box;

/* From a centre, a size and an angle. */
TC_SHARED tc_rotated_box tc_read_rotated_box(const float *numbers) {
    const tc_rotated_box box = {numbers[0], numbers[1],       numbers[2],
                                numbers[3], cosf(numbers[4]), sinf(numbers[4])};
    return box;
}

/* ---- As normal distributions ----------------------------------------------------------------- */

#define TC_GAUSSIAN_EPSILON 1e-7F

/* With a box's centre and covariance. */
typedef struct tc_gaussian {
    float x, y, xx, yy, xy;
} tc_gaussian;

TC_SHARED tc_gaussian tc_gaussian_of(tc_rotated_box box) {
    const float along = box.width * box.width / 12, across = box.height * box.height / 12;
    const float c = box.cos, s = box.sin;
    const tc_gaussian gaussian = {box.x, box.y, along * c * c + across * s * s,
                                  along * s * s + across * c * c, (along - across) * c * s};
    return gaussian;
}

TC_SHARED float tc_gaussian_spread(tc_gaussian g) {
    return tc_greater(g.xx * g.yy - g.xy * g.xy, 0);
}

/* Bhattacharyya's. */
TC_SHARED float tc_gaussian_distance(tc_gaussian a, tc_gaussian b) {
    const float dx = a.x - b.x, dy = a.y - b.y;
    const float xx = a.xx + b.xx, yy = a.yy + b.yy, xy = a.xy + b.xy, joint = xx * yy - xy * xy;
    const float apart =
        (xx * dy * dy + yy * dx * dx - 2 * xy * dx * dy) / (joint + TC_GAUSSIAN_EPSILON);
    const float own = 4 * sqrtf(tc_gaussian_spread(a) * tc_gaussian_spread(b));
    return apart / 4 + logf(joint / (own + TC_GAUSSIAN_EPSILON) + TC_GAUSSIAN_EPSILON) / 2;
}

TC_SHARED float tc_gaussian_iou(tc_rotated_box a, tc_rotated_box b) {
    const float distance = tc_gaussian_distance(tc_gaussian_of(a), tc_gaussian_of(b));
    return 1 - sqrtf(1 - expf(-tc_greater(0, distance)));
}

/* ---- As polygons ----------------------------------------------------------------------------- */

/* Push every point of one box's outline to the nearest point of the other box. What the outline
 * then encloses is their intersection, whose area is the integral of x dy along it. Each edge's
 * part has a closed form, so nothing is clipped, sorted or stored. */

#define TC_TINY_LENGTH 1e-30F
/* Of both boxes together. Less is what rounding leaves of boxes that lie apart. */
#define TC_LEAST_SHARED_AREA 1e-5F

/* The mean of a number that runs from `from` to `to`, and is held within plus or minus `limit`. */
TC_SHARED float tc_mean_confined(float from, float to, float limit) {
    const float low = tc_lesser(from, to), high = tc_greater(from, to);
    const float length = tc_greater(high - low, TC_TINY_LENGTH);
    const float below = tc_greater(tc_lesser(high, -limit) - low, 0) / length;
    const float above = tc_greater(high - tc_greater(low, limit), 0) / length;
    const float middle = (tc_confine(low, -limit, limit) + tc_confine(high, -limit, limit)) / 2;
    return (above - below) * limit + (1 - below - above) * middle;
}

/* Of the edge from (x, y) by (dx, dy), in an upright box around the origin. */
TC_SHARED float tc_edge_integral(float x, float y, float dx, float dy, float half_width,
                                 float half_height) {
    const float start = tc_confine(y, -half_height, half_height);
    const float end = tc_confine(y + dy, -half_height, half_height);
    if (start == end) return 0;
    return (end - start) *
           tc_mean_confined(x + (start - y) / dy * dx, x + (end - y) / dy * dx, half_width);
}

TC_SHARED float tc_polygon_iou(tc_rotated_box a, tc_rotated_box b) {
    const float apart_x = b.x - a.x, apart_y = b.y - a.y;
    const float reach = (a.width + a.height + b.width + b.height) / 2;
    if (apart_x * apart_x + apart_y * apart_y > reach * reach) return 0;
    /* In the frame of `a`: a corner of `b`, and its edge from there. */
    const float c = b.cos * a.cos + b.sin * a.sin, s = b.sin * a.cos - b.cos * a.sin;
    float dx = b.width * c, dy = b.width * s, next_dx = -b.height * s, next_dy = b.height * c;
    float x = apart_x * a.cos + apart_y * a.sin - (dx + next_dx) / 2;
    float y = apart_y * a.cos - apart_x * a.sin - (dy + next_dy) / 2;
    float common = 0;
    for (int edge = 0; edge < 4; edge++) {
        common += tc_edge_integral(x, y, dx, dy, a.width / 2, a.height / 2);
        const float back_x = -dx, back_y = -dy;
        x += dx, y += dy;
        dx = next_dx, dy = next_dy;
        next_dx = back_x, next_dy = back_y;
    }
    const float joint = a.width * a.height + b.width * b.height - common;
    return common > TC_LEAST_SHARED_AREA * joint && joint > 0 ? common / joint : 0;
}
