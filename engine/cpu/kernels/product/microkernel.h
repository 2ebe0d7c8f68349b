/* What the driver in product.c needs of an arithmetic. microkernel.c has the table of them.
 *
 * Float32 reads rows of activations where they lie. Any other arithmetic converts them first, and
 * has weights that are converted from the packed float32 ones. Converted numbers travel in 32-bit
 * words, which are addressed as floats. */
#pragma once

#include "engine/cpu/kernels/opcodes.h"
#include "engine/cpu/kernels/product/packing.h"

#define tc_float32_microkernel TC_ISA(tc_float32_microkernel)
#define tc_choose_microkernel TC_ISA(tc_choose_microkernel)

/* Rows that have been converted, with two numbers for each. */
typedef struct tc_converted_rows {
    tc_rows words;
    float *scales;   /* NaN for a row that the arithmetic declines */
    int32_t *starts; /* of its sums */
} tc_converted_rows;

static inline tc_converted_rows tc_converted_from(tc_converted_rows rows, int64_t row) {
    return (tc_converted_rows){tc_rows_from(rows.words, row, 0), rows.scales + row,
                               rows.starts + row};
}

/* y = activation(start + a * panels + residual), for one block of the depth. */
typedef struct tc_gemm_args {
    int64_t rows, depth, columns; /* the columns are whole panels */
    tc_rows a, y, residual;
    const float *row_scales; /* these two only if `a` is converted */
    const int32_t *row_starts;
    const float *panels;
    bool accumulates;    /* start from y, */
    const float *bias;   /* or from this, or from zero */
    bool fetches_output; /* y and the residual are probably not in the cache */
    /* Optional: what the tiles fetch meanwhile in place of the next panel, a row for each column.
     */
    tc_rows upcoming;
    tc_register_activation activation;
    /* In float32, a row of `a` may go on in further runs of `depth` floats, each this far after the
     * last. */
    int64_t more_segments, segment_stride;
} tc_gemm_args;

/* The words that one block of the depth takes. */
typedef struct tc_block_layout {
    int64_t row;    /* in a converted row of activations */
    int64_t head;   /* before the first panel: the importance of each channel */
    int64_t column; /* in each column of a panel */
} tc_block_layout;

typedef struct tc_conversions {
    tc_block_layout (*lay_out)(int64_t depth);
    /* From a float32 panel, [depth][width]. False if it holds a weight that cannot be converted. */
    bool (*panel)(const float *source, int64_t depth, int64_t width, const float *head,
                  float *target);
    /* False if it has declined any. It may write scales and starts up to a whole vector. */
    bool (*rows)(const float *const *source, int64_t rows, int64_t depth, const float *head,
                 const tc_converted_rows *target);
} tc_conversions;

typedef struct tc_microkernel {
    const char *suffix; /* of a step's name */
    bool (*is_usable)(const tc_device *device);
    const tc_conversions *converts; /* NULL for float32 */
    void (*multiply)(const tc_gemm_args *args);
    int weight_bytes, tile_rows;
    /* Times, in float32 multiply-adds of whole vectors: for one such multiply-add, for each two
     * vectors of a row that go in, for each vector that comes out, and for a row. */
    float multiply_time, input_time, output_time, row_time;
    float narrow_time; /* in place of the first, where it is longer for a single vector */
} tc_microkernel;

extern const tc_microkernel *const tc_float32_microkernel;

/* The quickest for a layer, among those that the precision and the node allow. It does not depend
 * on the rows, so a picture's results are the same in any batch. Float32 spends `gathering` less on
 * a row than the others. */
const tc_microkernel *tc_choose_microkernel(const tc_device *device, const tc_node *node,
                                            int64_t depth, int64_t columns, double gathering);

static inline double tc_row_time(const tc_microkernel *m, int64_t depth, int64_t columns) {
    const double vectors = (double)tc_divide_up(columns, TC_LANES);
    const double each = vectors > 1 ? m->multiply_time : TC_MAX(m->multiply_time, m->narrow_time);
    return vectors * ((double)depth * each + m->output_time) +
           (double)tc_divide_up(depth, 2 * TC_LANES) * m->input_time + m->row_time;
}
