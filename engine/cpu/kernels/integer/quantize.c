/* TC_PRIM_Quantize and TC_PRIM_QuantizeBy. They divide, as ONNX does, so that every level is the
 * reference's. */
#include "engine/cpu/kernels/integer/pack_levels.h"

enum { BLOCK = 4096 };

TC_INLINE tc_vec steps_of(tc_levels levels, tc_vec x) {
    const tc_vec steps = x / levels.scale;
    return tc_select(tc_is_nan(steps), tc_splat((float)(levels.nan - levels.zero)),
                     tc_clamp(steps, tc_steps_below(levels), tc_steps_above(levels)));
}

static void quantize_run(tc_levels levels, const float *x, uint8_t *y, int64_t count) {
    const uint8_t flip = tc_sign_flip(levels.type);
    int64_t i = 0;
    for (; i + TC_VECTOR_BYTES <= count; i += TC_VECTOR_BYTES) {
        tc_vec steps[4];
        TC_FOR (v, 4) steps[v] = steps_of(levels, tc_load(x + i + v * TC_LANES));
        const tc_bytes_vec bytes = tc_pack_levels(steps, (int16_t)(levels.zero + flip)) ^ flip;
        memcpy(y + i, &bytes, sizeof bytes);
    }
    for (; i < count; i += TC_LANES) {
        const tc_vec steps = steps_of(levels, tc_load_some(x + i, count - i));
        tc_store_levels(y + i, (tc_ivec)(steps + TC_ROUNDER) + levels.zero, count - i);
    }
}

static tc_levels levels_of(const tc_operands *o) {
    if (o->input_count == 1) return *(const tc_levels *)o->params;
    return (tc_levels){.type = TERCEL_UINT8,
                       .zero = *(const uint8_t *)o->inputs[2]->data,
                       .scale = *(const float *)o->inputs[1]->data};
}

/* Dense tensors are one row. */
static int64_t row_length(const tc_operands *o) {
    const tc_tensor *y = o->outputs[0];
    return o->inputs[0]->pitch || y->pitch ? tc_shape_last(&y->shape) : tc_count(y);
}

static void quantize_blocks(const void *argument, size_t thread TC_UNUSED, int64_t begin,
                            int64_t end) {
    const tc_operands *o = argument;
    const tc_levels levels = levels_of(o);
    const int64_t length = row_length(o), blocks = tc_divide_up(length, BLOCK);
    for (int64_t item = begin; item < end; item++) {
        const float *x = (const float *)o->inputs[0]->data + item / blocks * tc_pitch(o->inputs[0]);
        uint8_t *y = (uint8_t *)o->outputs[0]->data + item / blocks * tc_pitch(o->outputs[0]);
        const int64_t first = item % blocks * BLOCK;
        quantize_run(levels, x + first, y + first, TC_MIN(length - first, BLOCK));
    }
}

static tc_status run(const tc_launch *launch) {
    const int64_t length = row_length(&launch->operands);
    tc_parallel(launch->queue,
                tc_count(launch->operands.outputs[0]) / length * tc_divide_up(length, BLOCK),
                (double)TC_MIN(length, BLOCK) / 2, quantize_blocks, &launch->operands);
    return TERCEL_OK;
}

TC_CPU_KERNELS(quantize,
               TC_KERNEL(TC_PRIM_Quantize, "quantize",
                         .flags = TC_PITCHED_INPUTS | TC_PITCHED_OUTPUT, .run = run),
               TC_KERNEL(TC_PRIM_QuantizeBy, "quantize",
                         .flags = TC_PITCHED_INPUTS | TC_PITCHED_OUTPUT, .run = run));
