/* The primitives of quantized networks, for devices with tc_device_traits.level_type. "Levels" are
 * the uint8 or int8 elements of a quantized tensor. Such a device also takes them in a maximum
 * TC_PRIM_Pool. None of these has a reference, and engine/graph/primitives/primitives.h gives the
 * conventions. */
#pragma once

#include "engine/graph/primitives/primitives.h"

/* A level stands for (level - zero) * scale. The scale is positive and finite.
 * These are the parameters of TC_PRIM_Quantize, from float32, and of TC_PRIM_Dequantize, which
 * passes remove before any backend meets it. */
typedef struct tc_levels {
    tercel_type type;
    int32_t zero;
    float scale;
    int32_t nan; /* the level that NaN is quantized to */
} tc_levels;

static inline bool tc_is_level_type(tercel_type type) {
    return type == TERCEL_UINT8 || type == TERCEL_INT8;
}

static inline int32_t tc_least_level(tercel_type type) {
    return type == TERCEL_INT8 ? INT8_MIN : 0;
}

/* The most steps that a level can be below its zero point, as a negative number, and above it. */
static inline float tc_steps_below(tc_levels levels) {
    return (float)(tc_least_level(levels.type) - levels.zero);
}

static inline float tc_steps_above(tc_levels levels) {
    return tc_steps_below(levels) + UINT8_MAX;
}

/* TC_PRIM_FindLevels gives the scale and the zero point of DynamicQuantizeLinear, as two scalars.
 * TC_PRIM_QuantizeBy takes float32 and those two, and gives uint8. Only a device with
 * tc_device_traits.dynamic_levels meets them. */

/* Longer sums of products of levels could overflow int32. */
static inline int64_t tc_most_integer_depth(tercel_type weights) {
    return INT32_MAX / (UINT8_MAX * (weights == TERCEL_INT8 ? -INT8_MIN : UINT8_MAX));
}

/* TC_PRIM_IntegerConv: X and RESIDUAL are levels, the latter with as many elements as y. With W
 * constant int8, and SCALE and BIAS constant,
 *     y = TABLE[quantize(epilogue(round((X - x_zero) * W * SCALE + BIAS), dequantize(RESIDUAL)))]
 * TABLE is optional. It is constant, and has a level of y's type for each value of a level's byte.
 *
 * With tc_device_traits.dynamic_levels there is more. W may be int16, from -255 to 255, and
 * RESIDUAL float32. An int32 output is the plain sums. X_ZERO, one level, may replace `x_zero`, and
 * X_SCALE, one float32, may multiply SCALE. */
enum { TC_IN_TABLE_OF_LEVELS = TC_LINEAR_INPUTS, TC_IN_X_ZERO, TC_IN_X_SCALE, TC_INTEGER_INPUTS };
enum { TC_LEVEL_COUNT = UINT8_MAX + 1 };

typedef struct tc_integer_conv_params {
    tc_conv_params conv;
    bool matrix_weights; /* W is [C,M,1,1], as MatMul has it */
    int32_t x_zero;
    tc_levels round;       /* to the nearest of these, where a file quantizes twice; or no type */
    tc_levels residual, y; /* a type that is not levels has a scale of 1 */
} tc_integer_conv_params;

/* W seen as [outputs, channels, taps]. */
typedef struct tc_filters {
    const void *data;
    bool is_wide; /* int16 */
    int64_t outputs, channels, taps, output_stride, channel_stride;
} tc_filters;

static inline tc_filters tc_filters_of(const tc_integer_conv_params *params, const tc_tensor *w) {
    const int64_t *dims = w->shape.dims, taps = dims[2] * dims[3];
    const bool by_column = params->matrix_weights;
    return (tc_filters){.data = w->data,
                        .is_wide = w->type == TERCEL_INT16,
                        .outputs = dims[by_column],
                        .channels = dims[!by_column],
                        .taps = taps,
                        .output_stride = by_column ? 1 : dims[1] * taps,
                        .channel_stride = by_column ? dims[1] : taps};
}

static inline int tc_filter_at(const tc_filters *f, int64_t output, int64_t channel, int64_t tap) {
    const int64_t at = output * f->output_stride + channel * f->channel_stride + tap;
    return f->is_wide ? ((const int16_t *)f->data)[at] : ((const int8_t *)f->data)[at];
}

/* Adds up each output's weights, with which the input's zero point is taken off its sums. */
static inline void tc_total_filters(const tc_filters *f, int32_t *totals) {
    for (int64_t output = 0; output < f->outputs; output++)
        for (int64_t channel = 0; channel < f->channels; channel++)
            for (int64_t tap = 0; tap < f->taps; tap++)
                totals[output] += tc_filter_at(f, output, channel, tap);
}
