/* Elementwise operations on arrays of floats. The output may be one of the inputs. */
#pragma once

#include "engine/cpu/cpu.h"
#include "engine/graph/primitives/primitives.h"

#define tc_apply_unary TC_ISA(tc_apply_unary)
#define tc_apply_binary TC_ISA(tc_apply_binary)
#define tc_finish_rows TC_ISA(tc_finish_rows)

void tc_apply_unary(tc_activation f, const float *a, float *y, int64_t count);
void tc_apply_binary(tc_opcode code, const float *a, const float *b, float *y, int64_t count);

/* Rows of floats. `data` is NULL for an operand that is absent. */
typedef struct tc_rows {
    float *data;
    int64_t pitch;
} tc_rows;

static inline tc_rows tc_rows_of(const tc_tensor *tensor) {
    return (tc_rows){tensor->data, tc_pitch(tensor)};
}

static inline tc_rows tc_rows_from(tc_rows rows, int64_t row, int64_t column) {
    return (tc_rows){rows.data + row * rows.pitch + column, rows.pitch};
}

/* These two are for operands that may be absent. */
static inline tc_rows tc_any_rows_from(tc_rows rows, int64_t row, int64_t column) {
    return rows.data ? tc_rows_from(rows, row, column) : rows;
}

static inline tc_rows tc_any_rows_of(const tc_operands *o, size_t input, int64_t row,
                                     int64_t column) {
    const tc_tensor *tensor = tc_operand(o, input);
    return tensor ? tc_rows_from(tc_rows_of(tensor), row, column) : (tc_rows){0};
}

/* What a kernel does to its sums while they are in registers. */
typedef struct tc_register_activation {
    enum { TC_KEEPS_SUMS, TC_FLOORS_SUMS, TC_CLAMPS_SUMS, TC_SILU_OF_SUMS } kind;
    float low, high;
} tc_register_activation;

/* An epilogue, split by where it is cheapest. A kernel applies the commonest activations itself,
 * and leaves the rest for tc_finish_rows(), while its output is still in the cache. */
typedef struct tc_finish {
    tc_register_activation early;
    bool adds_first, adds_last; /* the residual, before or after the activation */
    tc_activation activation;
    bool rescales; /* after the activation */
    float gain, offset;
} tc_finish;

/* A product's tile adds a residual itself, but leaves SiLU, which took 10 cycles for a vector there
 * and takes 6 in a loop of its own. */
static inline tc_finish tc_split_epilogue(tc_epilogue e, bool has_residual, bool is_product) {
    const tc_activation a = e.activation;
    const bool first = has_residual && (!e.residual_last || (a.code == TC_COPY && !e.rescales));
    tc_finish f = {.adds_first = first && !is_product,
                   .adds_last = has_residual && !first,
                   .rescales = e.rescales,
                   .gain = e.gain,
                   .offset = e.offset};
    if (a.code == TC_CLAMP && !f.adds_first)
        f.early = (tc_register_activation){a.beta < INFINITY ? TC_CLAMPS_SUMS : TC_FLOORS_SUMS,
                                           a.alpha, a.beta};
    else if (a.code == TC_SILU && !f.adds_first && !is_product)
        f.early.kind = TC_SILU_OF_SUMS;
    else
        f.activation = a;
    return f;
}

void tc_finish_rows(const tc_finish *finish, tc_rows y, tc_rows residual, int64_t rows,
                    int64_t columns);

/* Rough cycles for each element. */
static inline double tc_opcode_cost(tc_opcode code) {
    switch (code) {
    case TC_SOFTPLUS:
    case TC_LOG:
    case TC_SIN:
    case TC_COS:
    case TC_POWER: return 30;
    case TC_SIGMOID:
    case TC_SILU:
    case TC_HARD_SIGMOID:
    case TC_HARD_SWISH:
    case TC_GELU:
    case TC_GELU_TANH:
    case TC_TANH:
    case TC_ERF:
    case TC_EXP:
    case TC_EXPM1:
    case TC_SQRT:
    case TC_HALF_POWER:
    case TC_RECIPROCAL: return 1.5;
    default: return 0.25;
    }
}

static inline double tc_finish_cost(const tc_finish *f) {
    return tc_opcode_cost(f->early.kind == TC_SILU_OF_SUMS ? TC_SILU : f->activation.code);
}
