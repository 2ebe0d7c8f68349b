/* TC_PRIM_Pool, in two passes for each output row: down the window into one row, and then along it.
 * That costs the window's height plus its width for each pixel, not their product. */
#include "engine/cpu/kernels/opcodes.h"
#include "engine/cpu/kernels/vector.h"
#include "engine/cpu/kernels/weights.h"

#include <math.h>

/* The taps of one window along one axis that fall in [low, high). */
typedef struct taps {
    int64_t first, count;
} taps;

TC_INLINE taps taps_within(const tc_window2d *w, int axis, int64_t at, int64_t low, int64_t high) {
    const int64_t start = at * w->stride[axis] - w->pad_begin[axis], step = w->dilation[axis];
    const int64_t skipped = start < low ? tc_divide_up(low - start, step) : 0;
    const bool overhangs = start + (w->kernel[axis] - 1) * step >= high;
    return (taps){start + skipped * step,
                  (overhangs ? tc_divide_up(high - start, step) : w->kernel[axis]) - skipped};
}

static int64_t counted_taps(const tc_pooling_params *pool, int axis, int64_t at, int64_t size,
                            taps inside) {
    const tc_window2d *w = &pool->window;
    if (pool->kind != TC_POOL_AVERAGE_PADDED) return inside.count;
    return taps_within(w, axis, at, -w->pad_begin[axis], size + w->pad_end[axis]).count;
}

/* A maximum passes over NaN, unless there is nothing else. Where it comes out as -infinity, the
 * bits that all taps share tell which it is: those of quiet NaNs alone are still a NaN. */
TC_INLINE void combine_lanes(bool maximum, const float *source, int64_t count, int64_t step,
                             float divisor, float *target, int64_t lanes) {
    const tc_vec first = tc_load_some(source, lanes);
    tc_vec result = maximum ? tc_max(first, tc_splat(-INFINITY)) : first;
    tc_ivec shared = (tc_ivec)first;
    _Pragma("GCC unroll 2") for (int64_t k = 1; k < count; k++) {
        const tc_vec next = tc_load_some(source + k * step, lanes);
        shared &= (tc_ivec)next;
        result = maximum ? tc_max(next, result) : result + next;
    }
    const tc_vec least = (tc_vec)(shared | INT32_MIN);
    result = maximum ? tc_select(result == -INFINITY, least, result) : result / divisor;
    tc_store_some(target, result, lanes);
}

TC_INLINE void combine_vectors(bool maximum, const float *source, int64_t count, int64_t step,
                               float divisor, float *target, int64_t length) {
    for (int64_t i = 0; i < length; i += TC_LANES) {
        const int64_t at = TC_MIN(i, length - TC_LANES);
        combine_lanes(maximum, source + at, count, step, divisor, target + at, TC_LANES);
    }
}

/* Combines `count` arrays that lie `step` apart. The usual counts get loops of their own. An
 * average divides, since a product with the reciprocal would put the mean of equal numbers beside
 * them. */
TC_INLINE void combine(bool maximum, const float *source, int64_t count, int64_t step,
                       float divisor, float *target, int64_t length) {
    if (length < TC_LANES)
        combine_lanes(maximum, source, count, step, divisor, target, length);
    else if (count == 2)
        combine_vectors(maximum, source, 2, step, divisor, target, length);
    else if (count == 3)
        combine_vectors(maximum, source, 3, step, divisor, target, length);
    else
        combine_vectors(maximum, source, count, step, divisor, target, length);
}

TC_INLINE void pool_row(bool maximum, const tc_operands *o, int64_t row, float *buffer) {
    const tc_pooling_params *pool = o->params;
    const tc_window2d *w = &pool->window;
    const tc_shape *shape = &o->inputs[0]->shape;
    const int64_t height = shape->dims[1], width = shape->dims[2], channels = shape->dims[3];
    const taps down = taps_within(w, 0, row % w->output[0], 0, height);
    const tc_rows x = tc_rows_from(tc_rows_of(o->inputs[0]),
                                   (row / w->output[0] * height + down.first) * width, 0);
    const tc_rows y = tc_rows_from(tc_rows_of(o->outputs[0]), row * w->output[1], 0);
    const int64_t run = x.pitch == channels ? width : 1;
    for (int64_t i = 0; i < width; i += run)
        combine(maximum, x.data + i * x.pitch, down.count, w->dilation[0] * width * x.pitch, 1,
                buffer + i * channels, run * channels);
    const int64_t rows = counted_taps(pool, 0, row % w->output[0], height, down);
    for (int64_t i = 0; i < w->output[1]; i++) {
        const taps across = taps_within(w, 1, i, 0, width);
        const float divisor = maximum ? 1 : (float)(rows * counted_taps(pool, 1, i, width, across));
        combine(maximum, buffer + across.first * channels, across.count, w->dilation[1] * channels,
                divisor, y.data + i * y.pitch, channels);
    }
}

static int64_t buffer_floats(const tc_operands *o) {
    return tc_round_up(tc_shape_span(&o->inputs[0]->shape, 2, 4), 16);
}

static void pool_rows(const void *argument, size_t thread, int64_t begin, int64_t end) {
    const tc_launch *launch = argument;
    const tc_operands *o = &launch->operands;
    float *buffer = tc_scratch_at(launch, thread, 0);
    for (int64_t row = begin; row < end; row++) {
        if (((const tc_pooling_params *)o->params)->kind == TC_POOLING_MAX)
            pool_row(true, o, row, buffer);
        else
            pool_row(false, o, row, buffer);
    }
}

static tc_status prepare(tc_setup *setup) {
    tc_add_scratch(setup, buffer_floats(&setup->operands));
    return TERCEL_OK;
}

static tc_status run(const tc_launch *launch) {
    const tc_window2d *w = &((const tc_pooling_params *)launch->operands.params)->window;
    const double cycles =
        (double)buffer_floats(&launch->operands) * (double)(w->kernel[0] + w->kernel[1]) / 4;
    tc_parallel(launch->queue, tc_shape_span(&launch->operands.outputs[0]->shape, 0, 2), cycles,
                pool_rows, launch);
    return TERCEL_OK;
}

TC_CPU_KERNELS(pool, TC_KERNEL(TC_PRIM_Pool, "pool",
                               .flags = TC_PITCHED_INPUTS | TC_PITCHED_OUTPUT | TC_SKIPS_PADDING,
                               .supports = tc_takes_float32, .prepare = prepare, .run = run));
