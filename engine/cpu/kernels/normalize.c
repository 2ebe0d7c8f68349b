/* TC_PRIM_Normalize. The variance is taken about the mean, in a second pass, to stay accurate. */
#include "engine/cpu/kernels/lines.h"
#include "engine/cpu/kernels/opcodes.h"
#include "engine/cpu/kernels/weights.h"

/* For a line whose sums leave the range of float32, though its results do not. */
static void normalize_in_double(const tc_normalize_params *params, const float *x, float *y,
                                int64_t length) {
    double sum = 0, squares = 0;
    for (int64_t i = 0; !params->uncentered && i < length; i++) sum += x[i];
    const double mean = sum / (double)length;
    for (int64_t i = 0; i < length; i++) {
        const double square = (x[i] - mean) * (x[i] - mean);
        squares += params->squares_overflow ? (float)square : square;
    }
    if (params->sums && params->squares_overflow && isinf((float)squares)) squares = INFINITY;
    double deviation = sqrt(squares / (params->sums ? 1 : (double)length) + params->epsilon);
    deviation += params->offset;
    if (deviation < params->least) deviation = params->least;
    for (int64_t i = 0; i < length; i++) y[i] = (float)((x[i] - mean) / deviation);
}

static void normalize_lines(const void *argument, size_t thread TC_UNUSED, int64_t begin,
                            int64_t end) {
    const tc_operands *o = argument;
    const tc_normalize_params *params = o->params;
    const float *scale = tc_floats_of(tc_operand(o, TC_NORM_SCALE));
    const float *bias = tc_floats_of(tc_operand(o, TC_NORM_BIAS));
    const int64_t length = tc_shape_last(&o->inputs[0]->shape);
    const float terms = params->sums ? 1 : (float)length;
    for (int64_t line = begin; line < end; line++) {
        const float *x = (const float *)o->inputs[0]->data + line * length;
        float *y = (float *)o->outputs[0]->data + line * length;
        float mean =
            params->uncentered ? 0 : tc_fold_line(TC_REDUCE_SUM, x, length) / (float)length;
        for (int64_t i = 0; i < length; i += TC_LANES) {
            const tc_vec centered = tc_load_some(x + i, length - i) - mean;
            tc_store_some(y + i, centered * centered, length - i);
        }
        const float variance = tc_fold_line(TC_REDUCE_SUM, y, length) / terms + params->epsilon;
        float factor = 1 / fmaxf(sqrtf(variance) + params->offset, params->least);
        if (!isnormal(variance)) {
            normalize_in_double(params, x, y, length);
            x = y;
            mean = 0;
            factor = 1;
        }
        for (int64_t i = 0; i < length; i += TC_LANES) {
            tc_vec value = (tc_load_some(x + i, length - i) - mean) * factor;
            if (scale) value *= tc_load_some(scale + i, length - i);
            if (bias) value += tc_load_some(bias + i, length - i);
            tc_store_some(y + i, value, length - i);
        }
        if (params->activation.code != TC_COPY) tc_apply_unary(params->activation, y, y, length);
    }
}

static tc_status run(const tc_launch *launch) {
    const tc_shape *shape = &launch->operands.inputs[0]->shape;
    tc_parallel(launch->queue, tc_shape_span(shape, 0, shape->rank - 1),
                60 + (double)tc_shape_last(shape), normalize_lines, &launch->operands);
    return TERCEL_OK;
}

TC_CPU_KERNELS(normalize,
               TC_KERNEL(TC_PRIM_Normalize, "normalize", .flags = TC_SKIPS_PADDING, .supports = tc_takes_float32, .run = run));
