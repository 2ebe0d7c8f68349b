/* Resampling at any positions in standard operators: gather each position's taps, and sum them.
 * Frames follow the fixed-point steps of plugins/pixels/pixels.h, in float32, which is fast in any
 * runtime. Resize would be a level off in many pixels, and a saved pipeline would then not find
 * quite what the detector does. */
#include "plugins/pixels/pixels.h"
#include "tools/detect/pipeline.h"

/* Tables of [positions,taps]: int64 indices into an axis, and their weights. */
typedef struct taps {
    tc_value *indices, *weights;
} taps;

static tc_value *emit_double(tc_builder *b, float value) {
    return tc_as_double(b, tc_emit_float(b, value));
}

static tc_value *gather(tc_builder *b, tc_value *x, int axis, tc_value *indices) {
    return TC_OP_WITH(b, TC_ONNX_Gather, TC_ATTRIBUTES(TC_INT("axis", axis)), x, indices);
}

/* The float32 positions, moved to the nearest that an axis of `length` has. */
static tc_value *keep_inside(tc_builder *b, tc_value *positions, tc_value *length) {
    tc_value *last =
        TC_OP(b, TC_ONNX_Sub, tc_emit_onnx_cast(b, length, TERCEL_FLOAT32), tc_emit_float(b, 1));
    return TC_OP(b, TC_ONNX_Min, TC_OP(b, TC_ONNX_Max, positions, tc_emit_float(b, 0)), last);
}

tc_value *tc_emit_cell_centres(tc_builder *b, tc_value *count) {
    return TC_OP(b, TC_ONNX_Range, tc_emit_float(b, 0.5F),
                 tc_emit_onnx_cast(b, count, TERCEL_FLOAT32), tc_emit_float(b, 1));
}

/* `centres`, `radius` and the weights are float64. Floor takes only float32 in many runtimes, so a
 * spare tap allows for its rounding. */
static taps triangle_taps(tc_builder *b, tc_value *length, tc_value *centres, tc_value *radius) {
    centres = tc_emit_onnx_unsqueeze(b, centres, TC_SHAPE(1));
    tc_value *start = tc_emit_onnx_cast(b, TC_OP(b, TC_ONNX_Sub, centres, radius), TERCEL_FLOAT32);
    tc_value *span = tc_emit_onnx_cast(b, TC_OP(b, TC_ONNX_Add, radius, radius), TERCEL_FLOAT32);
    tc_value *one = tc_emit_float(b, 1);
    tc_value *steps =
        TC_OP(b, TC_ONNX_Range, tc_emit_float(b, 0), TC_OP(b, TC_ONNX_Add, span, one), one);
    tc_value *positions = TC_OP(b, TC_ONNX_Add, TC_OP(b, TC_ONNX_Floor, start), steps);
    tc_value *inside = keep_inside(b, positions, length);
    tc_value *distances =
        TC_OP(b, TC_ONNX_Abs, TC_OP(b, TC_ONNX_Sub, tc_as_double(b, positions), centres));
    tc_value *heights =
        TC_OP(b, TC_ONNX_Max, TC_OP(b, TC_ONNX_Sub, radius, distances), emit_double(b, 0));
    heights =
        TC_OP(b, TC_ONNX_Mul, heights, tc_as_double(b, TC_OP(b, TC_ONNX_Equal, positions, inside)));
    return (taps){.indices = tc_emit_onnx_cast(b, inside, TERCEL_INT64),
                  .weights = TC_OP(b, TC_ONNX_Div, heights, tc_emit_onnx_sum(b, heights, 1, true))};
}

/* `taken` has each position's taps along the axis after `axis`. */
static tc_value *blend(tc_builder *b, tc_value *taken, int axis, tc_value *weights) {
    if (axis == 2) weights = tc_emit_onnx_unsqueeze(b, weights, TC_SHAPE(2));
    return tc_emit_onnx_sum(b, TC_OP(b, TC_ONNX_Mul, taken, weights), axis + 1, false);
}

tc_value *tc_emit_resampled(tc_builder *b, tc_value *x, int axis, tc_value *centres) {
    tc_value *length = tc_emit_onnx_size(b, x, axis);
    const taps t = triangle_taps(b, length, tc_as_double(b, centres), emit_double(b, 1));
    return blend(b, gather(b, x, axis, t.indices), axis,
                 tc_emit_onnx_cast(b, t.weights, TERCEL_FLOAT32));
}

/* ---- Frames ---------------------------------------------------------------------------------- */

/* Where the middles of `count` new pixels lie, which are `step` old ones apart. */
static tc_value *new_centres(tc_builder *b, tc_value *count, tc_value *step) {
    tc_value *middles =
        TC_OP(b, TC_ONNX_Mul, tc_as_double(b, tc_emit_cell_centres(b, count)), step);
    return TC_OP(b, TC_ONNX_Sub, middles, emit_double(b, 0.5F));
}

static tc_value *shifted(tc_builder *b, tc_value *x, int bits) {
    return TC_OP(b, TC_ONNX_Floor,
                 TC_OP(b, TC_ONNX_Mul, x, tc_emit_float(b, 1.0F / (float)(1 << bits))));
}

static tc_value *shifted_rounding(tc_builder *b, tc_value *x, int bits) {
    return shifted(b, TC_OP(b, TC_ONNX_Add, x, tc_emit_float(b, (float)(1 << (bits - 1)))), bits);
}

/* Its sums have more bits than float32, so each weight's low byte is summed apart. */
static tc_value *resize_as_pillow(tc_builder *b, tc_value *x, int axis, tc_value *count) {
    tc_value *length = tc_emit_onnx_size(b, x, axis);
    tc_value *step = TC_OP(b, TC_ONNX_Div, tc_as_double(b, length), tc_as_double(b, count));
    const taps t = triangle_taps(b, length, new_centres(b, count, step),
                                 TC_OP(b, TC_ONNX_Max, step, emit_double(b, 1)));
    tc_value *scaled = TC_OP(b, TC_ONNX_Mul, t.weights, emit_double(b, 1 << TC_PILLOW_BITS));
    scaled =
        tc_emit_onnx_cast(b, TC_OP(b, TC_ONNX_Add, scaled, emit_double(b, 0.5F)), TERCEL_INT32);
    tc_value *weights = tc_emit_onnx_cast(b, scaled, TERCEL_FLOAT32),
             *high = shifted(b, weights, 8);
    tc_value *low =
        TC_OP(b, TC_ONNX_Sub, weights, TC_OP(b, TC_ONNX_Mul, high, tc_emit_float(b, 256)));
    tc_value *taken = gather(b, x, axis, t.indices);
    tc_value *carry = shifted(b, blend(b, taken, axis, low), 8);
    return shifted_rounding(b, TC_OP(b, TC_ONNX_Add, blend(b, taken, axis, high), carry),
                            TC_PILLOW_BITS - 8);
}

/* The earlier and the later of each position's two taps, as lists. */
static void find_opencv_taps(tc_builder *b, tc_value *length, tc_value *count, taps pair[2]) {
    tc_value *scale = TC_OP(b, TC_ONNX_Div, tc_as_double(b, count), tc_as_double(b, length));
    tc_value *centres = new_centres(b, count, TC_OP(b, TC_ONNX_Div, emit_double(b, 1), scale));
    centres = tc_emit_onnx_cast(b, centres, TERCEL_FLOAT32);
    tc_value *one = tc_emit_float(b, 1), *first = TC_OP(b, TC_ONNX_Floor, centres);
    tc_value *fraction = TC_OP(b, TC_ONNX_Sub, centres, first);
    tc_value *positions[2] = {first, TC_OP(b, TC_ONNX_Add, first, one)};
    tc_value *shares[2] = {TC_OP(b, TC_ONNX_Sub, one, fraction), fraction};
    for (int k = 0; k < 2; k++) {
        tc_value *scaled = TC_OP(b, TC_ONNX_Mul, shares[k], tc_emit_float(b, 1 << TC_OPENCV_BITS));
        pair[k].indices = tc_emit_onnx_cast(b, keep_inside(b, positions[k], length), TERCEL_INT64);
        pair[k].weights = TC_OP(b, TC_ONNX_Round, scaled);
    }
}

static tc_value *resize_as_opencv(tc_builder *b, tc_value *x, tc_value *width, tc_value *height) {
    taps across[2], down[2];
    find_opencv_taps(b, tc_emit_onnx_size(b, x, 3), width, across);
    find_opencv_taps(b, tc_emit_onnx_size(b, x, 2), height, down);
    tc_value *rows[2];
    for (int i = 0; i < 2; i++) {
        tc_value *row = gather(b, x, 2, down[i].indices), *terms[2];
        for (int k = 0; k < 2; k++)
            terms[k] =
                TC_OP(b, TC_ONNX_Mul, gather(b, row, 3, across[k].indices), across[k].weights);
        row = shifted(b, TC_OP(b, TC_ONNX_Add, terms[0], terms[1]), 4);
        tc_value *weights = tc_emit_onnx_unsqueeze(b, down[i].weights, TC_SHAPE(1));
        rows[i] = shifted(b, TC_OP(b, TC_ONNX_Mul, row, weights), 16);
    }
    return shifted_rounding(b, TC_OP(b, TC_ONNX_Add, rows[0], rows[1]), 2);
}

tc_value *tc_emit_resized_levels(tc_builder *b, tc_filter filter, tc_value *x, tc_value *sides) {
    tc_value *width = gather(b, sides, 0, tc_emit_integer(b, TC_X));
    tc_value *height = gather(b, sides, 0, tc_emit_integer(b, TC_Y));
    if (filter == TC_FILTER_OPENCV) return resize_as_opencv(b, x, width, height);
    return resize_as_pillow(b, resize_as_pillow(b, x, 3, width), 2, height);
}
