/* Every kind of non-maximum suppression as one problem, for all backends.
 *
 * Candidates form groups: one for each image, or one for each class of each image. A group is
 * walked from its best score down, keeping each box that no kept box overlaps too much, until it is
 * full. The kinds differ in their comparisons and in how the kept lists are written out. */
#pragma once

#include "plugins/common/keys.h"

typedef enum tc_nms_form {
    TC_NMS_DETECTIONS, /* EfficientNMS_TRT: count, boxes, scores, classes and box indices */
    TC_NMS_TRIPLES,    /* EfficientNMS_ONNX_TRT: int32 rows of image, class and box */
    TC_NMS_MERGED,     /* BatchedNMS: detections, merged from a group for each class */
    TC_NMS_SELECTED    /* NonMaxSuppression: int64 rows from a group for each class, and a count */
} tc_nms_form;

typedef enum tc_nms_activation {
    TC_SCORES_PLAIN,
    TC_SCORES_SIGMOID_AFTER, /* logits are compared, and their sigmoid is reported */
    TC_SCORES_SIGMOID_BEFORE /* a folded Sigmoid node: its rounded results are compared */
} tc_nms_activation;

/* How a box whose corners are the wrong way round is measured. */
typedef enum tc_corner_order {
    TC_CORNERS_KEPT,
    TC_CORNERS_SWAPPED,
    TC_CORNERS_SHIFTED /* TensorRT's swap by arithmetic, which can round */
} tc_corner_order;

/* How overlap is measured. Rotated boxes have an angle in a fifth column. */
typedef enum tc_overlap_kind {
    TC_OVERLAP_UPRIGHT,
    TC_OVERLAP_POLYGONS, /* exactly; the boxes are a centre and a size, and are reported so */
    TC_OVERLAP_GAUSSIANS /* the probabilistic IoU */
} tc_overlap_kind;

enum { TC_NMS_BOXES, TC_NMS_SCORES, TC_NMS_ANCHORS };
/* NonMaxSuppression has these instead of anchors. */
enum { TC_NMS_LIMIT = 2, TC_NMS_IOU_THRESHOLD, TC_NMS_SCORE_THRESHOLD };

/* An IoU threshold that no two boxes pass. */
#define TC_NO_SUPPRESSION 2.0F

typedef struct tc_nms_params {
    tc_nms_form form;
    tc_nms_activation activation;
    tc_corner_order corners;
    tc_overlap_kind overlap;
    float score_threshold, iou_threshold; /* unless inputs give them */
    bool keeps_equal_score, drops_equal_iou;
    bool centres; /* boxes and anchors are a centre and a size */
    bool class_agnostic;
    bool best_class_only;              /* a box is a candidate once; not for groups of one class */
    bool class_major;                  /* scores are [B,C,N], not [B,N,C] */
    float area_margin, overlap_margin; /* added to each side: 1 for Caffe's pixel boxes */
    int32_t background;
    int32_t most_kept;       /* for each image; for each class in TC_NMS_SELECTED */
    int32_t most_considered; /* of a group's best candidates */
    /* A folded Slice: class 0 is this column of the scores, and there are so many; 0 for all. */
    int32_t first_column, sliced_classes;
    /* BatchedNMS only. */
    int32_t classes;
    bool shared_boxes, clip, flat_count;
} tc_nms_params;

TC_SHARED int tc_nms_box_columns(const tc_nms_params *params) {
    return params->overlap == TC_OVERLAP_UPRIGHT ? 4 : 5;
}

/* Strides count floats. */
typedef struct tc_nms_problem {
    tc_nms_params params;
    int32_t images, box_count, classes;
    int32_t groups, candidates, capacity; /* the last two for each group */
    int32_t columns;  /* a group's scores lie in rows of this many; dense ones make one row */
    int32_t box_sets; /* 1, or one for each class */

    const float *scores;
    int64_t image_stride, class_stride, row_stride, column_stride;

    const float *boxes, *anchors;
    int64_t box_stride, anchor_stride, anchor_image_stride;
    const float *score_threshold, *iou_threshold;

    tc_key *kept;    /* [groups,capacity] */
    int32_t *counts; /* [groups] */
    void *outputs[5];
} tc_nms_problem;

typedef struct tc_candidate {
    int32_t image, box, label;
} tc_candidate;

TC_SHARED bool tc_nms_by_class(const tc_nms_problem *p) {
    return p->params.form == TC_NMS_MERGED || p->params.form == TC_NMS_SELECTED;
}

TC_SHARED tc_candidate tc_nms_candidate(const tc_nms_problem *p, int32_t group, int32_t index) {
    const tc_candidate of_class = {group / p->classes, index, group % p->classes};
    const tc_candidate of_image = {group, index / p->classes, index % p->classes};
    return tc_nms_by_class(p) ? of_class : of_image;
}

/* Only boxes of one rivalry suppress each other. */
TC_SHARED int32_t tc_nms_rivalry(const tc_nms_problem *p, tc_candidate candidate) {
    return tc_nms_by_class(p) || p->params.class_agnostic ? 0 : candidate.label;
}

TC_SHARED const float *tc_nms_group_scores(const tc_nms_problem *p, int32_t group) {
    if (!tc_nms_by_class(p))
        return p->scores + group * p->image_stride + p->params.first_column * p->class_stride;
    return p->scores + group / p->classes * p->image_stride + group % p->classes * p->class_stride;
}

TC_SHARED float tc_nms_raw_score(const tc_nms_problem *p, const float *scores, int32_t index) {
    if (index < p->columns) return scores[index * p->column_stride];
    return scores[index / p->columns * p->row_stride + index % p->columns * p->column_stride];
}

TC_SHARED float tc_nms_sigmoid(float logit) {
    return 1 / (1 + expf(-logit));
}

/* The scores that pass, as a range of orders. No raw score below `floor` can be among them. */
typedef struct tc_score_band {
    uint32_t least, most;
    float floor;
} tc_score_band;

TC_SHARED tc_score_band tc_nms_band(const tc_nms_problem *p, uint32_t least, uint32_t most) {
    tc_score_band band = {least, most, tc_score_of(least)};
    if (p->params.activation != TC_SCORES_SIGMOID_BEFORE) return band;
    /* The allowance is many times the rounding of both the sigmoid and this inverse. */
    const float lowered = tc_lesser(band.floor, 1) * 0.9999F;
    band.floor = lowered > 1e-30F ? logf(lowered / (1 - lowered)) : -INFINITY;
    return band;
}

TC_SHARED tc_score_band tc_nms_passing(const tc_nms_problem *p) {
    const float threshold = p->score_threshold ? *p->score_threshold : p->params.score_threshold;
    const uint32_t least = tc_order_of(threshold) + !p->params.keeps_equal_score;
    return tc_nms_band(p, isnan(threshold) ? UINT32_MAX : least, TC_ORDER_OF_INFINITY);
}

/* Of equal scores, the first is the best. Only candidates that pass are asked, so this costs far
 * less than finding the best class of every box. */
TC_SHARED bool tc_nms_is_best_class(const tc_nms_problem *p, int32_t group, int32_t index,
                                    float raw) {
    const int32_t box = index / p->classes, own = index - box * p->classes;
    const float *row = tc_nms_group_scores(p, group) + box * p->row_stride;
    for (int32_t label = 0; label < p->classes; label++) {
        const float other = row[label * p->class_stride];
        if ((other > raw || (other == raw && label < own)) && label != p->params.background)
            return false;
    }
    return true;
}

/* TC_NO_KEY for what is no candidate, or is outside the band. */
TC_SHARED tc_key tc_nms_key(const tc_nms_problem *p, tc_score_band band, int32_t group,
                            int32_t index, float raw) {
    if (!(raw >= band.floor)) return TC_NO_KEY;
    const bool activated = p->params.activation == TC_SCORES_SIGMOID_BEFORE;
    const uint32_t order = tc_order_of(activated ? tc_nms_sigmoid(raw) : raw);
    if (order < band.least || order > band.most) return TC_NO_KEY;
    const int32_t background = p->params.background;
    if (background >= 0 && (tc_nms_by_class(p) ? group : index) % p->classes == background)
        return TC_NO_KEY;
    if (p->params.best_class_only && !tc_nms_is_best_class(p, group, index, raw)) return TC_NO_KEY;
    return tc_make_key(order, index);
}

TC_SHARED bool tc_nms_iou_input_is_valid(const tc_nms_problem *p) {
    return !p->iou_threshold || (*p->iou_threshold >= 0 && *p->iou_threshold <= 1);
}

/* The largest IoU that does not suppress. */
TC_SHARED float tc_nms_tolerated_iou(const tc_nms_problem *p) {
    const float threshold = p->iou_threshold ? *p->iou_threshold : p->params.iou_threshold;
    return p->params.drops_equal_iou ? tc_score_of(tc_order_of(threshold) - 1) : threshold;
}
