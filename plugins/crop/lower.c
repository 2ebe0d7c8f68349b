/* CropAndResize, and the samples of rotated regions, as four Gathers and a blend. RoiAlign will not
 * do for the first: it blends at the border, where the plugin gives zero. */
#include "engine/graph/lowering.h"
#include "plugins/crop/crop.h"
#include "plugins/crop/host.h"

/* The samples along one axis: [B,R,h,1] for rows and [B,R,1,w] for columns. */
typedef struct taps {
    tc_value *low, *high, *fraction, *outside;
} taps;

static tc_value *widen(tc_builder *b, tc_value *x) {
    return tc_emit_onnx_cast(b, x, TERCEL_FLOAT64);
}

/* One rounding decides whether the last sample is on the map, so the plugin's fused multiply-add
 * is done in float64. */
static tc_value *positions(tc_builder *b, tc_value *rois, int axis, int32_t cells, tc_value *last) {
    tc_value *from = tc_emit_onnx_slice(b, rois, 2, axis, axis + 1);
    tc_value *to = tc_emit_onnx_slice(b, rois, 2, axis + 2, axis + 3);
    if (cells == 1) {
        tc_value *middle =
            TC_OP(b, TC_ONNX_Mul, TC_OP(b, TC_ONNX_Add, from, to), tc_emit_float(b, 0.5F));
        return TC_OP(b, TC_ONNX_Mul, middle, last);
    }
    tc_value *span = TC_OP(b, TC_ONNX_Mul, TC_OP(b, TC_ONNX_Sub, to, from), last);
    tc_value *step = TC_OP(b, TC_ONNX_Div, span, tc_emit_float(b, (float)(cells - 1)));
    tc_value *counts = TC_OP(b, TC_ONNX_Range, tc_emit_float(b, 0), tc_emit_float(b, (float)cells),
                             tc_emit_float(b, 1));
    tc_value *start = TC_OP(b, TC_ONNX_Mul, widen(b, from), widen(b, last));
    tc_value *sum = TC_OP(b, TC_ONNX_Add, start, widen(b, TC_OP(b, TC_ONNX_Mul, counts, step)));
    return tc_emit_onnx_cast(b, sum, TERCEL_FLOAT32);
}

static tc_value *last_pixel(tc_builder *b, tc_value *pixels) {
    return tc_emit_onnx_cast(b, TC_DIFFERENCE(pixels, tc_emit_integer(b, 1)), TERCEL_FLOAT32);
}

/* A position that is at most `margin` off the map counts as on its border. */
static taps taps_at(tc_builder *b, tc_value *at, tc_value *last, float margin) {
    tc_value *zero = TC_NUMBER(0);
    tc_value *outside = TC_OP(b, TC_ONNX_Or, TC_OP(b, TC_ONNX_Less, at, TC_NUMBER(-margin)),
                              TC_OP(b, TC_ONNX_Greater, at, TC_SUM(last, TC_NUMBER(margin))));
    if (margin > 0) at = tc_emit_onnx_confine(b, at, zero, last);
    tc_value *safe = TC_OP(b, TC_ONNX_Where,
                           TC_OP(b, TC_ONNX_Or, outside, TC_OP(b, TC_ONNX_IsNaN, at)), zero, at);
    tc_value *low = TC_OP(b, TC_ONNX_Floor, safe);
    return (taps){.low = tc_emit_onnx_cast(b, low, TERCEL_INT64),
                  .high = tc_emit_onnx_cast(b, TC_OP(b, TC_ONNX_Ceil, safe), TERCEL_INT64),
                  .fraction = tc_emit_onnx_unsqueeze(b, TC_DIFFERENCE(at, low), TC_SHAPE(4)),
                  .outside = outside};
}

static taps taps_along(tc_builder *b, tc_value *rois, int axis, int32_t cells, tc_value *maps) {
    tc_value *last = last_pixel(b, tc_emit_onnx_size(b, maps, 2 + axis));
    tc_value *at = positions(b, rois, axis, cells, last);
    return taps_at(b, tc_emit_onnx_unsqueeze(b, at, TC_SHAPE(3 - axis)), last, 0);
}

static tc_value *mix(tc_builder *b, tc_value *x, tc_value *y, tc_value *fraction) {
    return TC_OP(b, TC_ONNX_Add, x, TC_OP(b, TC_ONNX_Mul, TC_OP(b, TC_ONNX_Sub, y, x), fraction));
}

/* `pixels` is [B*H*W,C], and `start` the index there of each sampled row's first pixel. */
static tc_value *sample_rows(tc_builder *b, tc_value *pixels, tc_value *start, taps x) {
    tc_value *left = TC_OP(b, TC_ONNX_Gather, pixels, TC_OP(b, TC_ONNX_Add, start, x.low));
    tc_value *right = TC_OP(b, TC_ONNX_Gather, pixels, TC_OP(b, TC_ONNX_Add, start, x.high));
    return mix(b, left, right, x.fraction);
}

/* The taps and the images broadcast to [.,.,h,w]. Gives [.,.,C,h,w]. */
static tc_value *sample(tc_builder *b, tc_value *maps, tc_value *images, taps y, taps x) {
    tc_value *height = tc_emit_onnx_size(b, maps, 2), *width = tc_emit_onnx_size(b, maps, 3);
    tc_value *pixels =
        tc_emit_onnx(b, TC_ONNX_Flatten, TC_ATTRIBUTES(TC_INT("axis", 3)),
                     TC_VALUES(tc_emit_onnx_transpose(b, maps, TC_SHAPE(0, 2, 3, 1))));
    tc_value *first_row = TC_PRODUCT(tc_emit_onnx_unsqueeze(b, images, TC_SHAPE(1, 2, 3)), height);
    tc_value *rows[2];
    for (int k = 0; k < 2; k++)
        rows[k] =
            sample_rows(b, pixels, TC_PRODUCT(TC_SUM(first_row, k ? y.high : y.low), width), x);
    tc_value *outside =
        tc_emit_onnx_unsqueeze(b, TC_OP(b, TC_ONNX_Or, y.outside, x.outside), TC_SHAPE(4));
    tc_value *crops =
        TC_OP(b, TC_ONNX_Where, outside, TC_NUMBER(0), mix(b, rows[0], rows[1], y.fraction));
    return tc_emit_onnx_transpose(b, crops, TC_SHAPE(0, 1, 4, 2, 3));
}

tc_status tc_lower_crop(tc_builder *b, tc_lowering *l) {
    const tc_crop_params *crop = l->params;
    tc_value *maps = l->inputs[TC_CROP_X];
    tc_value *rois = tc_emit_onnx_reshape(b, l->inputs[TC_CROP_ROIS], TC_SHAPE(0, 0, 4));
    const taps y = taps_along(b, rois, 0, crop->cells[0], maps);
    const taps x = taps_along(b, rois, 1, crop->cells[1], maps);
    l->outputs[0] = tc_emit_result(b, l, sample(b, maps, tc_emit_onnx_positions(b, maps, 0), y, x));
    return TERCEL_OK;
}

/* How far the samples lie from the centre along one of a region's own axes. */
static tc_value *distances(tc_builder *b, const tc_crop_params *crop, tc_value *side, int axis) {
    const float count = (float)crop->cells[axis] * (float)crop->samples;
    tc_value *steps = TC_OP(b, TC_ONNX_Range, TC_NUMBER(0.5F), TC_NUMBER(count), TC_NUMBER(1));
    tc_value *shares = TC_DIFFERENCE(TC_QUOTIENT(steps, TC_NUMBER(count)), TC_NUMBER(0.5F));
    if (crop->at_least_a_pixel) side = TC_OP(b, TC_ONNX_Max, side, TC_NUMBER(1));
    return TC_PRODUCT(side, axis ? shares : tc_emit_onnx_unsqueeze(b, shares, TC_SHAPE(1)));
}

tc_value *tc_emit_rotated_samples(tc_builder *b, const tc_crop_params *crop, tc_value *maps,
                                  tc_value *rois, tc_value *images) {
    enum { X, Y, WIDTH, HEIGHT, ANGLE, COLUMNS };
    tc_value *column[COLUMNS];
    rois = tc_emit_onnx_unsqueeze(b, rois, TC_SHAPE(1, 2));
    for (int i = 0; i < COLUMNS; i++) {
        const float factor = i < ANGLE ? crop->scales[0] : crop->clockwise ? -1.0F : 1.0F;
        column[i] = TC_PRODUCT(tc_emit_onnx_slice(b, rois, 3, i, i + 1), TC_NUMBER(factor));
        if (i < WIDTH) column[i] = TC_DIFFERENCE(column[i], TC_NUMBER(crop->shift));
    }
    tc_value *down = distances(b, crop, column[HEIGHT], 0);
    tc_value *right = distances(b, crop, column[WIDTH], 1);
    tc_value *c = TC_OP(b, TC_ONNX_Cos, column[ANGLE]), *s = TC_OP(b, TC_ONNX_Sin, column[ANGLE]);
    tc_value *y = TC_SUM(TC_DIFFERENCE(TC_PRODUCT(down, c), TC_PRODUCT(right, s)), column[Y]);
    tc_value *x = TC_SUM(TC_SUM(TC_PRODUCT(down, s), TC_PRODUCT(right, c)), column[X]);
    tc_value *samples =
        sample(b, maps, images, taps_at(b, y, last_pixel(b, tc_emit_onnx_size(b, maps, 2)), 1),
               taps_at(b, x, last_pixel(b, tc_emit_onnx_size(b, maps, 3)), 1));
    return TC_OP(b, TC_ONNX_Gather, tc_emit_onnx_transpose(b, samples, TC_SHAPE(1, 0, 2, 3, 4)),
                 tc_emit_integer(b, 0));
}
