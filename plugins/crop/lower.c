/* CropAndResize as four Gathers and a blend, and ROIAlign_TRT as RoiAlign. RoiAlign will not do for
 * the first: it blends at the border, where the plugin gives zero. */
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

static taps taps_along(tc_builder *b, tc_value *rois, int axis, int32_t cells, tc_value *pixels) {
    tc_value *zero = tc_emit_float(b, 0);
    tc_value *last =
        tc_emit_onnx_cast(b, TC_OP(b, TC_ONNX_Sub, pixels, tc_emit_integer(b, 1)), TERCEL_FLOAT32);
    tc_value *at =
        tc_emit_onnx_unsqueeze(b, positions(b, rois, axis, cells, last), TC_SHAPE(3 - axis));
    tc_value *outside =
        TC_OP(b, TC_ONNX_Or, TC_OP(b, TC_ONNX_Less, at, zero), TC_OP(b, TC_ONNX_Greater, at, last));
    tc_value *safe = TC_OP(b, TC_ONNX_Where,
                           TC_OP(b, TC_ONNX_Or, outside, TC_OP(b, TC_ONNX_IsNaN, at)), zero, at);
    tc_value *low = TC_OP(b, TC_ONNX_Floor, safe);
    return (taps){.low = tc_emit_onnx_cast(b, low, TERCEL_INT64),
                  .high = tc_emit_onnx_cast(b, TC_OP(b, TC_ONNX_Ceil, safe), TERCEL_INT64),
                  .fraction =
                      tc_emit_onnx_unsqueeze(b, TC_OP(b, TC_ONNX_Sub, at, low), TC_SHAPE(4)),
                  .outside = outside};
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

tc_status tc_lower_crop(tc_builder *b, tc_lowering *l) {
    const tc_crop_params *crop = l->params;
    tc_value *maps = l->inputs[TC_CROP_X];
    tc_value *rois = tc_emit_onnx_reshape(b, l->inputs[TC_CROP_ROIS], TC_SHAPE(0, 0, 4));
    tc_value *height = tc_emit_onnx_size(b, maps, 2), *width = tc_emit_onnx_size(b, maps, 3);
    const taps y = taps_along(b, rois, 0, crop->cells[0], height);
    const taps x = taps_along(b, rois, 1, crop->cells[1], width);
    tc_value *pixels =
        tc_emit_onnx(b, TC_ONNX_Flatten, TC_ATTRIBUTES(TC_INT("axis", 3)),
                     TC_VALUES(tc_emit_onnx_transpose(b, maps, TC_SHAPE(0, 2, 3, 1))));
    tc_value *images =
        tc_emit_onnx_unsqueeze(b, tc_emit_onnx_positions(b, maps, 0), TC_SHAPE(1, 2, 3));
    tc_value *first_row = TC_OP(b, TC_ONNX_Mul, images, height), *rows[2];
    for (int k = 0; k < 2; k++) {
        tc_value *row = TC_OP(b, TC_ONNX_Add, first_row, k ? y.high : y.low);
        rows[k] = sample_rows(b, pixels, TC_OP(b, TC_ONNX_Mul, row, width), x);
    }
    tc_value *outside =
        tc_emit_onnx_unsqueeze(b, TC_OP(b, TC_ONNX_Or, y.outside, x.outside), TC_SHAPE(4));
    tc_value *crops =
        TC_OP(b, TC_ONNX_Where, outside, tc_emit_float(b, 0), mix(b, rows[0], rows[1], y.fraction));
    crops = tc_emit_onnx_transpose(b, crops, TC_SHAPE(0, 1, 4, 2, 3));
    l->outputs[0] = tc_emit_onnx_convert(b, crops, TERCEL_FLOAT32, l->type);
    return TERCEL_OK;
}

tc_status tc_lower_roi_align(tc_builder *b, tc_lowering *l) {
    enum { HALF_PIXEL_OPSET = 16 };
    const tc_crop_params *crop = l->params;
    const bool half_pixel = crop->shift != 0, has_transform = b->opset >= HALF_PIXEL_OPSET;
    if (half_pixel && !has_transform)
        return TC_UNSUPPORTED("with half-pixel coordinates, its standard form needs opset %d",
                              HALF_PIXEL_OPSET);
    const char *mode = crop->reduction == TC_CROP_MEAN ? "avg" : "max";
    const char *transform = half_pixel ? "half_pixel" : "output_half_pixel";
    tc_value *images = tc_emit_onnx_cast(b, l->inputs[TC_CROP_IMAGES], TERCEL_INT64);
    tc_value *crops = tc_emit_onnx(
        b, TC_ONNX_RoiAlign,
        TC_ATTRIBUTES(
            TC_STRING("mode", mode), TC_INT("output_height", crop->cells[0]),
            TC_INT("output_width", crop->cells[1]), TC_INT("sampling_ratio", crop->samples),
            TC_FLOAT("spatial_scale", crop->scales[0]),
            TC_STRING(has_transform ? "coordinate_transformation_mode" : NULL, transform)),
        TC_VALUES(l->inputs[TC_CROP_X], l->inputs[TC_CROP_ROIS], images));
    l->outputs[0] = tc_emit_onnx_convert(b, crops, TERCEL_FLOAT32, l->type);
    return TERCEL_OK;
}
