/* Each function here follows the one of overlap.h that has nearly its name. */
#include "plugins/rotated/formulas.h"

#include "plugins/rotated/overlap.h"

#define ADD TC_SUM
#define SUB TC_DIFFERENCE
#define MUL TC_PRODUCT
#define DIV TC_QUOTIENT
#define HALF(x) MUL((x), TC_NUMBER(0.5F))
#define UNARY(op, x) TC_OP(b, TC_ONNX_##op, (x))

tc_rotated_boxes tc_emit_rotated_boxes(tc_builder *b, tc_value *numbers) {
    tc_value *column[5];
    for (int i = 0; i < 5; i++) column[i] = tc_emit_onnx_slice(b, numbers, 2, i, i + 1);
    return (tc_rotated_boxes){.x = column[0],
                              .y = column[1],
                              .width = column[2],
                              .height = column[3],
                              .cos = UNARY(Cos, column[4]),
                              .sin = UNARY(Sin, column[4])};
}

/* ---- As normal distributions ----------------------------------------------------------------- */

typedef struct covariance {
    tc_value *xx, *yy, *xy, *spread;
} covariance;

static covariance covariance_of(tc_builder *b, tc_rotated_boxes box) {
    tc_value *along = DIV(MUL(box.width, box.width), TC_NUMBER(12));
    tc_value *across = DIV(MUL(box.height, box.height), TC_NUMBER(12));
    tc_value *cc = MUL(box.cos, box.cos), *ss = MUL(box.sin, box.sin);
    covariance g = {.xx = ADD(MUL(along, cc), MUL(across, ss)),
                    .yy = ADD(MUL(along, ss), MUL(across, cc)),
                    .xy = MUL(SUB(along, across), MUL(box.cos, box.sin))};
    g.spread = UNARY(Relu, SUB(MUL(g.xx, g.yy), MUL(g.xy, g.xy)));
    return g;
}

tc_value *tc_emit_gaussian_distance(tc_builder *b, tc_rotated_boxes one, tc_rotated_boxes other) {
    const covariance g = covariance_of(b, one), h = covariance_of(b, other);
    tc_value *dx = SUB(one.x, other.x), *dy = SUB(one.y, other.y);
    tc_value *xx = ADD(g.xx, h.xx), *yy = ADD(g.yy, h.yy), *xy = ADD(g.xy, h.xy);
    tc_value *joint = SUB(MUL(xx, yy), MUL(xy, xy)), *epsilon = TC_NUMBER(TC_GAUSSIAN_EPSILON);
    tc_value *apart =
        SUB(ADD(MUL(xx, MUL(dy, dy)), MUL(yy, MUL(dx, dx))), MUL(ADD(xy, xy), MUL(dx, dy)));
    tc_value *own = MUL(UNARY(Sqrt, MUL(g.spread, h.spread)), TC_NUMBER(4));
    tc_value *unlike = UNARY(Log, ADD(DIV(joint, ADD(own, epsilon)), epsilon));
    return ADD(DIV(DIV(apart, ADD(joint, epsilon)), TC_NUMBER(4)), HALF(unlike));
}

tc_value *tc_emit_gaussian_iou(tc_builder *b, tc_rotated_boxes one, tc_rotated_boxes other) {
    tc_value *distance = UNARY(Relu, tc_emit_gaussian_distance(b, one, other));
    tc_value *unlikeness = UNARY(Relu, SUB(TC_NUMBER(1), UNARY(Exp, UNARY(Neg, distance))));
    return SUB(TC_NUMBER(1), UNARY(Sqrt, unlikeness));
}

/* ---- As polygons ----------------------------------------------------------------------------- */

typedef struct vector {
    tc_value *x, *y;
} vector;

static tc_value *confine(tc_builder *b, tc_value *x, tc_value *limit) {
    return tc_emit_onnx_confine(b, x, UNARY(Neg, limit), limit);
}

static tc_value *mean_confined(tc_builder *b, tc_value *from, tc_value *to, tc_value *limit) {
    tc_value *low = TC_OP(b, TC_ONNX_Min, from, to), *high = TC_OP(b, TC_ONNX_Max, from, to);
    tc_value *length = TC_OP(b, TC_ONNX_Max, SUB(high, low), TC_NUMBER(TC_TINY_LENGTH));
    tc_value *below = SUB(TC_OP(b, TC_ONNX_Min, high, UNARY(Neg, limit)), low);
    tc_value *above = SUB(high, TC_OP(b, TC_ONNX_Max, low, limit));
    below = DIV(UNARY(Relu, below), length);
    above = DIV(UNARY(Relu, above), length);
    tc_value *middle = HALF(ADD(confine(b, low, limit), confine(b, high, limit)));
    return ADD(MUL(SUB(above, below), limit), MUL(SUB(SUB(TC_NUMBER(1), below), above), middle));
}

static tc_value *edge_integral(tc_builder *b, vector at, vector step, vector half) {
    tc_value *start = confine(b, at.y, half.y), *end = confine(b, ADD(at.y, step.y), half.y);
    tc_value *rise =
        TC_OP(b, TC_ONNX_Where, TC_OP(b, TC_ONNX_Equal, start, end), TC_NUMBER(1), step.y);
    tc_value *from = ADD(at.x, MUL(DIV(SUB(start, at.y), rise), step.x));
    tc_value *to = ADD(at.x, MUL(DIV(SUB(end, at.y), rise), step.x));
    return MUL(SUB(end, start), mean_confined(b, from, to, half.x));
}

static vector in_frame_of(tc_builder *b, tc_rotated_boxes box, tc_value *x, tc_value *y) {
    return (vector){ADD(MUL(x, box.cos), MUL(y, box.sin)), SUB(MUL(y, box.cos), MUL(x, box.sin))};
}

tc_value *tc_emit_polygon_iou(tc_builder *b, tc_rotated_boxes one, tc_rotated_boxes other) {
    const vector centre = in_frame_of(b, one, SUB(other.x, one.x), SUB(other.y, one.y));
    const vector turn = in_frame_of(b, one, other.cos, other.sin);
    const vector half = {HALF(one.width), HALF(one.height)};
    vector step = {MUL(other.width, turn.x), MUL(other.width, turn.y)};
    vector next = {UNARY(Neg, MUL(other.height, turn.y)), MUL(other.height, turn.x)};
    vector at = {SUB(centre.x, HALF(ADD(step.x, next.x))),
                 SUB(centre.y, HALF(ADD(step.y, next.y)))};
    tc_value *common = edge_integral(b, at, step, half);
    for (int edge = 1; edge < 4; edge++) {
        const vector last = step;
        at = (vector){ADD(at.x, step.x), ADD(at.y, step.y)};
        step = next;
        if (edge < 3) next = (vector){UNARY(Neg, last.x), UNARY(Neg, last.y)};
        common = ADD(common, edge_integral(b, at, step, half));
    }
    tc_value *joint = SUB(ADD(MUL(one.width, one.height), MUL(other.width, other.height)), common);
    tc_value *iou = DIV(common, joint);
    return TC_OP(b, TC_ONNX_Where, TC_OP(b, TC_ONNX_Greater, iou, TC_NUMBER(TC_LEAST_SHARED_AREA)),
                 iou, TC_NUMBER(0));
}
