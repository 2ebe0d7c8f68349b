/* Shorthands that let an expansion read as a formula. */
#pragma once

#include "engine/graph/builder.h"
#include "engine/graph/op.h"
#include "engine/graph/primitives/primitives.h"

/* What the primitives take: float32, and not empty. */
static inline bool tc_is_tunable(const tc_value *x) {
    return x->tensor.type == TERCEL_FLOAT32 && tc_count(&x->tensor) > 0;
}

/* ---- In opcodes, for float32 on the tuned backends ------------------------------------------- */

static inline tc_value *tc_emit_unary(tc_builder *b, tc_opcode code, tc_value *x) {
    return tc_emit_opcode(b, code, 0, 0, x, NULL);
}

static inline tc_value *tc_emit_binary(tc_builder *b, tc_opcode code, tc_value *x, tc_value *y) {
    return tc_emit_opcode(b, code, 0, 0, x, y);
}

static inline tc_value *tc_emit_clamp(tc_builder *b, tc_value *x, float low, float high) {
    return tc_emit_opcode(b, TC_CLAMP, low, high, x, NULL);
}

static inline tc_value *tc_emit_plus(tc_builder *b, tc_value *x, double term) {
    return tc_emit_binary(b, TC_ADD, x, tc_emit_scalar(b, TERCEL_FLOAT32, term));
}

static inline tc_value *tc_emit_times(tc_builder *b, tc_value *x, double factor) {
    if (factor == 1) return x;
    return tc_emit_binary(b, TC_MULTIPLY, x, tc_emit_scalar(b, TERCEL_FLOAT32, factor));
}

/* ---- In ONNX's operators, for any float on any backend --------------------------------------- */

/* Half-precision data in float32, so that a long formula rounds only once. NULL stays NULL. */
static inline tc_value *tc_emit_widened(tc_builder *b, tc_value *x) {
    return !x || x->tensor.type == TERCEL_FLOAT64 ? x : tc_emit_cast(b, x, TERCEL_FLOAT32);
}

/* `op` applied to `x` and a number of its type. */
static inline tc_value *tc_emit_with_number(tc_builder *b, tc_op_id op, tc_value *x,
                                            double number) {
    return TC_OP(b, op, x, tc_emit_scalar(b, x->tensor.type, number));
}

/* The tensor of a site's optional input, for the tc_expect functions. */
static inline const tc_tensor *tc_site_tensor(const tc_site *site, size_t index) {
    const tc_value *value = tc_site_input(site, index);
    return value ? &value->tensor : NULL;
}

/* Does nothing for an output that the node leaves off. */
static inline void tc_site_set_output(const tc_site *site, size_t index, tc_value *value) {
    if (index < site->output_count) site->outputs[index] = value;
}
