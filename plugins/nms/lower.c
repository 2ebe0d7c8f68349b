/* The NMS plugins as one NonMaxSuppression and one TopK. Survivors' scores are scattered into a
 * row for each image, so that TopK merges the classes and orders ties as the plugin does. */
#include "engine/graph/lowering.h"
#include "plugins/nms/host.h"
#include "plugins/nms/nms.h"

#include <float.h>
#include <math.h>

/* Sizes are lists of one. */
typedef struct problem {
    tc_builder *b;
    const tc_nms_params *nms;
    bool own_boxes;   /* each class has its own */
    tc_value *boxes;  /* corners, [B,N,1,4] or [B,N,C,4] */
    tc_value *angles; /* like those with 1 for 4, or NULL */
    tc_value *scores; /* [B,N,C] */
    tc_value *images, *box_count, *classes, *no_score;
} problem;

/* Columns [K,1] for survivors, or tables [B,M] for detections. */
typedef struct picks {
    tc_value *image, *box, *label, *score;
    tc_value *real; /* false for padding */
} picks;

static tc_value *pair(tc_builder *b, tc_value *boxes, int64_t which) {
    return tc_emit_onnx_slice(b, boxes, 3, 2 * which, 2 * which + 2);
}

static tc_value *ordered(tc_builder *b, tc_value *boxes) {
    tc_value *low = pair(b, boxes, 0), *high = pair(b, boxes, 1);
    return TC_EMIT_ONNX_CONCAT(b, 3, TC_OP(b, TC_ONNX_Min, low, high),
                               TC_OP(b, TC_ONNX_Max, low, high));
}

static tc_value *decode(tc_builder *b, bool centres, tc_value *boxes, tc_value *anchors) {
    if (anchors) anchors = tc_emit_onnx_unsqueeze(b, anchors, TC_SHAPE(2));
    if (!centres)
        return anchors ? TC_OP(b, TC_ONNX_Add, ordered(b, boxes), ordered(b, anchors)) : boxes;
    tc_value *centre = pair(b, boxes, 0), *size = pair(b, boxes, 1);
    if (anchors) {
        tc_value *unit = pair(b, anchors, 1);
        centre = TC_OP(b, TC_ONNX_Add, TC_OP(b, TC_ONNX_Mul, centre, unit), pair(b, anchors, 0));
        size = TC_OP(b, TC_ONNX_Mul, unit, TC_OP(b, TC_ONNX_Exp, size));
    }
    tc_value *radius = TC_OP(b, TC_ONNX_Mul, size, tc_emit_float(b, 0.5F));
    return TC_EMIT_ONNX_CONCAT(b, 3, TC_OP(b, TC_ONNX_Sub, centre, radius),
                               TC_OP(b, TC_ONNX_Add, centre, radius));
}

static tc_value *without_background(const problem *p) {
    tc_builder *b = p->b;
    if (p->nms->background < 0) return p->scores;
    tc_value *is_background = TC_OP(b, TC_ONNX_Equal, tc_emit_onnx_positions(b, p->scores, 2),
                                    tc_emit_integer(b, p->nms->background));
    return TC_OP(b, TC_ONNX_Where, is_background, p->no_score, p->scores);
}

static tc_value *best_class_only(const problem *p, tc_value *scores) {
    tc_builder *b = p->b;
    tc_value *best = TC_OP_WITH(b, TC_ONNX_ArgMax, TC_ATTRIBUTES(TC_INT("axis", 2)), scores);
    tc_value *is_best = TC_OP(b, TC_ONNX_Equal, tc_emit_onnx_positions(b, scores, 2), best);
    return TC_OP(b, TC_ONNX_Where, is_best, scores, p->no_score);
}

static tc_value *lesser(tc_builder *b, tc_value *x, tc_value *y) {
    return TC_OP(b, TC_ONNX_Where, TC_OP(b, TC_ONNX_Less, x, y), x,
                 y); /* Min takes no integers yet */
}

/* BatchedNMS considers only the best of each class. `scores` is [B,C,N]. */
static tc_value *best_of_each_class(const problem *p, tc_value *scores) {
    tc_builder *b = p->b;
    tc_value *count = lesser(b, p->box_count, TC_EMIT_LIST(b, p->nms->most_considered)), *top[2];
    tc_emit_onnx_outputs(b, TC_ONNX_TopK, NULL, TC_VALUES(scores, count), top, 2);
    tc_value *none = TC_OP(b, TC_ONNX_Expand, p->no_score, TC_OP(b, TC_ONNX_Shape, scores));
    return tc_emit_onnx(b, TC_ONNX_ScatterElements, TC_ATTRIBUTES(TC_INT("axis", 2)),
                        TC_VALUES(none, top[1], top[0]));
}

/* NonMaxSuppression compares with >. Where the plugin has >=, the threshold moves by one step;
 * below zero that is a normal number, since runtimes may flush the others. */
static tc_value *threshold(tc_builder *b, float value, bool inclusive) {
    if (inclusive) value = value == 0 ? -FLT_MIN : nextafterf(value, -INFINITY);
    return tc_emit_constant(b, TERCEL_FLOAT32, TC_SHAPE(1), &value);
}

/* In the groups that the arguments have: image, class and box are columns of the selection. */
static picks suppress(const problem *p, tc_value *boxes, tc_value *scores) {
    tc_builder *b = p->b;
    const tc_nms_params *nms = p->nms;
    const float iou = nms->iou_threshold;
    tc_value *rows =
        TC_OP(b, TC_ONNX_NonMaxSuppression, boxes, scores, TC_EMIT_LIST(b, nms->most_kept),
              threshold(b, fminf(iou, 1), nms->drops_equal_iou && iou <= 1),
              threshold(b, nms->score_threshold, nms->keeps_equal_score));
    return (picks){.image = tc_emit_onnx_slice(b, rows, 1, 0, 1),
                   .label = tc_emit_onnx_slice(b, rows, 1, 1, 2),
                   .box = tc_emit_onnx_slice(b, rows, 1, 2, 3),
                   .score = TC_OP(b, TC_ONNX_GatherND, scores, rows)};
}

/* Every pair of box and class competes with every other. */
static picks suppress_across_classes(const problem *p, tc_value *scores) {
    tc_builder *b = p->b;
    tc_value *each_class = TC_EMIT_ONNX_CONCAT(b, 0, p->classes, TC_EMIT_LIST(b, 4));
    tc_value *boxes = TC_OP(b, TC_ONNX_Expand, p->boxes, each_class);
    picks kept = suppress(p, tc_emit_onnx_reshape(b, boxes, TC_SHAPE(0, -1, 4)),
                          tc_emit_onnx_reshape(b, scores, TC_SHAPE(0, 1, -1)));
    kept.label = TC_OP(b, TC_ONNX_Mod, kept.box, p->classes);
    kept.box = TC_OP(b, TC_ONNX_Div, kept.box, p->classes);
    return kept;
}

/* NonMaxSuppression would turn a box that is inside out around, where MMDeploy takes it as empty.
 */
static tc_value *as_measured(const problem *p) {
    if (p->nms->form != TC_NMS_MERGED || p->nms->corners != TC_CORNERS_KEPT) return p->boxes;
    tc_value *low = pair(p->b, p->boxes, 0), *high = pair(p->b, p->boxes, 1);
    return TC_EMIT_ONNX_CONCAT(p->b, 3, low, TC_OP(p->b, TC_ONNX_Max, low, high));
}

static picks survivors(const problem *p) {
    tc_builder *b = p->b;
    tc_value *scores = without_background(p);
    if (p->nms->best_class_only) scores = best_class_only(p, scores);
    if (p->nms->class_agnostic) return suppress_across_classes(p, scores);
    scores = tc_emit_onnx_transpose(b, scores, TC_SHAPE(0, 2, 1));
    if (p->nms->form == TC_NMS_MERGED) scores = best_of_each_class(p, scores);
    if (!p->own_boxes)
        return suppress(p, tc_emit_onnx_reshape(b, as_measured(p), TC_SHAPE(0, 0, 4)), scores);
    /* Each class of each image is passed off as an image. */
    tc_value *boxes = tc_emit_onnx_transpose(b, as_measured(p), TC_SHAPE(0, 2, 1, 3));
    tc_value *box_shape =
        TC_EMIT_ONNX_CONCAT(b, 0, TC_EMIT_LIST(b, -1), p->box_count, TC_EMIT_LIST(b, 4));
    tc_value *score_shape = TC_EMIT_ONNX_CONCAT(b, 0, TC_EMIT_LIST(b, -1, 1), p->box_count);
    picks kept = suppress(p, TC_OP(b, TC_ONNX_Reshape, boxes, box_shape),
                          TC_OP(b, TC_ONNX_Reshape, scores, score_shape));
    kept.label = TC_OP(b, TC_ONNX_Mod, kept.image, p->classes);
    kept.image = TC_OP(b, TC_ONNX_Div, kept.image, p->classes);
    return kept;
}

static tc_value *flat_index(tc_builder *b, tc_value *major, tc_value *count, tc_value *minor) {
    return TC_OP(b, TC_ONNX_Add, TC_OP(b, TC_ONNX_Mul, major, count), minor);
}

/* A table has a row for each image, with the survivors' scores in the order in which ties go: to
 * the lower box, or in BatchedNMS to the lower class. It ends in room for as many as are kept. */
static tc_value *table_of_upright(const problem *p) {
    tc_builder *b = p->b;
    const picks kept = survivors(p);
    tc_value *place = p->nms->form == TC_NMS_MERGED
                          ? flat_index(b, kept.label, p->box_count, kept.box)
                          : flat_index(b, kept.box, p->classes, kept.label);
    tc_value *width = flat_index(b, p->box_count, p->classes, TC_EMIT_LIST(b, p->nms->most_kept));
    tc_value *table =
        TC_OP(b, TC_ONNX_Expand, p->no_score, TC_EMIT_ONNX_CONCAT(b, 0, p->images, width));
    return TC_OP(b, TC_ONNX_ScatterND, table, TC_EMIT_ONNX_CONCAT(b, 1, kept.image, place),
                 kept.score);
}

/* A centre, a size and an angle, [B,N,C,5]. */
static tc_value *rotated_outlines(const problem *p) {
    tc_builder *b = p->b;
    tc_value *boxes = p->boxes;
    if (p->nms->overlap == TC_OVERLAP_GAUSSIANS) {
        tc_value *low = pair(b, boxes, 0), *high = pair(b, boxes, 1);
        boxes = TC_EMIT_ONNX_CONCAT(b, 3, TC_PRODUCT(TC_SUM(low, high), TC_NUMBER(0.5F)),
                                    TC_OP(b, TC_ONNX_Abs, TC_DIFFERENCE(high, low)));
    }
    return TC_OP(b, TC_ONNX_Expand, TC_EMIT_ONNX_CONCAT(b, 3, boxes, p->angles),
                 TC_EMIT_ONNX_CONCAT(b, 0, p->classes, TC_EMIT_LIST(b, 5)));
}

static tc_value *table_of_rotated(const problem *p) {
    tc_builder *b = p->b;
    tc_value *boxes = rotated_outlines(p), *scores = without_background(p), *classes = NULL;
    tc_value *length = p->box_count, *any = TC_EMIT_LIST(b, -1);
    if (p->nms->form == TC_NMS_MERGED) {
        boxes = tc_emit_onnx_transpose(b, boxes, TC_SHAPE(0, 2, 1, 3));
        scores = best_of_each_class(p, tc_emit_onnx_transpose(b, scores, TC_SHAPE(0, 2, 1)));
    } else {
        length = TC_PRODUCT(length, p->classes);
        classes = p->nms->class_agnostic ? NULL : p->classes;
    }
    tc_value *kept = tc_emit_rotated_nms(
        b, p->nms, TC_EMIT_ONNX_RESHAPE(b, boxes, any, length, TC_EMIT_LIST(b, 5)),
        TC_EMIT_ONNX_RESHAPE(b, scores, any, length), classes);
    tc_value *room = TC_EMIT_ONNX_CONCAT(b, 0, p->images, TC_EMIT_LIST(b, p->nms->most_kept));
    return TC_EMIT_ONNX_CONCAT(b, 1, TC_EMIT_ONNX_RESHAPE(b, kept, p->images, any),
                               TC_OP(b, TC_ONNX_Expand, p->no_score, room));
}

/* Padding is box 0 of class 0. */
static picks best_of_each_image(const problem *p, tc_value *table) {
    tc_builder *b = p->b;
    const bool by_class = p->nms->form == TC_NMS_MERGED;
    tc_value *inner = by_class ? p->box_count : p->classes, *top[2];
    tc_emit_onnx_outputs(b, TC_ONNX_TopK, NULL,
                         TC_VALUES(table, TC_EMIT_LIST(b, p->nms->most_kept)), top, 2);
    tc_value *real = TC_OP(b, TC_ONNX_Greater, top[0], p->no_score);
    tc_value *place = TC_OP(b, TC_ONNX_Where, real, top[1], tc_emit_integer(b, 0));
    tc_value *major = TC_OP(b, TC_ONNX_Div, place, inner),
             *minor = TC_OP(b, TC_ONNX_Mod, place, inner);
    tc_value *image =
        tc_emit_onnx_unsqueeze(b, tc_emit_onnx_positions(b, p->scores, 0), TC_SHAPE(1));
    return (picks){.image = image,
                   .box = by_class ? minor : major,
                   .label = by_class ? major : minor,
                   .score = top[0],
                   .real = real};
}

static void write_detections(const problem *p, picks best, tc_lowering *l) {
    tc_builder *b = p->b;
    const bool merged = p->nms->form == TC_NMS_MERGED;
    tc_value *zero = tc_emit_float(b, 0), *minus_one = tc_emit_integer(b, -1);
    tc_value *row = flat_index(b, best.image, p->box_count, best.box);
    if (p->own_boxes) row = flat_index(b, row, p->classes, best.label);
    tc_value *boxes = p->angles ? TC_EMIT_ONNX_CONCAT(b, 3, p->boxes, p->angles) : p->boxes;
    boxes = tc_emit_onnx_reshape(b, boxes, TC_SHAPE(-1, tc_nms_box_columns(p->nms)));
    boxes = TC_OP(b, TC_ONNX_Gather, boxes, row);
    if (p->nms->clip) boxes = TC_OP(b, TC_ONNX_Clip, boxes, zero, tc_emit_float(b, 1));
    boxes = TC_OP(b, TC_ONNX_Where, tc_emit_onnx_unsqueeze(b, best.real, TC_SHAPE(2)), boxes, zero);
    tc_value *scores = p->nms->activation ? TC_OP(b, TC_ONNX_Sigmoid, best.score) : best.score;
    scores = TC_OP(b, TC_ONNX_Where, best.real, scores, zero);
    tc_value *labels =
        merged ? TC_OP(b, TC_ONNX_Where, best.real, best.label, minus_one) : best.label;
    /* A sum of integers would leave the GPU. */
    tc_value *ones = tc_emit_onnx_cast(b, best.real, TERCEL_FLOAT32);
    l->outputs[0] =
        tc_emit_onnx_cast(b, tc_emit_onnx_sum(b, ones, 1, !p->nms->flat_count), TERCEL_INT32);
    l->outputs[1] = tc_emit_onnx_convert(b, boxes, TERCEL_FLOAT32, l->type);
    l->outputs[2] = tc_emit_onnx_convert(b, scores, TERCEL_FLOAT32, l->type);
    l->outputs[3] = tc_emit_onnx_cast(b, labels, merged ? l->type : TERCEL_INT32);
    l->outputs[4] =
        tc_emit_onnx_cast(b, TC_OP(b, TC_ONNX_Where, best.real, best.box, minus_one), TERCEL_INT32);
}

static tc_value *as_column(tc_builder *b, tc_value *table) {
    return tc_emit_onnx_reshape(b, table, TC_SHAPE(-1, 1));
}

/* The real rows come first, and the last is repeated; a leading row of -1 stands in for none. */
static tc_value *write_triples(const problem *p, picks best) {
    tc_builder *b = p->b;
    tc_value *image = TC_OP(b, TC_ONNX_Expand, best.image, TC_OP(b, TC_ONNX_Shape, best.box));
    tc_value *box = best.box;
    if (p->own_boxes)
        box = TC_OP(b, TC_ONNX_Mod, flat_index(b, box, p->classes, best.label), p->box_count);
    tc_value *rows =
        TC_EMIT_ONNX_CONCAT(b, 1, as_column(b, image), as_column(b, best.label), as_column(b, box));
    tc_value *real =
        tc_emit_onnx(b, TC_ONNX_Compress, TC_ATTRIBUTES(TC_INT("axis", 0)),
                     TC_VALUES(rows, tc_emit_onnx_reshape(b, best.real, TC_SHAPE(-1))));
    tc_value *none = tc_emit_constant(b, TERCEL_INT64, TC_SHAPE(1, 3), (int64_t[]){-1, -1, -1});
    tc_value *places =
        TC_OP(b, TC_ONNX_Add, tc_emit_onnx_positions(b, rows, 0), tc_emit_integer(b, 1));
    places = lesser(b, places, tc_emit_onnx_size(b, real, 0));
    return tc_emit_onnx_cast(
        b, TC_OP(b, TC_ONNX_Gather, TC_EMIT_ONNX_CONCAT(b, 0, none, real), places), TERCEL_INT32);
}

tc_status tc_lower_nms(tc_builder *b, tc_lowering *l) {
    const tc_shape *given = &l->given[TC_NMS_BOXES].shape;
    problem p = {b, l->params, given->rank == 4 && given->dims[2] != 1};
    if (p.nms->area_margin != 0)
        return TC_UNSUPPORTED("it has no standard form with isNormalized 0, which adds a pixel to "
                              "each side");
    tc_value *boxes = tc_emit_onnx_reshape(b, l->inputs[TC_NMS_BOXES],
                                           TC_SHAPE(0, 0, -1, tc_nms_box_columns(p.nms)));
    if (p.nms->overlap) {
        p.angles = tc_emit_onnx_slice(b, boxes, 3, 4, 5);
        boxes = tc_emit_onnx_slice(b, boxes, 3, 0, 4);
    }
    p.boxes = decode(b, p.nms->centres, boxes, l->inputs[TC_NMS_ANCHORS]);
    p.scores = tc_emit_onnx_reshape(b, l->inputs[TC_NMS_SCORES], TC_SHAPE(0, 0, 0));
    p.images = tc_emit_onnx_size(b, p.scores, 0);
    p.box_count = tc_emit_onnx_size(b, p.scores, 1);
    p.classes = tc_emit_onnx_size(b, p.scores, 2);
    p.no_score = tc_emit_float(b, -INFINITY);
    const picks best =
        best_of_each_image(&p, p.angles ? table_of_rotated(&p) : table_of_upright(&p));
    if (p.nms->form == TC_NMS_TRIPLES)
        l->outputs[0] = write_triples(&p, best);
    else
        write_detections(&p, best, l);
    return TERCEL_OK;
}
