/* Decoding boxes and measuring their overlap. The two axes are alike, so either may be x. */
#pragma once

#include "plugins/nms/nms.h"
#include "plugins/rotated/overlap.h"

typedef struct tc_box_extent {
    float low, high;
} tc_box_extent;

typedef struct __attribute__((aligned(16))) tc_box {
    tc_box_extent first, second;
} tc_box;

TC_SHARED tc_box_extent tc_order_extent(tc_corner_order corners, float low, float high) {
    tc_box_extent extent = {low, high};
    if (corners == TC_CORNERS_KEPT || !(low > high)) return extent;
    const float side = low - high;
    extent.high = corners == TC_CORNERS_SHIFTED ? side + high : low;
    extent.low = corners == TC_CORNERS_SHIFTED ? extent.high - side : high;
    return extent;
}

/* Slots 0 and 2 of the box and of the anchor, which may be NULL. */
TC_SHARED tc_box_extent tc_decode_extent(bool centres, const float *box, const float *anchor) {
    tc_box_extent extent = {box[0], box[2]};
    if (centres) {
        const float centre = anchor ? box[0] * anchor[2] + anchor[0] : box[0];
        const float radius = 0.5F * (anchor ? anchor[2] * expf(box[2]) : box[2]);
        extent.low = centre - radius;
        extent.high = centre + radius;
    } else if (anchor) {
        const tc_box_extent base = tc_order_extent(TC_CORNERS_SHIFTED, anchor[0], anchor[2]);
        extent = tc_order_extent(TC_CORNERS_SHIFTED, box[0], box[2]);
        extent.low += base.low;
        extent.high += base.high;
    }
    return extent;
}

TC_SHARED const float *tc_nms_raw_box(const tc_nms_problem *p, tc_candidate candidate) {
    const int64_t row = (int64_t)candidate.image * p->box_count + candidate.box;
    return p->boxes + (row * p->box_sets + (p->box_sets > 1 ? candidate.label : 0)) * p->box_stride;
}

/* The box as it is reported, but for any angle. */
TC_SHARED tc_box tc_nms_decode(const tc_nms_problem *p, tc_candidate candidate) {
    const float *box = tc_nms_raw_box(p, candidate);
    const float *anchor = p->anchors;
    if (anchor)
        anchor += candidate.image * p->anchor_image_stride + candidate.box * p->anchor_stride;
    const tc_box decoded = {
        tc_decode_extent(p->params.centres, box, anchor),
        tc_decode_extent(p->params.centres, box + 1, anchor ? anchor + 1 : NULL)};
    return decoded;
}

/* The box as it is measured. */
TC_SHARED tc_box tc_nms_outline(const tc_nms_problem *p, tc_candidate candidate) {
    const tc_box box = tc_nms_decode(p, candidate);
    const tc_box outline = {tc_order_extent(p->params.corners, box.first.low, box.first.high),
                            tc_order_extent(p->params.corners, box.second.low, box.second.high)};
    return outline;
}

TC_SHARED float tc_box_area(const tc_nms_params *params, tc_box box) {
    return (box.first.high - box.first.low + params->area_margin) *
           (box.second.high - box.second.low + params->area_margin);
}

TC_SHARED float tc_common_side(tc_box_extent a, tc_box_extent b) {
    return tc_lesser(a.high, b.high) - tc_greater(a.low, b.low);
}

/* Whether the IoU is above `tolerated`, which is not negative. With a margin, boxes that lie apart
 * still share one pixel, as they do in TensorRT. */
TC_SHARED bool tc_boxes_clash(const tc_nms_params *params, tc_box a, tc_box b, float tolerated) {
    const float margin = params->overlap_margin;
    const float first = tc_common_side(a.first, b.first);
    const float second = tc_common_side(a.second, b.second);
    const float common = first < 0 || second < 0 ? margin : (first + margin) * (second + margin);
    if (!(common > 0)) return false;
    const float joint = tc_box_area(params, a) + tc_box_area(params, b) - common;
    return joint > 0 && common / joint > tolerated;
}

/* ---- Rotated boxes --------------------------------------------------------------------------- */

TC_SHARED tc_rotated_box tc_nms_rotated_outline(const tc_nms_problem *p, tc_candidate candidate) {
    const float *raw = tc_nms_raw_box(p, candidate);
    if (p->params.overlap == TC_OVERLAP_POLYGONS) return tc_read_rotated_box(raw);
    const tc_box box = tc_nms_outline(p, candidate);
    const float width = box.first.high - box.first.low, height = box.second.high - box.second.low;
    const float numbers[5] = {box.first.low + width / 2, box.second.low + height / 2, width, height,
                              raw[4]};
    return tc_read_rotated_box(numbers);
}

TC_SHARED bool tc_rotated_boxes_clash(const tc_nms_params *params, tc_rotated_box a,
                                      tc_rotated_box b, float tolerated) {
    return (params->overlap == TC_OVERLAP_POLYGONS ? tc_polygon_iou(a, b) : tc_gaussian_iou(a, b)) >
           tolerated;
}
