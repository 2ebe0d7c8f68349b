/* The microkernels of the instruction set that this is compiled for. */
#include "engine/cpu/kernels/product/float32.h"
#include "engine/cpu/kernels/product/int16.h"
#include "engine/passes/needs.h"

static bool always(const tc_device *device TC_UNUSED) {
    return true;
}

static const tc_conversions to_int16 = {
    .lay_out = tc_int16_layout, .panel = tc_int16_convert_panel, .rows = tc_int16_convert_rows};

/* The times were measured on Zen 3, but for VNNI's, which follows from its throughput. */
#define INT16(...)                                                                                 \
    {                                                                                              \
        .suffix = "_int16", .converts = &to_int16, .weight_bytes = 2, .input_time = 13,            \
        .output_time = 7, .row_time = 28, __VA_ARGS__                                              \
    }

/* AVX-512 without VNNI multiplies integers no faster than floats. */
static const tc_microkernel microkernels[] = {
    {.suffix = "",
     .is_usable = always,
     .multiply = tc_float32_multiply,
     .weight_bytes = 4,
     .multiply_time = 1,
     .tile_rows = TC_TILE_ROWS,
     .output_time = 3},
#if defined(__AVX2__)
    INT16(.is_usable = tc_cpu_uses_vnni, .multiply = tc_int16_multiply, .tile_rows = TC_TILE_ROWS,
          .multiply_time = 0.5F),
#endif
#if TC_INT16_FACTORS
    INT16(.is_usable = always, .multiply = tc_int16_multiply_factored,
          .tile_rows = TC_FACTORED_ROWS, .multiply_time = 0.58F),
#elif defined(__SSE2__) && !defined(__AVX2__)
    INT16(.is_usable = always, .multiply = tc_int16_multiply, .tile_rows = TC_TILE_ROWS,
          .multiply_time = 0.6F),
#endif
};

const tc_microkernel *const tc_float32_microkernel = microkernels;

static bool may_convert(const tc_device *device, const tc_node *node) {
    return device->info.precision == TERCEL_PRECISION_FAST && !node->float32 &&
           !(node->needs & (TC_NEED_EXACT | TC_NEED_SUBNORMALS));
}

const tc_microkernel *tc_choose_microkernel(const tc_device *device, const tc_node *node,
                                            int64_t depth, int64_t columns, double gathering) {
    const tc_microkernel *best = tc_float32_microkernel;
    if (!may_convert(device, node)) return best;
    double least = tc_row_time(best, depth, columns) - gathering;
    for (const tc_microkernel *m = best + 1; m < microkernels + TC_COUNT(microkernels); m++) {
        const double time = tc_row_time(m, depth, columns);
        if (time >= least || !m->is_usable(device)) continue;
        best = m;
        least = time;
    }
    return best;
}
