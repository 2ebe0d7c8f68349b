/* TC_PRIM_Quantize. It divides, as ONNX does, so that every level is the reference's. */
#include "engine/cpu/kernels/integer/bytes.h"

enum { BLOCK = 4096 };

TC_INLINE void quantize_lanes(tc_levels levels, const float *x, uint8_t *y, int64_t count) {
    const tc_vec steps = tc_load_some(x, count) / levels.scale;
    const tc_vec numbers =
        tc_select(tc_is_nan(steps), tc_splat((float)(levels.nan - levels.zero)), steps);
    tc_store_levels(
        y, tc_to_levels(numbers, tc_steps_below(levels), tc_steps_above(levels), levels.zero),
        count);
}

/* Dense tensors are one row. */
static int64_t row_length(const tc_operands *o) {
    const tc_tensor *y = o->outputs[0];
    return o->inputs[0]->pitch || y->pitch ? tc_shape_last(&y->shape) : tc_count(y);
}

static void quantize_blocks(const void *argument, size_t thread TC_UNUSED, int64_t begin,
                            int64_t end) {
    const tc_operands *o = argument;
    const tc_levels levels = *(const tc_levels *)o->params;
    const int64_t length = row_length(o), blocks = tc_divide_up(length, BLOCK);
    for (int64_t item = begin; item < end; item++) {
        const float *x = (const float *)o->inputs[0]->data + item / blocks * tc_pitch(o->inputs[0]);
        uint8_t *y = (uint8_t *)o->outputs[0]->data + item / blocks * tc_pitch(o->outputs[0]);
        int64_t i = item % blocks * BLOCK;
        const int64_t stop = TC_MIN(i + BLOCK, length);
        for (; i + TC_LANES <= stop; i += TC_LANES) quantize_lanes(levels, x + i, y + i, TC_LANES);
        if (i < stop) quantize_lanes(levels, x + i, y + i, stop - i);
    }
}

static tc_status run(const tc_launch *launch) {
    const int64_t length = row_length(&launch->operands);
    tc_parallel(launch->queue,
                tc_count(launch->operands.outputs[0]) / length * tc_divide_up(length, BLOCK),
                (double)TC_MIN(length, BLOCK) / 2, quantize_blocks, &launch->operands);
    return TERCEL_OK;
}

TC_CPU_KERNELS(quantize, TC_KERNEL(TC_PRIM_Quantize, "quantize",
                                   .flags = TC_PITCHED_INPUTS | TC_PITCHED_OUTPUT, .run = run));
