/* From frames [B,H,W,3] to the network's picture in standard operators. The sizes follow fit.c, in
 * lists of a width and a height. */
#include "tools/detect/fit.h"
#include "tools/detect/pipeline.h"

typedef struct placement {
    tc_value *source, *resized, *offset; /* int64 */
    tc_value *scale;                     /* float64 */
} placement;

static tc_value *swapped(tc_builder *b, tc_value *pair) {
    return TC_OP(b, TC_ONNX_Gather, pair, TC_EMIT_LIST(b, 1, 0));
}

/* In both places. */
static tc_value *lesser_of(tc_builder *b, tc_value *pair) {
    return TC_OP(b, TC_ONNX_Min, pair, swapped(b, pair));
}

static tc_value *unless_zero(tc_builder *b, tc_value *x, tc_value *otherwise) {
    return TC_OP(b, TC_ONNX_Where, TC_OP(b, TC_ONNX_Equal, x, tc_emit_integer(b, 0)), otherwise, x);
}

static tc_value *target_sides(tc_builder *b, const tc_picture_rule *rule, tc_value *source) {
    tc_value *sides[2];
    for (int longer = 0; longer < 2; longer++)
        sides[longer] =
            TC_EMIT_LIST(b, tc_target_side(rule, TC_X, longer), tc_target_side(rule, TC_Y, longer));
    tc_value *is_longer = TC_OP(b, TC_ONNX_Greater, source, swapped(b, source));
    return unless_zero(b, TC_OP(b, TC_ONNX_Where, is_longer, sides[1], sides[0]), source);
}

static tc_value *scale_sides(tc_builder *b, tc_rounding rounding, tc_value *source,
                             tc_value *target, tc_value *ratio) {
    if (rounding != TC_ROUND_DETR) {
        tc_value *exact = TC_OP(b, TC_ONNX_Mul, source, ratio);
        return rounding == TC_ROUND_YOLOX ? exact : TC_OP(b, TC_ONNX_Round, exact);
    }
    tc_value *least = lesser_of(b, source);
    tc_value *shorter =
        lesser_of(b, TC_OP(b, TC_ONNX_Div, TC_OP(b, TC_ONNX_Mul, target, least), source));
    return TC_OP(b, TC_ONNX_Where, TC_OP(b, TC_ONNX_Greater, source, least),
                 TC_OP(b, TC_ONNX_Div, TC_OP(b, TC_ONNX_Mul, shorter, source), least),
                 TC_OP(b, TC_ONNX_Round, shorter));
}

static tc_value *canvas_sides(tc_builder *b, const tc_picture_rule *rule, tc_value *resized,
                              tc_value *target) {
    if (rule->sides[TC_X] >= 0 && rule->sides[TC_Y] >= 0)
        return TC_EMIT_LIST(b, rule->sides[TC_X], rule->sides[TC_Y]);
    tc_value *one = tc_emit_integer(b, 1);
    tc_value *stride = TC_EMIT_LIST(b, tc_stride_of(rule, TC_X), tc_stride_of(rule, TC_Y));
    tc_value *cells =
        TC_OP(b, TC_ONNX_Div, TC_OP(b, TC_ONNX_Sub, resized, one), unless_zero(b, stride, one));
    return unless_zero(b, TC_OP(b, TC_ONNX_Mul, TC_OP(b, TC_ONNX_Add, cells, one), stride), target);
}

static placement place(tc_pipeline *p, tc_value *frames) {
    tc_builder *b = p->b;
    const tc_picture_rule *rule = &p->preset->picture;
    const tc_resize_mode mode = tc_resize_mode_of(rule);
    placement at = {
        .source = TC_OP(b, TC_ONNX_Gather, TC_OP(b, TC_ONNX_Shape, frames), TC_EMIT_LIST(b, 2, 1)),
        .offset = TC_EMIT_LIST(b, 0, 0)};
    tc_value *source = tc_as_double(b, at.source), *target = target_sides(b, rule, at.source);
    tc_value *ratio = lesser_of(b, TC_OP(b, TC_ONNX_Div, tc_as_double(b, target), source));
    if (mode == TC_RESIZE_STRETCH) {
        at.resized = p->canvas = canvas_sides(b, rule, target, target);
    } else {
        tc_value *scaled = scale_sides(b, rule->rounding, source, tc_as_double(b, target), ratio);
        at.resized =
            unless_zero(b, tc_emit_onnx_cast(b, scaled, TERCEL_INT64), tc_emit_integer(b, 1));
        p->canvas = canvas_sides(b, rule, at.resized, target);
    }
    if (mode == TC_RESIZE_LETTERBOX)
        at.offset = TC_OP(b, TC_ONNX_Div, TC_OP(b, TC_ONNX_Sub, p->canvas, at.resized),
                          tc_emit_integer(b, 2));
    at.scale = tc_returns_by_ratio(rule)
                   ? ratio
                   : TC_OP(b, TC_ONNX_Div, tc_as_double(b, at.resized), source);
    return at;
}

static tc_value *origin_of(const tc_pipeline *p, placement at) {
    tc_builder *b = p->b;
    const tc_picture_rule *rule = &p->preset->picture;
    if (rule->rounding != TC_ROUND_YOLOV5 || tc_resize_mode_of(rule) != TC_RESIZE_LETTERBOX)
        return at.offset;
    tc_value *exact = TC_OP(b, TC_ONNX_Mul, tc_as_double(b, at.source), at.scale);
    return TC_OP(b, TC_ONNX_Div, TC_OP(b, TC_ONNX_Sub, tc_as_double(b, p->canvas), exact),
                 tc_as_double(b, tc_emit_integer(b, 2)));
}

static tc_value *for_corners(tc_builder *b, tc_value *pair) {
    pair = tc_emit_onnx_cast(b, pair, TERCEL_FLOAT32);
    return tc_emit_onnx_reshape(b, TC_EMIT_ONNX_CONCAT(b, 0, pair, pair), TC_SHAPE(1, 1, 4));
}

static tc_value *resize(tc_builder *b, tc_filter filter, tc_value *x, placement at) {
    if (filter != TC_FILTER_TORCH) return tc_emit_resized_levels(b, filter, x, at.resized);
    tc_value *sizes = TC_EMIT_ONNX_CONCAT(
        b, 0, tc_emit_onnx_slice(b, TC_OP(b, TC_ONNX_Shape, x), 0, 0, 2), swapped(b, at.resized));
    return TC_OP_WITH(b, TC_ONNX_Resize, TC_ATTRIBUTES(TC_STRING("mode", "linear")), x, NULL, NULL,
                      sizes);
}

static tc_value *for_channels(tc_builder *b, int count, const float *levels) {
    return tc_emit_constant(b, TERCEL_FLOAT32, TC_SHAPE(count, 1, 1), levels);
}

/* Pad takes one value for all channels, so it pads the differences from the padding. */
static tc_value *pad(const tc_pipeline *p, tc_value *x, placement at) {
    tc_builder *b = p->b;
    const tc_picture_rule *rule = &p->preset->picture;
    tc_value *none = TC_EMIT_LIST(b, 0, 0), *level = for_channels(b, rule->channels, rule->padding);
    tc_value *after =
        TC_OP(b, TC_ONNX_Sub, TC_OP(b, TC_ONNX_Sub, p->canvas, at.resized), at.offset);
    tc_value *pads =
        TC_EMIT_ONNX_CONCAT(b, 0, none, swapped(b, at.offset), none, swapped(b, after));
    return TC_OP(b, TC_ONNX_Add, TC_OP(b, TC_ONNX_Pad, TC_OP(b, TC_ONNX_Sub, x, level), pads),
                 level);
}

static tc_value *order_channels(tc_builder *b, const tc_picture_rule *rule, tc_value *x) {
    if (rule->channels == 1) {
        x = TC_OP(b, TC_ONNX_Mul, x, for_channels(b, 3, (float[]){0.299F, 0.587F, 0.114F}));
        return TC_OP(b, TC_ONNX_Round, tc_emit_onnx_sum(b, x, 1, true));
    }
    if (!rule->bgr) return x;
    return TC_OP_WITH(b, TC_ONNX_Gather, TC_ATTRIBUTES(TC_INT("axis", 1)), x,
                      TC_EMIT_LIST(b, 2, 1, 0));
}

tc_value *tc_emit_standard_picture(tc_pipeline *p, tc_value *frames) {
    tc_builder *b = p->b;
    const tc_picture_rule *rule = &p->preset->picture;
    const placement at = place(p, frames);
    p->offsets = for_corners(b, origin_of(p, at));
    p->scales = for_corners(b, at.scale);
    p->sides = for_corners(b, at.source);
    tc_value *x = tc_emit_onnx_transpose(b, frames, TC_SHAPE(0, 3, 1, 2));
    x = resize(b, rule->filter, tc_emit_onnx_cast(b, x, TERCEL_FLOAT32), at);
    x = order_channels(b, rule, x);
    if (tc_resize_mode_of(rule) != TC_RESIZE_STRETCH) x = pad(p, x, at);
    x = TC_OP(b, TC_ONNX_Sub, x, for_channels(b, rule->channels, rule->mean));
    return TC_OP(b, TC_ONNX_Div, x, for_channels(b, rule->channels, rule->std));
}
