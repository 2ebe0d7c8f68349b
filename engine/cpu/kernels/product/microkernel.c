/* The microkernels of the instruction set that this is compiled for. */
#include "engine/cpu/kernels/product/float32.h"
#include "engine/cpu/kernels/product/int16.h"
#include "engine/passes/needs.h"

#if defined(TC_NEON)
#include "engine/cpu/kernels/product/neon/split.h"

static const tc_conversions to_quads = {
    .lay_out = tc_split_layout, .panel = tc_split_panel_in_quads, .rows = tc_split_rows};
static const tc_conversions to_matrices = {
    .lay_out = tc_split_layout, .panel = tc_split_panel_in_matrices, .rows = tc_split_rows};

static bool has_matrix_products(const tc_device *device) {
    return tc_cpu_integer_products(device) == TC_MATRIX_PRODUCTS;
}
#endif

static bool always(const tc_device *device TC_UNUSED) {
    return true;
}

static const tc_conversions to_int16 TC_UNUSED = {
    .lay_out = tc_int16_layout, .panel = tc_int16_convert_panel, .rows = tc_int16_convert_rows};

#if TC_INT16_FACTORS
static const tc_conversions to_factored_int16 = {.lay_out = tc_int16_layout,
                                                 .panel = tc_int16_convert_panel,
                                                 .rows = tc_int16_convert_factored_rows};
#endif

#if defined(__AVX512F__)
/* Intel's cores add on the same two ports that multiply. */
static bool has_spare_adders(const tc_device *device) {
    return tc_cpu_uses_dot_products(device) && __builtin_cpu_is("amd");
}
#endif

/* The times were measured on Zen 3, and those of multiplying with VNNI on Zen 5. Those on Arm are
 * counts of instructions. */
#define INT16(...)                                                                                 \
    {                                                                                              \
        .suffix = "_int16", .weight_bytes = 2, .input_time = 13, .output_time = 7, .row_time = 28, \
        __VA_ARGS__                                                                                \
    }
#define PLAIN .converts = &to_int16, .multiply = tc_int16_multiply, .tile_rows = TC_TILE_ROWS
#define FACTORED                                                                                   \
    .converts = &to_factored_int16, .multiply = tc_int16_multiply_factored,                        \
    .tile_rows = TC_FACTORED_ROWS

/* AVX-512 and NEON multiply integers no faster than floats, unless they have dot products. */
static const tc_microkernel microkernels[] = {
    {.suffix = "",
     .is_usable = always,
     .multiply = tc_float32_multiply,
     .weight_bytes = 4,
     .multiply_time = 1,
     .tile_rows = TC_TILE_ROWS,
     .output_time = 3},
#if defined(__AVX512F__)
    INT16(FACTORED, .is_usable = has_spare_adders, .multiply_time = 0.37F, .narrow_time = 0.5F),
    INT16(PLAIN, .is_usable = tc_cpu_uses_dot_products, .multiply_time = 0.5F),
#elif defined(__AVX2__)
    INT16(PLAIN, .is_usable = tc_cpu_uses_dot_products, .multiply_time = 0.5F),
    INT16(FACTORED, .is_usable = always, .multiply_time = 0.58F),
#elif defined(TC_NEON)
    INT16(.converts = &to_matrices, .multiply = tc_split_multiply_matrices,
          .tile_rows = TC_TILE_ROWS, .is_usable = has_matrix_products, .multiply_time = 0.43F),
    INT16(.converts = &to_quads, .multiply = tc_split_multiply_quads, .tile_rows = TC_TILE_ROWS,
          .is_usable = tc_cpu_uses_dot_products, .multiply_time = 0.75F),
#elif defined(__SSE2__)
    INT16(PLAIN, .is_usable = always, .multiply_time = 0.6F),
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
