/* What the kernels of TC_PRIM_IntegerConv share: from a tile of sums to the output. */
#pragma once

#include "engine/cpu/kernels/integer/pack_levels.h"

#define tc_prepare_requantizer TC_ISA(tc_prepare_requantizer)
#define tc_finish_sums TC_ISA(tc_finish_sums)

/* The epilogue, with every constant factor multiplied out. */
typedef struct tc_requantizer {
    int form;
    const float *scale, *bias; /* these may be read two vectors past their ends, the next two one */
    const int32_t *totals;     /* of each output's weights, for taking the zero point off its sum */
    const int32_t *whole_bias; /* in steps of the sum; `bias` is 0 where this is not */
    float round_low, round_high, round_scale;
    float residual_scale, slope, low, high;
    int32_t residual_flip, residual_zero;
    const tc_byte_table *table; /* or NULL; from unsigned levels */
    bool permutes_bytes;
} tc_requantizer;

tc_status tc_prepare_requantizer(tc_setup *setup, tc_requantizer *requantizer);

/* The zero point of X in this run, once its levels are unsigned. */
static inline int32_t tc_unsigned_zero(const tc_operands *o) {
    const tc_tensor *given = tc_operand(o, TC_IN_X_ZERO);
    const tc_integer_conv_params *params = o->params;
    return (given ? (int32_t)tc_integer_at(given, 0) : params->x_zero) +
           tc_sign_flip(o->inputs[TC_IN_X]->type);
}

/* What the sums of a vector of outputs begin with. `zero` is that of the levels as they are
 * multiplied. */
TC_INLINE tc_ivec tc_first_sums(const tc_requantizer *r, int64_t channel, int32_t zero) {
    return tc_load_integers(r->whole_bias + channel) - tc_load_integers(r->totals + channel) * zero;
}

typedef struct tc_sum_tile {
    int32_t *sums; /* in rows of tc_sum_pitch(), which are read in whole fours of vectors */
    int64_t pixel, rows, channel, columns;
} tc_sum_tile;

/* Overwrites the sums. */
void tc_finish_sums(const tc_requantizer *requantizer, const tc_operands *o,
                    const tc_sum_tile *tile);
