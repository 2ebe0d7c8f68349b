/* TC_PRIM_FindLevels: one pass for the least and the greatest number, shared among the threads. */
#include "engine/cpu/cpu.h"
#include "engine/cpu/kernels/vector_math.h"

enum { BLOCK = 4096, CHAINS = 4 };

/* It starts from 0, which the range must hold. */
typedef struct range {
    tc_vec least, most;
    tc_ivec has_nan;
} range;

TC_INLINE range joined(range a, range b) {
    return (range){tc_min(a.least, b.least), tc_max(a.most, b.most), a.has_nan | b.has_nan};
}

TC_INLINE range with(range r, tc_vec x) {
    return joined(r, (range){x, x, tc_is_nan(x)});
}

/* Dense tensors are one row. */
static int64_t row_length(const tc_tensor *x) {
    return x->pitch ? tc_shape_last(&x->shape) : tc_count(x);
}

static range *range_of(const tc_launch *launch, size_t thread) {
    return (range *)launch->workspace + thread;
}

static void scan_blocks(const void *argument, size_t thread, int64_t begin, int64_t end) {
    const tc_launch *launch = argument;
    const tc_tensor *x = launch->operands.inputs[0];
    const int64_t length = row_length(x), blocks = tc_divide_up(length, BLOCK);
    range parts[CHAINS] = {*range_of(launch, thread)};
    for (int64_t item = begin; item < end; item++) {
        const float *row = (const float *)x->data + item / blocks * tc_pitch(x);
        int64_t i = item % blocks * BLOCK;
        const int64_t stop = TC_MIN(i + BLOCK, length);
        for (; i + CHAINS * TC_LANES <= stop; i += CHAINS * TC_LANES)
            TC_FOR (c, CHAINS) parts[c] = with(parts[c], tc_load(row + i + c * TC_LANES));
        for (; i < stop; i += TC_LANES) parts[0] = with(parts[0], tc_load_some(row + i, stop - i));
    }
    *range_of(launch, thread) = joined(joined(parts[0], parts[1]), joined(parts[2], parts[3]));
}

static void write_levels(range all, tc_tensor *const *outputs) {
    float below = 0, above = tc_lane_bits(all.has_nan) ? NAN : 0;
    for (int i = 0; i < TC_LANES && !isnan(above); i++) {
        below = fmaxf(below, -all.least[i]);
        above = fmaxf(above, all.most[i]);
    }
    const float step = (above + below) / UINT8_MAX, scale = step == 0 ? 1 : step;
    *(float *)outputs[0]->data = scale;
    *(uint8_t *)outputs[1]->data = (uint8_t)fminf(fmaxf(rintf(below / scale), 0), UINT8_MAX);
}

static tc_status prepare(tc_setup *setup) {
    setup->workspace_bytes = tc_cpu_threads(setup->queue) * sizeof(range);
    return TERCEL_OK;
}

static tc_status run(const tc_launch *launch) {
    const tc_tensor *x = launch->operands.inputs[0];
    const int64_t length = row_length(x);
    const size_t threads = tc_cpu_threads(launch->queue);
    memset(launch->workspace, 0, threads * sizeof(range));
    tc_parallel(launch->queue, tc_count(x) / length * tc_divide_up(length, BLOCK),
                (double)TC_MIN(length, BLOCK) / 4, scan_blocks, launch);
    range all = *range_of(launch, 0);
    for (size_t thread = 1; thread < threads; thread++)
        all = joined(all, *range_of(launch, thread));
    write_levels(all, launch->operands.outputs);
    return TERCEL_OK;
}

TC_CPU_KERNELS(find_levels, TC_KERNEL(TC_PRIM_FindLevels, "find_levels", .flags = TC_PITCHED_INPUTS,
                                      .prepare = prepare, .run = run));
