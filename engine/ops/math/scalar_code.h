/* The pointwise operators that are one tc_scalar_code each, for the backends that compute those. */
#pragma once

#include "engine/graph/graph.h"
#include "engine/graph/primitives/scalar.h"
#include "engine/ops/math/params.h"

#define TC_SCALAR_OPERATORS(X)                                                                     \
    X(TC_ONNX_Cast, CAST)                                                                          \
    X(TC_ONNX_Neg, NEGATE)                                                                         \
    X(TC_ONNX_Abs, ABS)                                                                            \
    X(TC_ONNX_Sign, SIGN)                                                                          \
    X(TC_ONNX_Not, NOT)                                                                            \
    X(TC_ONNX_IsNaN, IS_NAN)                                                                       \
    X(TC_ONNX_IsInf, IS_INFINITE)                                                                  \
    X(TC_ONNX_Equal, EQUAL)                                                                        \
    X(TC_ONNX_Less, LESS)                                                                          \
    X(TC_ONNX_LessOrEqual, LESS_OR_EQUAL)                                                          \
    X(TC_ONNX_Greater, GREATER)                                                                    \
    X(TC_ONNX_GreaterOrEqual, GREATER_OR_EQUAL)                                                    \
    X(TC_ONNX_Min, MINIMUM)                                                                        \
    X(TC_ONNX_Max, MAXIMUM)                                                                        \
    X(TC_ONNX_Clip, CLIP)                                                                          \
    X(TC_ONNX_Where, WHERE)                                                                        \
    X(TC_ONNX_Add, ADD)                                                                            \
    X(TC_ONNX_Sum, ADD)                                                                            \
    X(TC_ONNX_Sub, SUBTRACT)                                                                       \
    X(TC_ONNX_Mul, MULTIPLY)                                                                       \
    X(TC_ONNX_Div, DIVIDE)                                                                         \
    X(TC_ONNX_Mod, MODULO)                                                                         \
    X(TC_ONNX_Pow, POWER)                                                                          \
    X(TC_ONNX_Exp, EXP)                                                                            \
    X(TC_ONNX_Log, LOG)                                                                            \
    X(TC_ONNX_Sqrt, SQRT)                                                                          \
    X(TC_ONNX_Log1p, LOG1P)                                                                        \
    X(TC_ONNX_Reciprocal, RECIPROCAL)                                                              \
    X(TC_ONNX_Floor, FLOOR)                                                                        \
    X(TC_ONNX_Ceil, CEIL)                                                                          \
    X(TC_ONNX_Round, NEAREST)                                                                      \
    X(TC_ONNX_Sin, SIN)                                                                            \
    X(TC_ONNX_Cos, COS)                                                                            \
    X(TC_ONNX_Tan, TAN)                                                                            \
    X(TC_ONNX_Asin, ASIN)                                                                          \
    X(TC_ONNX_Acos, ACOS)                                                                          \
    X(TC_ONNX_Atan, ATAN)                                                                          \
    X(TC_ONNX_Sinh, SINH)                                                                          \
    X(TC_ONNX_Cosh, COSH)                                                                          \
    X(TC_ONNX_Tanh, TANH)                                                                          \
    X(TC_ONNX_Asinh, ASINH)                                                                        \
    X(TC_ONNX_Acosh, ACOSH)                                                                        \
    X(TC_ONNX_Atanh, ATANH)                                                                        \
    X(TC_ONNX_And, BIT_AND)                                                                        \
    X(TC_ONNX_Or, BIT_OR)                                                                          \
    X(TC_ONNX_Xor, BIT_XOR)                                                                        \
    X(TC_ONNX_BitwiseNot, BIT_NOT)                                                                 \
    X(TC_ONNX_BitwiseAnd, BIT_AND)                                                                 \
    X(TC_ONNX_BitwiseOr, BIT_OR)                                                                   \
    X(TC_ONNX_BitwiseXor, BIT_XOR)                                                                 \
    X(TC_ONNX_BitShift, SHIFT_LEFT)

static inline bool tc_listed_scalar_code(const tc_node *node, tc_scalar_code *code) {
#define TC_SCALAR_ROW(op, name) {op, TC_SCALAR_##name},
    static const struct {
        tc_op_id op;
        tc_scalar_code code;
    } rows[] = {TC_SCALAR_OPERATORS(TC_SCALAR_ROW)};
#undef TC_SCALAR_ROW
    const tc_op_id op = tc_op_of(node);
    size_t i = 0;
    while (i + 1 < TC_COUNT(rows) && rows[i].op != op) i++;
    *code = rows[i].code;
    return rows[i].op == op;
}

/* False if no single code does the node's work. Its types are not looked at. */
static inline bool tc_find_scalar_code(const tc_node *node, tc_scalar_code *code) {
    if (!tc_listed_scalar_code(node, code)) return false;
    const tc_is_inf_params *detect = node->params;
    switch (*code) {
    case TC_SCALAR_MINIMUM:
    case TC_SCALAR_MAXIMUM:
    case TC_SCALAR_ADD: return node->input_count == 2;
    case TC_SCALAR_MODULO:
        if (((const tc_mod_params *)node->params)->fmod) *code = TC_SCALAR_REMAINDER;
        return true;
    case TC_SCALAR_SHIFT_LEFT:
        if (((const tc_bit_shift_params *)node->params)->right) *code = TC_SCALAR_SHIFT_RIGHT;
        return true;
    case TC_SCALAR_IS_INFINITE:
        if (!detect->positive) *code = TC_SCALAR_IS_NEGATIVE_INFINITY;
        if (!detect->negative) *code = TC_SCALAR_IS_POSITIVE_INFINITY;
        return detect->negative || detect->positive;
    default: return true;
    }
}
