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

/* Longer sums of products of bytes could overflow int32. */
enum { TC_MOST_INTEGER_DEPTH = INT32_MAX / (255 * 128) };

/* TC_PRIM_IntegerConv: X and RESIDUAL are levels, the latter with as many elements as y. With W
 * constant int8, and SCALE and BIAS constant,
 *     y = quantize(epilogue(round((X - x_zero) * W * SCALE + BIAS), dequantize(RESIDUAL)))
 * An int32 output is the plain sums, and only then may X_ZERO, one level, replace `x_zero`. */
enum { TC_IN_X_ZERO = TC_LINEAR_INPUTS, TC_INTEGER_INPUTS };

typedef struct tc_integer_conv_params {
    tc_conv_params conv;
    bool matrix_weights; /* W is [C,M,1,1], as MatMul has it */
    int32_t x_zero;
    tc_levels round; /* to the nearest of these, where a file quantizes twice; or no type */
    tc_levels residual;
    tc_levels y; /* or float32 or int32, with a scale of 1 */
} tc_integer_conv_params;

/* W seen as [outputs, channels, taps]. */
typedef struct tc_filters {
    const int8_t *data;
    int64_t outputs, channels, taps, output_stride, channel_stride;
} tc_filters;

static inline tc_filters tc_filters_of(const tc_integer_conv_params *params, const tc_tensor *w) {
    const int8_t *data = (const int8_t *)w->data;
    const int64_t *dims = w->shape.dims, taps = dims[2] * dims[3];
    const tc_filters by_column = {.data = data,
                                  .outputs = dims[1],
                                  .channels = dims[0],
                                  .taps = 1,
                                  .output_stride = 1,
                                  .channel_stride = dims[1]};
    const tc_filters by_row = {.data = data,
                               .outputs = dims[0],
                               .channels = dims[1],
                               .taps = taps,
                               .output_stride = dims[1] * taps,
                               .channel_stride = taps};
    return params->matrix_weights ? by_column : by_row;
}

static inline int8_t tc_filter_at(const tc_filters *f, int64_t output, int64_t channel,
                                  int64_t tap) {
    return f->data[output * f->output_stride + channel * f->channel_stride + tap];
}

/* Adds up each output's weights, with which the input's zero point is taken off its sums. */
static inline void tc_total_filters(const tc_filters *f, int32_t *totals) {
    for (int64_t output = 0; output < f->outputs; output++)
        for (int64_t channel = 0; channel < f->channels; channel++)
            for (int64_t tap = 0; tap < f->taps; tap++)
                totals[output] += tc_filter_at(f, output, channel, tap);
}
